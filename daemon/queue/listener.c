#include "daemon/queue/listener.h"

#include "daemon/base/random.h"
#include "daemon/queue/conn-request.h"
#include "daemon/queue/routing.h"

#define DEFAULT_BACKLOG 128
#define PORT_TRIES_MAX 64

struct registry listeners;
struct index listeners_by_port;

/* The kernel's choice of a free port is good only if the policy allows whatever it may choose. */
int bind_where_allowed(const struct policy *policy, struct device *device, union netaddr address,
		       uint32_t flags, uint32_t backlog, struct cm_id **id, struct error *error)
{
	const struct port_range *ranges = policy->listen_ports;
	unsigned int tries = 0;
	int result = 0;

	if (netaddr_port(&address) || !policy->listen_port_count ||
	    (ranges->first <= FIRST_UNPRIVILEGED_PORT && ranges->last == UINT16_MAX))
		return device->cm->bind(device, &address, flags, backlog, id, error);
	for (const struct port_range *range = ranges; range < ranges + policy->listen_port_count;
	     range++) {
		uint32_t size = range->last - range->first + 1U;
		uint32_t first_try = (uint32_t)(random_number() % size);

		for (uint32_t i = 0; i < size && tries++ < PORT_TRIES_MAX; i++) {
			netaddr_set_port(&address,
					 (uint16_t)(range->first + (first_try + i) % size));
			result = device->cm->bind(device, &address, flags, backlog, id, error);
			if (result != -EADDRINUSE)
				return result;
		}
	}
	return result;
}

static int listen_at(struct listener *listener, struct device *device, const union netaddr *address,
		     struct error *error)
{
	/* The kernel silently drops requests past its own backlog, so leave room for a burst. */
	int result = bind_where_allowed(&listener->object.session->domain->policy, device, *address,
					listener->cm_flags, BACKLOG_MAX, &listener->cm_id, error);

	if (result < 0)
		return result;
	listener->cm_id->handler = conn_request_arrive;
	listener->cm_id->owner = listener;
	index_add(&listeners_by_port, &listener->by_port, netaddr_port(&listener->cm_id->local),
		  listener);
	return 0;
}

/* The device to listen on, which a failover may have made another than that of its context. */
static int locate(const struct listener *listener, const union netaddr *address,
		  struct device **device, struct error *error)
{
	*device = object_context(&listener->object)->dev.device;
	if (!listener->every_device || netaddr_means_this_host(address))
		return 0;
	return routing_find_owner(listener->object.session, address, device, error);
}

static void fail_listener(struct listener *listener, const struct error *error)
{
	session_notify(listener->object.session, RBK__EVENT__KIND__LISTENER_ERROR,
		       listener->object.id, error);
	object_destroy(&listener->object, NULL);
}

/* The kernel keeps a listener to the device that it began on. */
static void follow_address(struct listener *listener)
{
	struct cm_id *old = listener->cm_id;
	union netaddr address = old->local;
	struct device *device;
	struct error error;

	if (locate(listener, &address, &device, &error) < 0 || device == old->device)
		return;
	/* It must give up the port first. */
	cm_id_close(old);
	listener->cm_id = NULL;
	if (listen_at(listener, device, &address, &error) < 0)
		fail_listener(listener, &error);
	else
		listener->cm_id->ops->pause(listener->cm_id, listener->closing >= CLOSING_MAX);
}

void listeners_follow_addresses(void)
{
	registry_for_each(struct listener, listener, &listeners)
		if (object_is_live(&listener->object))
			follow_address(listener);
}

void listeners_withdraw(const struct device *device)
{
	struct error error;

	error_set(&error, RBK_E_DEVICE_REMOVED, "device",
		  "%s, which had the listener's address, has been removed; listen again",
		  device->name);
	registry_for_each(struct listener, listener, &listeners)
		if (object_is_live(&listener->object) && listener->cm_id->device == device &&
		    !session_device_find(listener->object.session, device))
			fail_listener(listener, &error);
	conn_requests_withdraw(device);
}

struct listener *listener_new(struct session *session, struct session_device *device, uint64_t id,
			      const union netaddr *address, uint32_t cm_flags, uint32_t backlog,
			      bool every_device, struct error *error)
{
	struct listener *listener =
		object_new(&listener_type, session, device, id,
			   COST([RESOURCE_LISTENERS] = 1, [RESOURCE_FDS] = 1 + CLOSING_MAX), error);
	struct device *owner;

	if (!listener)
		return NULL;
	listener->every_device = every_device;
	listener->cm_flags = cm_flags & (RBK_CM_DATAGRAM | RBK_CM_IPV6_ONLY);
	listener->backlog = backlog ? backlog : DEFAULT_BACKLOG;
	list_init(&listener->requests);
	if (locate(listener, address, &owner, error) < 0 ||
	    listen_at(listener, owner, address, error) < 0) {
		object_free(&listener->object);
		return NULL;
	}
	return listener;
}

static void stop(struct object *object, bool was_live)
{
	struct listener *listener = (struct listener *)object;

	if (listener->cm_id)
		listener->cm_id->ops->stop(listener->cm_id);
	list_for_each(struct conn_request, request, &listener->requests, listener_link)
		conn_request_reject(request, NULL, 0);
}

static int destroy(struct object *object)
{
	struct cm_id *id = ((struct listener *)object)->cm_id;

	if (id)
		id->ops->destroy(id);
	return 0;
}

static void release(struct object *object)
{
	index_remove(&((struct listener *)object)->by_port);
}

static void save(struct object *object)
{
	struct listener *listener = (struct listener *)object;
	State__Listener state = STATE__LISTENER__INIT;

	state.address = netaddr_to_record(&listener->cm_id->local);
	state.backlog = listener->backlog;
	state.cm_flags = listener->cm_flags;
	state.every_device = listener->every_device;
	state.leaves_room = listener->leaves_room;
	state.for_pairing = listener->for_pairing;
	object_save(object, ENTRY(LISTENER, listener, &state));
}

static bool restore(const struct restoring *restoring)
{
	const State__Listener *state = restoring->entry->listener;
	union netaddr address = netaddr_from_record(&state->address);
	struct error error;

	if (!restoring->session_device || restoring->session->restore_failed ||
	    !netaddr_port(&address))
		return false;

	struct listener *listener = listener_new(restoring->session, restoring->session_device,
						 restoring->entry->id, &address, state->cm_flags,
						 state->backlog, state->every_device, &error);
	if (!listener) {
		log_warning("cannot listen on %s again: %s", netaddr_format(&address).text,
			    error.message);
		session_notify(restoring->session, RBK__EVENT__KIND__LISTENER_ERROR,
			       restoring->entry->id, &error);
		return false;
	}
	listener->leaves_room = state->leaves_room;
	listener->for_pairing = state->for_pairing;
	object_restored(&listener->object, restoring);
	return true;
}

const struct object_type listener_type = {
	.name = "listener",
	.size = sizeof(struct listener),
	.registry = &listeners,
	.end_stage = END_ACCESS,
	.entry = STATE__ENTRY__OBJECT_LISTENER,
	.save = save,
	.restore = restore,
	.stop = stop,
	.destroy = destroy,
	.release = release,
};
