/* Connecting a queue pair by hand, without rdma_cm. */
#include "lib/cm/connect.h"
#include "lib/queue/queues.h"
#include "proto/qp.h"

static int take_endpoint(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct rbk_endpoint endpoint;

	(void)fds;
	if (endpoint_from_wire(&endpoint, reply->endpoint, &call->error) < 0)
		return error_result(&call->error);
	*(struct rbk_endpoint *)call->data = endpoint;
	return 0;
}

static int get_endpoint(struct ibv_qp *qp, const struct rbk_connect_opts *given,
			struct rbk_endpoint *endpoint, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(qp, OBJECT_QP, error);
	Rbk__GetEndpoint get = RBK__GET_ENDPOINT__INIT;
	struct rbk_connect_opts opts;
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_ENDPOINT,
		.on_reply = take_endpoint,
		.data = endpoint,
	};

	if (!session || connect_read_options(&opts, given, error) < 0 ||
	    api_check_unused(opts.private_data_length, "private_data", error) < 0 ||
	    api_check_unused(opts.timeout_ms, "timeout_ms", error) < 0)
		return -error->errnum;
	if (!endpoint)
		return api_null("endpoint", error);

	Rbk__Tuning tuning = connect_tuning(&opts);
	get.qp = qp_of(qp)->object.id;
	get.tuning = &tuning;
	return transport_call(&call, REQUEST(GET_ENDPOINT, get_endpoint, &get), error);
}

int rbk_qp_endpoint(struct ibv_qp *qp, const struct rbk_connect_opts *opts,
		    struct rbk_endpoint *endpoint)
{
	struct error error;

	return api_result(__func__, get_endpoint(qp, opts, endpoint, &error), &error);
}

static void end_connecting(struct call *call)
{
	struct qp *qp = call->data;

	/* The state that a failure leaves depends on how far the attempt got. */
	if (call->result < 0)
		qp_refresh_state(qp);
	else if (qp_state(qp) != IBV_QPS_ERR)
		qp_set_state(qp, IBV_QPS_RTS);
}

static int connect_to(struct ibv_qp *qp, const struct rbk_endpoint *peer, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(qp, OBJECT_QP, error);
	Rbk__ConnectEndpoint connect = RBK__CONNECT_ENDPOINT__INIT;
	Rbk__Endpoint wire;

	if (!session || api_check_endpoint(peer, "peer", error) < 0)
		return -error->errnum;

	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_DONE,
		.on_done = end_connecting,
		.data = qp_of(qp),
	};
	endpoint_to_wire(peer, &wire);
	connect.qp = qp_of(qp)->object.id;
	connect.peer = &wire;
	return transport_call(&call, REQUEST(CONNECT_ENDPOINT, connect_endpoint, &connect), error);
}

int rbk_qp_connect(struct ibv_qp *qp, const struct rbk_endpoint *peer)
{
	struct error error;

	return api_result(__func__, connect_to(qp, peer, &error), &error);
}
