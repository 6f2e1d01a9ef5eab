/* The requests that start and end a connection by address. */
#include "daemon/queue/connection.h"
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-state.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/handlers.h"
#include "proto/cm.h"

#define DEFAULT_TIMEOUT_MS 10000

/* Fills in the call's state, and leaves the QP in `call->object`. */
static int read_args(struct call *call, uint64_t qp, const Rbk__Tuning *options,
		     const ProtobufCBinaryData *private_data, uint32_t timeout_ms)
{
	struct connect_args *args = call->state;

	args->private_data = private_data_from_wire(private_data);
	args->timeout_ms = timeout_ms ? timeout_ms : DEFAULT_TIMEOUT_MS;
	call->object = qp_find(call, qp);
	if (!call->object || conn_options_from_wire(&args->options, options,
						    qp_device(call->object), &call->error) < 0)
		return error_result(&call->error);
	return conn_options_check_for_cm(&args->options, &call->error);
}

/* Waits until the QP's PD has nothing that the peer must not reach. */
static int await_clear_pd(struct call *call, uint64_t id)
{
	struct qp *qp = call->object = qp_find(call, id);

	if (!qp || qp_check_unconnected(qp, &call->error) < 0)
		return error_result(&call->error);
	if (qp->dev.type != IBV_QPT_RC)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "qp",
				 "QP %u is a UC QP, and this call connects RC QPs; use "
				 "rbk_qp_connect()",
				 qp->dev.qpn);
	return unheld_await_none(call, qp->pd->pd, &qp->pd_peer, qp->access, false);
}

static bool answer_if_connected(struct call *call, uint64_t id)
{
	struct qp *qp = qp_moved_by(call, id);

	if (qp)
		connection_reply(call, qp->connection);
	return qp;
}

static int check_connect(struct call *call)
{
	const Rbk__Connect *request = call->request->connect;
	struct connect_args *args = call->state;

	if (address_list_from_wire(&args->peers, request->address, request->more_addresses,
				   request->n_more_addresses, &call->error) < 0 ||
	    private_data_check(&request->private_data, RBK_CONNECT_DATA_MAX, "a connection request",
			       &call->error) < 0)
		return error_result(&call->error);
	return read_args(call, request->qp, request->tuning, &request->private_data,
			 request->timeout_ms);
}

static int await_pd_to_connect(struct call *call)
{
	return await_clear_pd(call, call->request->connect->qp);
}

static int start_connecting(struct call *call)
{
	return connection_start(call, call->object, call->state, NULL);
}

static bool replay_connect(struct call *call)
{
	return answer_if_connected(call, call->request->connect->qp);
}

const struct handler connect_handler = {
	.steps = { STEP(check_connect), STEP(await_pd_to_connect), STEP(start_connecting) },
	.state_size = sizeof(struct connect_args),
	.answer_replay = replay_connect,
};

/* An accept that fails rejects the peer. */
static int fail_accept(struct call *call)
{
	conn_request_turn_away(call->session, call->request->accept->request);
	return error_result(&call->error);
}

static struct conn_request *find_waiting(struct call *call)
{
	struct conn_request *request =
		conn_request_find_waiting(call, call->request->accept->request);

	if (!request || !cm_is_datagram(request->cm_id))
		return request;
	error_set(&call->error, RBK_E_INVALID_ARGUMENT, "request",
		  "the request is from a datagram id; answer it through rbk_cm_create()");
	return NULL;
}

static int check_accept(struct call *call)
{
	const Rbk__Accept *accept = call->request->accept;
	const struct conn_request *request = find_waiting(call);

	if (!request ||
	    private_data_check(&accept->private_data, RBK_ACCEPT_DATA_MAX, "an accept",
			       &call->error) < 0 ||
	    read_args(call, accept->qp, accept->tuning, &accept->private_data, accept->timeout_ms) <
		    0 ||
	    peer_check_accept(request, &call->error) < 0)
		return fail_accept(call);

	const struct qp *qp = call->object;
	const char *device = session_device_name(call->session, request->cm_id->device);
	if (qp_device(qp) == request->cm_id->device)
		return STEP_NEXT;
	error_set(&call->error, RBK_E_INVALID_ARGUMENT, "qp",
		  "the request came in on %s, and the QP is on %s; make the QP and its regions on "
		  "%s, which rbk_request_device() gives, or name a device in rbk_listen_opts",
		  device, qp->object.device->name, device);
	return fail_accept(call);
}

static int await_pd_to_accept(struct call *call)
{
	int result = await_clear_pd(call, call->request->accept->qp);

	return result < 0 ? fail_accept(call) : result;
}

static int start_accepting(struct call *call)
{
	struct conn_request *request = find_waiting(call);

	if (!request || connection_start(call, call->object, call->state, request) < 0)
		return fail_accept(call);
	return STEP_LAST;
}

static bool replay_accept(struct call *call)
{
	return answer_if_connected(call, call->request->accept->qp);
}

const struct handler accept_handler = {
	.steps = { STEP(check_accept), STEP(await_pd_to_accept), STEP(start_accepting) },
	.state_size = sizeof(struct connect_args),
	.answer_replay = replay_accept,
};

static int reject(struct call *call)
{
	const ProtobufCBinaryData *data = &call->request->reject->private_data;
	struct conn_request *request = conn_request_find(call, call->request->reject->request);

	if (!request)
		return error_result(&call->error);

	int result = private_data_check(
		data,
		cm_is_datagram(request->cm_id) ? RBK_DATAGRAM_ANSWER_DATA_MAX : RBK_REJECT_DATA_MAX,
		"a reject", &call->error);
	conn_request_reject(request, data->data, result < 0 ? 0 : data->len);
	return result;
}

const struct handler reject_handler = { .steps = { STEP(reject) } };

static int end_connection(struct call *call)
{
	struct qp *qp = call->object = qp_find(call, call->request->disconnect->id);

	if (!qp)
		return error_result(&call->error);
	if (qp->move)
		return qp_refuse_moving(&call->error);
	connection_cancel(qp->connection);
	counter_add(&qp->object.work);
	call->serial_queue = &qp->serial_queue;
	return STEP_NEXT;
}

static int fail_qp(struct call *call)
{
	/* Any other failure is of a QP that has no peer: it is in RESET, or gone. */
	if (qp_fail(call->object) == -ENOMEM)
		return device_error(&call->error, qp_device(call->object), -ENOMEM,
				    "disconnect a QP");
	return 0;
}

static int release_qp(struct call *call)
{
	struct qp *qp = call->object;

	counter_done(&qp->object.work);
	return STEP_LAST;
}

const struct handler disconnect_handler = {
	.steps = { STEP(end_connection), WORKER_STEP(fail_qp, release_qp) },
};
