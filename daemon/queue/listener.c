#include "daemon/queue/listener.h"

#include "daemon/base/random.h"
#include "daemon/queue/request.h"
#include "daemon/queue/routing.h"
#include "daemon/requests/handlers.h"

#define DEFAULT_BACKLOG 128
#define PORT_TRIES_MAX 64

struct registry listeners;

static void listener_free(struct listener *listener)
{
	registry_remove(&listeners, listener->id);
	charge_refund(&listener->charge);
	free(listener);
}

static void destroy_on_worker(struct job *job)
{
	struct listener *listener = container_of(job, struct listener, job);

	if (listener->cm)
		listener->cm->ops->destroy(listener->cm);
}

static void destroyed(struct job *job)
{
	struct listener *listener = container_of(job, struct listener, job);
	struct completion_counter *pending = listener->pending;

	listener_free(listener);
	counter_done(pending);
}

static void on_unused(struct completion_counter *users)
{
	struct listener *listener = container_of(users, struct listener, users);

	job_submit(&listener->job, &listener->session->domain->destroy_queue, NULL,
		   destroy_on_worker, destroyed);
}

void listener_destroy(struct listener *listener, struct completion_counter *pending)
{
	record_drop(&listener->slot);
	list_remove(&listener->link);
	registry_remove(&listeners, listener->id);
	if (listener->cm)
		listener->cm->ops->stop(listener->cm);
	listener->pending = counter_add(pending);
	list_for_each(struct request, request, &listener->requests, listener_link)
		request_reject(request, NULL, 0);
	counter_done(&listener->users);
}

static int handle_destroy_listener(struct call *call)
{
	uint64_t id = call->request->destroy_listener->id;
	struct listener *listener = registry_find(&listeners, id);

	if (!listener || listener->session != call->session)
		return call_bad_handle(call, "listener", id);
	listener_destroy(listener, &call->pending);
	return 0;
}

const struct handler destroy_listener_handler = { .steps = { STEP(handle_destroy_listener) } };

static int listen_at(struct listener *listener, struct device *device, const union netaddr *address,
		     struct error *error)
{
	/*
	 * The kernel drops requests past its own backlog in silence, so give it room for a burst.
	 */
	int result = device->cm->listen(device, address, BACKLOG_MAX, &listener->cm, error);

	if (result < 0)
		return result;
	listener->cm->handler = request_arrive;
	listener->cm->owner = listener;
	return 0;
}

/* The kernel's choice of a free port is good only if the policy allows whatever it may choose. */
static int listen_where_allowed(struct listener *listener, struct device *device,
				union netaddr address, struct error *error)
{
	const struct policy *policy = &listener->session->domain->policy;
	const struct port_range *ranges = policy->listen_ports;
	unsigned int tries = 0;
	int result = 0;

	if (netaddr_port(&address) ||
	    (ranges->first <= FIRST_UNPRIVILEGED_PORT && ranges->last == UINT16_MAX))
		return listen_at(listener, device, &address, error);
	for (const struct port_range *range = ranges; range < ranges + policy->listen_port_count;
	     range++) {
		uint32_t size = range->last - range->first + 1U;
		uint32_t first_try = (uint32_t)(random_number() % size);

		for (uint32_t i = 0; i < size && tries++ < PORT_TRIES_MAX; i++) {
			netaddr_set_port(&address,
					 (uint16_t)(range->first + (first_try + i) % size));
			result = listen_at(listener, device, &address, error);
			if (result != -EADDRINUSE)
				return result;
		}
	}
	return result;
}

/* The device to listen on, which a failover may have made another than that of its context. */
static int locate(const struct listener *listener, const union netaddr *address,
		  struct device **device, struct error *error)
{
	*device = listener->context->dev.device;
	if (!listener->every_device || netaddr_means_this_host(address))
		return 0;
	return routing_find_owner(listener->session, address, device, error);
}

static void fail_listener(struct listener *listener, const struct error *error)
{
	session_notify(listener->session, RBK__EVENT__KIND__LISTENER_ERROR, listener->id, error);
	listener_destroy(listener, &listener->session->teardown);
}

/* The kernel keeps a listener to the device that it began on. */
static void follow_address(struct listener *listener)
{
	struct cm_link *old = listener->cm;
	union netaddr address = old->local;
	struct device *device;
	struct error error;

	if (locate(listener, &address, &device, &error) < 0 || device == old->device)
		return;
	/* It must give up the port first. With no peer to tell, that does not block. */
	old->ops->stop(old);
	old->ops->destroy(old);
	listener->cm = NULL;
	if (listen_at(listener, device, &address, &error) < 0)
		fail_listener(listener, &error);
	else
		listener->cm->ops->pause(listener->cm, listener->closing >= CLOSING_MAX);
}

void listeners_follow_addresses(void)
{
	registry_for_each(struct listener, listener, &listeners)
		follow_address(listener);
}

void listeners_withdraw(const struct device *device)
{
	struct error error;

	error_set(&error, RBK_E_DEVICE_REMOVED, "device",
		  "%s, which had the listener's address, has been removed; listen again",
		  device->name);
	registry_for_each(struct listener, listener, &listeners)
		if (listener->cm->device == device &&
		    !session_device_find(listener->session, device))
			fail_listener(listener, &error);
	requests_withdraw(device);
}

static int start(struct listener *listener, const union netaddr *address, struct error *error)
{
	struct device *device;

	if (locate(listener, address, &device, error) < 0)
		return error_result(error);
	if (charge_take(&listener->charge, listener->session->domain,
			COST([RESOURCE_LISTENERS] = 1, [RESOURCE_FDS] = 1 + CLOSING_MAX),
			error) < 0)
		return error_result(error);
	if (listen_where_allowed(listener, device, *address, error) < 0)
		return error_result(error);
	*error = (struct error){ 0 };
	list_append(&listener->session->listeners, &listener->link);
	return 0;
}

struct listener *listener_new(struct session *session, struct context *context, uint64_t id,
			      const union netaddr *address, uint32_t backlog, bool every_device,
			      struct error *error)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener || registry_add(&listeners, listener, &id) < 0) {
		free(listener);
		error_no_memory(error);
		return NULL;
	}
	listener->id = id;
	listener->session = session;
	listener->context = context;
	listener->every_device = every_device;
	listener->backlog = backlog ? backlog : DEFAULT_BACKLOG;
	listener->users = counter_start(on_unused);
	list_init(&listener->requests);
	if (start(listener, address, error) == 0)
		return listener;
	listener_free(listener);
	return NULL;
}
