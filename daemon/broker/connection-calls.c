#include "daemon/broker/connection-calls.h"

#include "daemon/broker/connection.h"
#include "daemon/broker/listener.h"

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

int handle_connect(struct call *call)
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
	return connection_connect(call, &terms, &peers);
}

static int accept_request(struct call *call, struct request *request)
{
	const Rbk__Accept *accept = call->request->accept;
	struct connection_terms terms = { .private_data = &accept->private_data,
					  .timeout_ms = accept->timeout_ms };

	if (request_check_waiting(request, &call->error) < 0 ||
	    private_data_check(terms.private_data, RBK_ACCEPT_DATA_MAX, "an accept", &call->error) <
		    0 ||
	    read_terms(call, accept->qp, accept->tuning, &terms) < 0)
		return error_result(&call->error);

	const char *device = session_device_name(call->session, request->link->device);
	if (qp_device(terms.qp) != request->link->device)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "qp",
				 "the request came in on %s, and the QP is on %s; make the QP and "
				 "its regions on %s, which rbk_request_device() gives, or name a "
				 "device in rbk_listen_opts",
				 device, terms.qp->attachment->name, device);
	return connection_accept(call, &terms, request);
}

int handle_accept(struct call *call)
{
	struct request *request;

	if (request_find(call, call->request->accept->request, &request) < 0)
		return error_result(&call->error);

	int result = accept_request(call, request);
	if (result < 0)
		request_reject(request, NULL, 0);
	return result;
}

int handle_reject(struct call *call)
{
	const ProtobufCBinaryData *data = &call->request->reject->private_data;
	struct request *request;

	if (request_find(call, call->request->reject->request, &request) < 0)
		return error_result(&call->error);

	int result = private_data_check(data, RBK_REJECT_DATA_MAX, "a reject", &call->error);
	request_reject(request, data->data, result < 0 ? 0 : data->len);
	return result;
}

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

	barrier_leave(&qp->users);
}

int handle_disconnect(struct call *call)
{
	struct qp *qp;

	if (qp_find(call, call->request->disconnect->id, &qp) < 0)
		return error_result(&call->error);
	if (qp->changing)
		return error_set(&call->error, RBK_E_QP_STATE, "qp_state",
				 "another call is changing the QP's state; wait for its result");
	connection_cancel(qp->connection);
	barrier_enter(&qp->users);
	call->object = qp;
	call_run(call, &qp->strand, disconnect_on_worker, disconnected);
	return 0;
}
