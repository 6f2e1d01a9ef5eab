/* Connecting a queue pair without rdma_cm, by endpoints that the programs exchange themselves. */
#include "lib/cm/connect.h"
#include "lib/core/reply.h"
#include "lib/core/wait.h"
#include "lib/queue/queues.h"
#include "proto/qp.h"

int rbk_qp_endpoint(struct ibv_qp *qp, const struct rbk_connect_opts *opts,
		    struct rbk_endpoint *endpoint)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);
	CLEANUP(reply_free) Rbk__Reply *reply = NULL;
	struct rbk_connect_opts options;
	struct rbk_endpoint own;

	if (!session || connect_read_options(&options, opts, &error) < 0 ||
	    api_check_unused(options.private_data_length, "private_data", &error) < 0 ||
	    api_check_unused(options.timeout_ms, "timeout_ms", &error) < 0 ||
	    api_require(endpoint, "endpoint", &error) < 0)
		return api_fail(__func__, &error);

	Rbk__Tuning tuning = connect_tuning(&options);
	Rbk__GetEndpoint *get =
		MESSAGE(GetEndpoint, get_endpoint, .qp = qp_of(qp)->object.id, .tuning = &tuning);
	if (call_run(CALL(session, ENDPOINT, .reply = &reply),
		     REQUEST(GET_ENDPOINT, get_endpoint, get), &error) < 0 ||
	    endpoint_from_wire(&own, reply->endpoint, &error) < 0)
		return api_fail(__func__, &error);
	*endpoint = own;
	return 0;
}

static void end_connecting(struct call *call, const Rbk__Reply *reply)
{
	qp_end_connecting(call->data, call->result);
}

int rbk_qp_connect(struct ibv_qp *qp, const struct rbk_endpoint *peer)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);
	Rbk__ConnectEndpoint connect = RBK__CONNECT_ENDPOINT__INIT;
	Rbk__Endpoint wire;

	if (!session || api_check_endpoint(peer, "peer", &error) < 0)
		return api_fail(__func__, &error);
	endpoint_to_wire(peer, &wire);
	connect.qp = qp_of(qp)->object.id;
	connect.peer = &wire;
	if (call_run(CALL(session, DONE, .on_done = end_connecting, .data = qp_of(qp)),
		     REQUEST(CONNECT_ENDPOINT, connect_endpoint, &connect), &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}
