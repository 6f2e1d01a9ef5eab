#include "daemon/queue/conn-request.h"

#include "daemon/queue/peer-rules.h"
#include "daemon/tenant/audit.h"

static struct registry requests;
/*
 * Those that match a request which is still SENT_LEAVING. iWARP names no QP, and until the request
 * has left, another process could have its port. Their clients have not heard of them.
 */
static struct list unproven = LIST_INIT_STATIC(unproven);

static void unlist_request(struct conn_request *request)
{
	if (list_empty(&request->listener_link))
		return;
	list_remove(&request->listener_link);
	list_remove(&request->unproven_link);
	request->listener->waiting--;
	registry_remove(&requests, request->id);
}

struct cm_id *conn_request_take_id(struct conn_request *request)
{
	struct cm_id *id = request->cm_id;

	unlist_request(request);
	charge_refund(&request->charge);
	free(request);
	return id;
}

static void destroy_id_on_worker(struct job *job)
{
	struct conn_request *request = container_of(job, struct conn_request, job);

	request->cm_id->ops->destroy(request->cm_id);
}

static void id_destroyed(struct job *job)
{
	struct conn_request *request = container_of(job, struct conn_request, job);
	struct listener *listener = request->listener;

	if (listener->closing-- == CLOSING_MAX && listener->cm_id)
		listener->cm_id->ops->pause(listener->cm_id, false);
	conn_request_take_id(request);
	counter_done(&listener->object.work);
}

void conn_request_reject(struct conn_request *request, const void *data, size_t length)
{
	struct listener *listener = request->listener;

	unlist_request(request);
	request->cm_id->ops->reject(request->cm_id, data, length);
	request->cm_id->ops->stop(request->cm_id);
	if (++listener->closing == CLOSING_MAX && listener->cm_id)
		listener->cm_id->ops->pause(listener->cm_id, true);
	counter_add(&listener->object.work);
	job_submit(&request->job, &listener->object.session->domain->destroy_queue, NULL,
		   destroy_id_on_worker, id_destroyed);
}

/*
 * The request keeps its place in the backlog until the client answers it. Otherwise a peer that
 * connects and gives up in a loop could send the client events without end.
 */
static void on_request_event(void *owner, const struct cm_event *event)
{
	struct conn_request *request = owner;

	request->abandoned = true;
	request->cm_id->ops->stop(request->cm_id);
}

static void announce(const struct conn_request *request, const struct sent_request *sender)
{
	struct netaddr_text peer = netaddr_format(&request->cm_id->peer);
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = RBK__EVENT__KIND__CONNECT_REQUEST;
	event.object = request->listener->object.id;
	event.request = request->id;
	event.peer = peer.text;
	if (sender)
		event.peer_domain = sender->session->domain->name;
	event.by_loopback = peer_is_by_loopback(request, sender);
	event.device = (char *)session_device_name(request->listener->object.session,
						   request->cm_id->device);
	event.private_data = private_data_to_wire(&request->param.data);
	session_send_event(request->listener->object.session, &event);
}

static int check_device(const struct listener *listener, const struct device *device,
			struct error *error)
{
	const struct device *own = object_context(&listener->object)->dev.device;

	if (!listener->every_device && device != own)
		return error_set(error, RBK_E_NO_DEVICE, "device",
				 "it came in on %s, and the listener is for %s; name no device, to "
				 "listen on all",
				 device->name, own->name);
	return session_check_device(listener->object.session, device, error);
}

/* The peer learns only that it was rejected, and the client nothing, so the log says why. */
static void turn_away(struct conn_request *request, const struct error *error)
{
	struct listener *listener = request->listener;
	Rbk__Error wire;

	listener->turned_away++;
	tally_connection_error(&listener->object.session->domain->tally, error->code);
	error_to_wire(error, "listen", &wire);
	audit_log(listener->object.session, LOG_NOTICE, &wire, "turned %s away from %s: %s",
		  netaddr_format(&request->cm_id->peer).text,
		  netaddr_format(&listener->cm_id->local).text, error->message);
	conn_request_reject(request, NULL, 0);
}

static void screen(struct conn_request *request)
{
	struct sent_request *sender = sent_request_find(request->cm_id, &request->param);
	bool has_waited = !list_empty(&request->unproven_link);
	struct error error;

	if (sender && sender->stage == SENT_LEAVING) {
		if (!has_waited)
			list_append(&unproven, &request->unproven_link);
		return;
	}
	list_remove(&request->unproven_link);
	/* Its client has given up, or it only imitates one. */
	if (sender ? sender->stage != SENT_WAITING || sender->has_arrived : has_waited) {
		conn_request_reject(request, NULL, 0);
		return;
	}
	if (sender)
		sender->has_arrived = true;
	if (peer_check_request(request, sender, &error) < 0)
		turn_away(request, &error);
	else
		announce(request, sender);
}

void conn_request_arrive(void *owner, const struct cm_event *event)
{
	struct listener *listener = owner;
	struct cm_id *id = event->request;
	struct error error = event->error;

	if (event->type != CM_REQUEST)
		return;

	struct conn_request *request = calloc(1, sizeof(*request));
	if (!request) {
		cm_id_close(id);
		return;
	}
	listener->arrived++;
	request->listener = listener;
	request->cm_id = id;
	request->param = event->param;
	list_init(&request->listener_link);
	list_init(&request->unproven_link);
	id->handler = on_request_event;
	id->owner = request;
	if (error.code != RBK_OK || check_device(listener, id->device, &error) < 0) {
		turn_away(request, &error);
		return;
	}
	if (listener->waiting >= listener->backlog ||
	    charge_take(&request->charge, listener->object.session->domain,
			COST([RESOURCE_FDS] = 1), &error) < 0 ||
	    registry_add(&requests, request, &request->id) < 0) {
		listener->turned_away++;
		tally_connection_error(&listener->object.session->domain->tally, RBK_E_QUOTA);
		conn_request_reject(request, NULL, 0);
		return;
	}
	list_append(&listener->requests, &request->listener_link);
	listener->waiting++;
	screen(request);
}

struct conn_request *conn_request_find(struct call *call, uint64_t id)
{
	struct conn_request *request = registry_find(&requests, id);

	if (request && request->listener->object.session == call->session &&
	    list_empty(&request->unproven_link))
		return request;
	call_bad_handle(call, "connection request", id);
	return NULL;
}

struct conn_request *conn_request_find_waiting(struct call *call, uint64_t id)
{
	struct conn_request *request = conn_request_find(call, id);

	if (!request || !request->abandoned)
		return request;
	error_set(&call->error, RBK_E_CONNECTION_LOST, NULL,
		  "%s gave up before it was answered; answer requests sooner",
		  netaddr_format(&request->cm_id->peer).text);
	return NULL;
}

void conn_request_turn_away(struct session *session, uint64_t id)
{
	struct conn_request *request = registry_find(&requests, id);

	if (request && request->listener->object.session == session)
		conn_request_reject(request, NULL, 0);
}

void conn_requests_review(void)
{
	list_for_each(struct conn_request, request, &unproven, unproven_link)
		screen(request);
}

void conn_requests_withdraw(const struct device *device)
{
	registry_for_each(struct conn_request, request, &requests)
		if (request->cm_id->device == device)
			conn_request_reject(request, NULL, 0);
}
