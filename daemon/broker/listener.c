#include "daemon/broker/listener.h"

#include "daemon/base/random.h"
#include "daemon/broker/audit.h"
#include "daemon/broker/routing.h"

#define DEFAULT_BACKLOG 128
#define PORT_TRIES_MAX 64
/* While this many rejected requests are being closed, new ones are left with the kernel. */
#define CLOSING_MAX 8

static struct registry listeners;
static struct registry requests;

static void unlist_request(struct request *request)
{
	if (list_empty(&request->listener_link))
		return;
	list_remove(&request->listener_link);
	request->listener->waiting--;
	registry_remove(&requests, request->id);
}

struct cm_link *request_take_link(struct request *request)
{
	struct cm_link *link = request->link;

	unlist_request(request);
	charge_refund(&request->charge);
	free(request);
	return link;
}

static void destroy_request_link(struct job *job)
{
	struct request *request = container_of(job, struct request, job);

	request->link->ops->destroy(request->link);
}

static void request_link_destroyed(struct job *job)
{
	struct request *request = container_of(job, struct request, job);
	struct listener *listener = request->listener;

	if (listener->closing-- == CLOSING_MAX && listener->cm)
		listener->cm->ops->pause(listener->cm, false);
	request_take_link(request);
	barrier_leave(&listener->users);
}

void request_reject(struct request *request, const void *data, size_t length)
{
	struct listener *listener = request->listener;

	unlist_request(request);
	request->link->ops->reject(request->link, data, length);
	request->link->ops->stop(request->link);
	if (++listener->closing == CLOSING_MAX && listener->cm)
		listener->cm->ops->pause(listener->cm, true);
	barrier_enter(&listener->users);
	job_submit(&request->job, session_lane(listener->session), NULL, destroy_request_link,
		   request_link_destroyed);
}

/*
 * The request keeps its place in the backlog until the client answers it. Otherwise a peer that
 * connects and gives up in a loop could send the client events without end.
 */
static void on_request_event(void *owner, const struct cm_event *event)
{
	struct request *request = owner;

	request->abandoned = true;
	request->link->ops->stop(request->link);
}

static void announce(const struct request *request)
{
	struct netaddr_text peer = netaddr_format(&request->link->peer);
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = RBK__EVENT__KIND__CONNECT_REQUEST;
	event.object = request->listener->id;
	event.request = request->id;
	event.peer = peer.text;
	event.device =
		(char *)session_device_name(request->listener->session, request->link->device);
	event.private_data = (ProtobufCBinaryData){ request->offer.data.length,
						    (uint8_t *)request->offer.data.bytes };
	session_send_event(request->listener->session, &event);
}

static int check_device(const struct listener *listener, const struct device *device,
			struct error *error)
{
	const struct device *own = listener->context->dev.device;

	if (!listener->every_device && device != own)
		return error_set(error, RBK_E_NO_DEVICE, "device",
				 "it came in on %s, and the listener is for %s; name no device, to "
				 "listen on all",
				 device->name, own->name);
	return session_check_device(listener->session, device, error);
}

/* The peer learns only that it was rejected, and the client nothing, so the log says why. */
static bool admits(const struct listener *listener, const struct cm_event *event)
{
	struct error error = event->error;
	Rbk__Error wire;

	if (error.code == RBK_OK && check_device(listener, event->request->device, &error) == 0)
		return true;
	error_to_wire(&error, "listen", &wire);
	audit_log(listener->session, LOG_NOTICE, &wire, "turned %s away from %s: %s",
		  netaddr_format(&event->request->peer).text,
		  netaddr_format(&listener->cm->local).text, error.message);
	return false;
}

static void on_listener_event(void *owner, const struct cm_event *event)
{
	struct listener *listener = owner;
	struct cm_link *link = event->request;
	struct error unused;

	if (event->type != CM_REQUEST)
		return;

	struct request *request = calloc(1, sizeof(*request));
	if (!request) {
		link->ops->stop(link);
		link->ops->destroy(link);
		return;
	}
	request->listener = listener;
	request->link = link;
	request->offer = event->offer;
	list_init(&request->listener_link);
	link->handler = on_request_event;
	link->owner = request;
	if (!admits(listener, event) || listener->waiting >= listener->backlog ||
	    charge_take(&request->charge, listener->session->domain, COST([RESOURCE_FDS] = 1),
			&unused) < 0 ||
	    registry_add(&requests, request, &request->id) < 0) {
		request_reject(request, NULL, 0);
		return;
	}
	list_append(&listener->requests, &request->listener_link);
	listener->waiting++;
	announce(request);
}

int request_find(struct call *call, uint64_t id, struct request **request)
{
	*request = registry_find(&requests, id);
	if (!*request || (*request)->listener->session != call->session)
		return call_bad_handle(call, "connection request", id);
	return 0;
}

void request_turn_away(struct session *session, uint64_t id)
{
	struct request *request = registry_find(&requests, id);

	if (request && request->listener->session == session)
		request_reject(request, NULL, 0);
}

int request_check_waiting(const struct request *request, struct error *error)
{
	if (!request->abandoned)
		return 0;
	return error_set(error, RBK_E_CONNECTION_LOST, NULL,
			 "%s gave up before it was answered; answer requests sooner",
			 netaddr_format(&request->link->peer).text);
}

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
	struct barrier *barrier = listener->barrier;

	listener_free(listener);
	barrier_leave(barrier);
}

static void on_unused(struct barrier *users)
{
	struct listener *listener = container_of(users, struct listener, users);

	job_submit(&listener->job, session_lane(listener->session), NULL, destroy_on_worker,
		   destroyed);
}

void listener_destroy(struct listener *listener, struct barrier *barrier)
{
	record_drop(&listener->slot);
	list_remove(&listener->link);
	registry_remove(&listeners, listener->id);
	if (listener->cm)
		listener->cm->ops->stop(listener->cm);
	listener->barrier = barrier_enter(barrier);
	list_for_each(struct request, request, &listener->requests, listener_link)
		request_reject(request, NULL, 0);
	barrier_leave(&listener->users);
}

int handle_destroy_listener(struct call *call)
{
	uint64_t id = call->request->destroy_listener->id;
	struct listener *listener = registry_find(&listeners, id);

	if (!listener || listener->session != call->session)
		return call_bad_handle(call, "listener", id);
	listener_destroy(listener, &call->barrier);
	return 0;
}

static int listen_at(struct listener *listener, struct device *device, const union netaddr *address,
		     struct error *error)
{
	/*
	 * The kernel drops requests past its own backlog in silence, so give it room for a burst.
	 */
	int result = device->cm->listen(device, address, BACKLOG_MAX, &listener->cm, error);

	if (result < 0)
		return result;
	listener->cm->handler = on_listener_event;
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
		if (listener->cm->device == device && !attachment_find(listener->session, device))
			fail_listener(listener, &error);
	registry_for_each(struct request, request, &requests)
		if (request->link->device == device)
			request_reject(request, NULL, 0);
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
	listener->users = barrier_open(on_unused);
	list_init(&listener->requests);
	if (start(listener, address, error) == 0)
		return listener;
	listener_free(listener);
	return NULL;
}
