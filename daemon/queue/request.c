#include "daemon/queue/request.h"

#include "daemon/queue/peer-rules.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/session-device.h"

static struct registry requests;
/* Those that match a connect which is still being sent. Their clients have not heard of them. */
static struct list unproven = LIST_INIT_STATIC(unproven);

static void unlist_request(struct request *request)
{
	if (list_empty(&request->listener_link))
		return;
	list_remove(&request->listener_link);
	list_remove(&request->unproven_link);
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
	counter_done(&listener->users);
}

void request_reject(struct request *request, const void *data, size_t length)
{
	struct listener *listener = request->listener;

	unlist_request(request);
	request->link->ops->reject(request->link, data, length);
	request->link->ops->stop(request->link);
	if (++listener->closing == CLOSING_MAX && listener->cm)
		listener->cm->ops->pause(listener->cm, true);
	counter_add(&listener->users);
	job_submit(&request->job, &listener->session->domain->destroy_queue, NULL,
		   destroy_request_link, request_link_destroyed);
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

static void announce(const struct request *request, const struct dialer *dialer)
{
	struct netaddr_text peer = netaddr_format(&request->link->peer);
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = RBK__EVENT__KIND__CONNECT_REQUEST;
	event.object = request->listener->id;
	event.request = request->id;
	event.peer = peer.text;
	if (dialer)
		event.peer_domain = (char *)dialer->domain->name;
	event.by_loopback = peer_is_by_loopback(request, dialer);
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
static void turn_away(struct request *request, const struct error *error)
{
	const struct listener *listener = request->listener;
	Rbk__Error wire;

	error_to_wire(error, "listen", &wire);
	audit_log(listener->session, LOG_NOTICE, &wire, "turned %s away from %s: %s",
		  netaddr_format(&request->link->peer).text,
		  netaddr_format(&listener->cm->local).text, error->message);
	request_reject(request, NULL, 0);
}

static void screen(struct request *request)
{
	struct dialer *dialer = dialer_find(request->link, &request->offer);
	bool has_waited = !list_empty(&request->unproven_link);
	struct error error;

	if (dialer && dialer->state == DIALER_SENDING) {
		if (!has_waited)
			list_append(&unproven, &request->unproven_link);
		return;
	}
	list_remove(&request->unproven_link);
	/* Its client has given up, or it only imitates one. */
	if (dialer ? dialer->state == DIALER_SPENT : has_waited) {
		request_reject(request, NULL, 0);
		return;
	}
	if (dialer)
		dialer->state = DIALER_SPENT;
	if (peer_check_request(request, dialer, &error) < 0)
		turn_away(request, &error);
	else
		announce(request, dialer);
}

void request_arrive(void *owner, const struct cm_event *event)
{
	struct listener *listener = owner;
	struct cm_link *link = event->request;
	struct error error = event->error;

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
	list_init(&request->unproven_link);
	link->handler = on_request_event;
	link->owner = request;
	if (error.code != RBK_OK || check_device(listener, link->device, &error) < 0) {
		turn_away(request, &error);
		return;
	}
	if (listener->waiting >= listener->backlog ||
	    charge_take(&request->charge, listener->session->domain, COST([RESOURCE_FDS] = 1),
			&error) < 0 ||
	    registry_add(&requests, request, &request->id) < 0) {
		request_reject(request, NULL, 0);
		return;
	}
	list_append(&listener->requests, &request->listener_link);
	listener->waiting++;
	screen(request);
}

int request_find(struct call *call, uint64_t id, struct request **request)
{
	*request = registry_find(&requests, id);
	if (!*request || (*request)->listener->session != call->session ||
	    !list_empty(&(*request)->unproven_link))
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

void requests_review(void)
{
	list_for_each(struct request, request, &unproven, unproven_link)
		screen(request);
}

void requests_withdraw(const struct device *device)
{
	registry_for_each(struct request, request, &requests)
		if (request->link->device == device)
			request_reject(request, NULL, 0);
}
