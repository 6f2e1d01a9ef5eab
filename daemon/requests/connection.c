/* The requests that listen, and that start and end a connection by address. */
#include "daemon/queue/connection.h"
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-state.h"
#include "daemon/queue/request.h"
#include "daemon/queue/save.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/session-device.h"

/* It may return STEP_REPEAT. */
static int listen_for(struct call *call, const union netaddr *address, struct listener **listener)
{
	const Rbk__Listen *request = call->request->listen;
	struct session *session = call->session;
	bool any_device = !*request->device && !session_names_device(session);
	struct session_device *session_device = NULL;
	struct device *owner = NULL;

	if (policy_check_port(&session->domain->policy, session->domain->name,
			      netaddr_port(address), &call->error) < 0 ||
	    (any_device && !netaddr_means_this_host(address) &&
	     routing_find_owner(session, address, &owner, &call->error) < 0))
		return error_result(&call->error);

	int result = session_device_obtain(
		call, owner ? session_device_name(session, owner) : request->device,
		&session_device);
	if (result)
		return result;
	*listener = listener_new(session, session_device->context, 0, address, request->backlog,
				 any_device, &call->error);
	if (!*listener)
		return error_result(&call->error);
	if (owner)
		session_propose_default(session, owner);
	return 0;
}

/* Takes the first address that is ours. A port that is in use is an answer, and ends the search. */
static int listen_on_first(struct call *call, const struct address_list *addresses,
			   struct listener **listener)
{
	struct error nearest = { 0 };

	for (size_t i = 0; i < addresses->count; i++) {
		int result = listen_for(call, &addresses->address[i], listener);

		if (result >= 0 || !routing_may_try_next(&call->error))
			return result;
		routing_keep_nearest(&nearest, &call->error);
		call->error = (struct error){ 0 };
	}
	call->error = nearest;
	return error_result(&call->error);
}

static int handle_listen(struct call *call)
{
	const Rbk__Listen *request = call->request->listen;
	Rbk__Listener reply = RBK__LISTENER__INIT;
	struct listener *listener = NULL;
	struct address_list addresses;

	if (request->backlog > BACKLOG_MAX)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "backlog",
				   request->backlog, BACKLOG_MAX,
				   "the backlog is %u, and the limit is %d", request->backlog,
				   BACKLOG_MAX);

	int result = address_list_from_wire(&addresses, request->address, request->more_addresses,
					    request->n_more_addresses, &call->error);
	if (result == 0)
		result = listen_on_first(call, &addresses, &listener);
	if (!listener)
		return result;
	listener->origin = call->id;
	listener->leaves_room = request->leave_room;
	listener->for_pairing = request->for_pairing;
	save_listener(listener);

	struct netaddr_text granted = netaddr_format(&listener->cm->local);
	reply.id = listener->id;
	reply.address = granted.text;
	reply.device = (char *)session_device_name(call->session, listener->context->dev.device);
	CALL_REPLY(call, -1, LISTENER, listener, &reply);
	return 0;
}

const struct handler listen_handler = { .steps = { STEP(handle_listen) } };

static int private_data_check(const ProtobufCBinaryData *data, size_t limit, const char *message,
			      struct error *error)
{
	if (data->len <= limit)
		return 0;
	return error_limit(error, RBK_E_PRIVATE_DATA, "private_data", data->len, limit,
			   "the private data is %zu bytes, and the limit in %s is %zu", data->len,
			   message, limit);
}

/* Fills in the QP and the tuning. */
static int read_terms(struct call *call, uint64_t qp, const Rbk__Tuning *tuning,
		      struct connection_terms *terms)
{
	if (qp_find(call, qp, &terms->qp) < 0 ||
	    qp_check_unconnected(terms->qp, &call->error) < 0 ||
	    tuning_from_wire(&terms->tuning, tuning, qp_device(terms->qp), &call->error) < 0)
		return error_result(&call->error);
	return tuning_check_managed(&terms->tuning, &call->error);
}

static int handle_connect(struct call *call)
{
	const Rbk__Connect *connect = call->request->connect;
	struct connection_terms terms = { .private_data = &connect->private_data,
					  .timeout_ms = connect->timeout_ms };
	struct address_list peers;

	if (address_list_from_wire(&peers, connect->address, connect->more_addresses,
				   connect->n_more_addresses, &call->error) < 0 ||
	    private_data_check(terms.private_data, RBK_CONNECT_DATA_MAX, "a connection request",
			       &call->error) < 0 ||
	    read_terms(call, connect->qp, connect->tuning, &terms) < 0)
		return error_result(&call->error);

	int result = unheld_await_none(call, terms.qp->pd->pd, &terms.qp->pd_peer, terms.qp->access,
				       false);
	return result ? result : connection_connect(call, &terms, &peers);
}

const struct handler connect_handler = { .steps = { STEP(handle_connect) } };

static int accept_request(struct call *call, struct request *request)
{
	const Rbk__Accept *accept = call->request->accept;
	struct connection_terms terms = { .private_data = &accept->private_data,
					  .timeout_ms = accept->timeout_ms };

	if (request_check_waiting(request, &call->error) < 0 ||
	    private_data_check(terms.private_data, RBK_ACCEPT_DATA_MAX, "an accept", &call->error) <
		    0 ||
	    read_terms(call, accept->qp, accept->tuning, &terms) < 0 ||
	    peer_check_accept(request, &call->error) < 0)
		return error_result(&call->error);

	const char *device = session_device_name(call->session, request->link->device);
	if (qp_device(terms.qp) != request->link->device)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "qp",
				 "the request came in on %s, and the QP is on %s; make the QP and "
				 "its regions on %s, which rbk_request_device() gives, or name a "
				 "device in rbk_listen_opts",
				 device, terms.qp->session_device->name, device);

	int result = unheld_await_none(call, terms.qp->pd->pd, &terms.qp->pd_peer, terms.qp->access,
				       false);
	return result ? result : connection_accept(call, &terms, request);
}

static int handle_accept(struct call *call)
{
	struct request *request;

	if (request_find(call, call->request->accept->request, &request) < 0)
		return error_result(&call->error);

	int result = accept_request(call, request);
	if (result < 0)
		request_reject(request, NULL, 0);
	return result;
}

const struct handler accept_handler = { .steps = { STEP(handle_accept) } };

static int handle_reject(struct call *call)
{
	const ProtobufCBinaryData *data = &call->request->reject->private_data;
	struct request *request;

	if (request_find(call, call->request->reject->request, &request) < 0)
		return error_result(&call->error);

	int result = private_data_check(data, RBK_REJECT_DATA_MAX, "a reject", &call->error);
	request_reject(request, data->data, result < 0 ? 0 : data->len);
	return result;
}

const struct handler reject_handler = { .steps = { STEP(handle_reject) } };

static int disconnect_on_worker(struct call *call)
{
	struct qp *qp = call->object;

	/* Any other failure is of a QP that has no peer: it is in RESET, or gone. */
	if (qp_fail(qp) == -ENOMEM)
		return device_error(&call->error, qp_device(qp), -ENOMEM, "disconnect a QP");
	return 0;
}

static void disconnected(struct call *call)
{
	struct qp *qp = call->object;

	counter_done(&qp->users);
}

static int handle_disconnect(struct call *call)
{
	struct qp *qp;

	if (qp_find(call, call->request->disconnect->id, &qp) < 0)
		return error_result(&call->error);
	if (qp->changing)
		return error_set(&call->error, RBK_E_QP_STATE, "qp_state",
				 "another call is changing the QP's state; wait for its result");
	connection_cancel(qp->connection);
	counter_add(&qp->users);
	call->object = qp;
	call_run(call, &qp->serial_queue, disconnect_on_worker, disconnected);
	return 0;
}

const struct handler disconnect_handler = { .steps = { STEP(handle_disconnect) } };
