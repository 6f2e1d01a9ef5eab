#include "daemon/tenant/session-device.h"

#include <string.h>

#include "daemon/tenant/datapath.h"

struct session_device *session_device_new(struct session *session, struct context *context,
					  struct error *error)
{
	struct session_device *session_device = NEW_CHARGED(struct session_device, context->domain,
							    COST([RESOURCE_FDS] = 1), error);

	if (!session_device)
		return NULL;
	session_device->dev.context = &context->dev;
	copy_string(session_device->name, sizeof(session_device->name), context->dev.device->name);

	int result = context->dev.backend->attach(&session_device->dev);
	if (result < 0) {
		device_error(error, context->dev.device, result, "serve a session");
		charge_refund(&session_device->charge);
		free(session_device);
		return NULL;
	}
	session_device->context = context_ref(context);
	list_append(&session->devices, &session_device->link);
	return session_device;
}

struct session_device *session_device_find(struct session *session, const struct device *device)
{
	list_for_each(struct session_device, session_device, &session->devices, link)
		if (session_device->context->dev.device == device)
			return session_device;
	return NULL;
}

bool session_may_use(const struct session *session, const struct device *device)
{
	return !device->retired && policy_allows_device(&session->domain->policy, device->name);
}

int session_check_device(const struct session *session, const struct device *device,
			 struct error *error)
{
	const struct domain *domain = session->domain;

	if (device->retired)
		return error_set(error, RBK_E_NO_DEVICE, "device",
				 "%s is no longer among the devices of the daemon's configuration; "
				 "use another",
				 device->name);
	return policy_check_device(&domain->policy, domain->name, device->name, error);
}

#define FITNESS_MAX 3

/* A link counts for most, and then an address that peers can reach. */
static int fitness(const struct device *device)
{
	union netaddr address;

	return 2 * device_is_active(device) +
	       (device_best_address(device, AF_INET, &address) == 0 &&
		netaddr_is_routable(&address));
}

/* The first of the fittest. NULL if the session may use none. */
static struct device *choose_default(const struct session *session)
{
	struct device *best = NULL;
	int best_fitness = -1;

	list_for_each(struct device, device, &devices, link) {
		/* `local` is always fit, and would hide an adapter whose link is coming up. */
		if (best_fitness == FITNESS_MAX || !session_may_use(session, device) ||
		    (best && !device->verbs))
			continue;

		int candidate = devices.next == devices.prev ? FITNESS_MAX : fitness(device);
		if (candidate > best_fitness) {
			best = device;
			best_fitness = candidate;
		}
	}
	return best;
}

static struct device *find_opened(struct session *session, const char *name)
{
	list_for_each(struct session_device, session_device, &session->devices, link)
		if (strcmp(session_device->name, name) == 0)
			return session_device->context->dev.device;
	return NULL;
}

int session_peek_device(struct session *session, const char *name, struct device **device,
			struct error *error)
{
	name = *name ? name : session->device;
	*device = *name ? find_opened(session, name) : choose_default(session);
	if (!*device && device_find(name, device, error) < 0)
		return error_result(error);
	return session_check_device(session, *device, error);
}

int session_find_device(struct session *session, const char *name, struct device **device,
			struct error *error)
{
	if (session_peek_device(session, name, device, error) < 0)
		return error_result(error);
	if (!*name)
		session_propose_default(session, *device);
	return 0;
}

void session_propose_default(struct session *session, const struct device *device)
{
	if (*session->device)
		return;
	copy_string(session->device, sizeof(session->device), session_device_name(session, device));
	session->device_is_implied = true;
	session_save(session);
}

bool session_names_device(const struct session *session)
{
	return *session->device && !session->device_is_implied;
}

const char *session_device_name(struct session *session, const struct device *device)
{
	const struct session_device *session_device = session_device_find(session, device);

	return session_device ? session_device->name : device->name;
}

int session_device_obtain(struct call *call, const char *name, struct session_device **result)
{
	struct session *session = call->session;
	const struct backend *backend;
	struct device *device;

	if (session_find_device(session, name, &device, &call->error) < 0)
		return error_result(&call->error);
	*result = session_device_find(session, device);
	if (*result)
		return 0;

	int chosen = datapath_choose(call, device, &backend);
	if (chosen)
		return chosen;

	struct context *context = context_find(session->domain, device, backend);
	if (!context)
		return context_open(call, device, backend);
	if (!context->ready)
		return call_wait(call, &context->waiters);
	*result = session_device_new(session, context, &call->error);
	if (!*result)
		return error_result(&call->error);
	session_save(session);
	return 0;
}

void session_device_destroy(struct session_device *session_device,
			    struct completion_counter *pending)
{
	session_device->context->dev.backend->detach(&session_device->dev);
	list_remove(&session_device->link);
	context_unref(session_device->context, pending);
	charge_refund(&session_device->charge);
	free(session_device);
}

static void tell(struct session *session, const struct device *device, Rbk__Event__Kind kind)
{
	Rbk__Event event = RBK__EVENT__INIT;
	union netaddr address;

	device_best_address(device, AF_INET, &address);

	struct netaddr_text host = netaddr_format_host(&address);
	event.kind = kind;
	event.device = (char *)session_device_name(session, device);
	event.address = host.text;
	session_send_event(session, &event);
}

static void tell_async(struct session *session, struct session_device *session_device)
{
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = RBK__EVENT__KIND__ASYNC;
	event.device = session_device->name;
	while (session_device->pending_async) {
		event.async_type = (uint32_t)__builtin_ctz(session_device->pending_async) + 1;
		session_device->pending_async &= session_device->pending_async - 1;
		session_send_event(session, &event);
	}
}

/* A port can flap without end, so a client that reads nothing is not told each time. */
void session_send_device_events(struct session *session)
{
	if (session->ops->is_behind(session))
		return;
	list_for_each(struct session_device, session_device, &session->devices, link) {
		if (session_device->pending_address_event)
			tell(session, session_device->context->dev.device,
			     session_device->pending_address_event);
		if (session_device->pending_port_event)
			tell(session, session_device->context->dev.device,
			     session_device->pending_port_event);
		session_device->pending_address_event = session_device->pending_port_event =
			RBK__EVENT__KIND__UNKNOWN;
		tell_async(session, session_device);
	}
}
