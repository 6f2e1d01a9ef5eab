/* Connecting a queue pair, from either end, and disconnecting it. */
#include "lib/cm/connect.h"

#include <sys/socket.h>

#include "lib/cm/address.h"
#include "lib/cm/request.h"
#include "lib/core/reply.h"
#include "lib/core/wait.h"
#include "lib/queue/queues.h"

#define DEFAULT_TIMEOUT_MS 10000

/* How the caller wants to learn the outcome. */
struct outcome {
	const char *operation;
	bool by_event;
	void *user_data;
	struct rbk_private_data *reply;
};

struct attempt {
	struct call call;
	const char *operation;
	uint64_t qp; /* by id, since the program may destroy it in the meantime */
	struct rbk_private_data private_data;
};

static void end_attempt(struct call *call, const Rbk__Reply *reply)
{
	struct attempt *attempt = container_of(call, struct attempt, call);
	struct qp *qp = object_find(call->session, &qp_type, attempt->qp);
	struct event *event = call->event;

	if (call->result == 0)
		reply_read_private_data(&attempt->private_data, &reply->connected->private_data);
	else if (reply && reply->body_case == RBK__REPLY__BODY_ERROR)
		reply_read_private_data(&attempt->private_data, &reply->error->private_data);
	if (qp) {
		qp->attempts--;
		qp_end_connecting(qp, call->result);
	}
	if (event && qp) {
		event->private_data = attempt->private_data;
		event->public.private_data = &event->private_data;
		call_report(call, &qp->object.events, RBK_EVENT_CONNECT_FAILED, attempt->operation);
	} else if (event) {
		free(event);
		free(attempt);
	}
}

static int run_attempt(struct qp *qp, Rbk__Request *request, uint32_t timeout_ms,
		       const struct outcome *outcome, struct error *error)
{
	struct rbk_session *session = qp->object.session;
	struct attempt attempt = {
		.call = *CALL(session, CONNECTED, .on_done = end_attempt, .extra_ms = timeout_ms),
		.operation = outcome->operation,
		.qp = qp->object.id,
	};

	if (!outcome->by_event)
		call_submit(&attempt.call, request);
	else if (call_start(&attempt.call, sizeof(attempt), request,
			    EVENT(CONNECTED, .qp = &qp->verbs, .user_data = outcome->user_data),
			    error) < 0)
		return error_result(error);
	if (!attempt.call.done) {
		qp->attempts++;
		qp->accepts = request->body_case == RBK__REQUEST__BODY_ACCEPT;
	}
	if (outcome->by_event) {
		wait_until_sent(session);
		return 0;
	}

	int result = call_end(&attempt.call, error);
	if (outcome->reply && (result == 0 || error->code == RBK_E_REJECTED))
		*outcome->reply = attempt.private_data;
	return result;
}

static int check_numbers(const struct rbk_connect_opts *opts, struct error *error)
{
	const struct {
		const char *field;
		int value;
	} numbers[] = {
		{ "initiator_depth", opts->initiator_depth },
		{ "responder_depth", opts->responder_depth },
		{ "retry_count", opts->retry_count },
		{ "rnr_retry", opts->rnr_retry },
		{ "ack_timeout", opts->ack_timeout },
		{ "min_rnr_timer", opts->min_rnr_timer },
		{ "traffic_class", opts->traffic_class },
		{ "service_level", opts->service_level },
		{ "gid_index", opts->gid_index },
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (api_check_number(numbers[i].value, numbers[i].field, error) < 0)
			return error_result(error);
	return api_check_timeout(opts->timeout_ms, error);
}

int connect_read_options(struct rbk_connect_opts *opts, const struct rbk_connect_opts *given,
			 struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    check_numbers(opts, error) < 0)
		return error_result(error);
	if (opts->family != AF_UNSPEC && opts->family != AF_INET && opts->family != AF_INET6)
		return error_limit(
			error, RBK_E_INVALID_ARGUMENT, "family", (uint64_t)opts->family, 0,
			"the address family %d is not supported; use AF_INET, AF_INET6 or 0",
			opts->family);
	return 0;
}

static int read_options(struct rbk_connect_opts *opts, const struct rbk_connect_opts *given,
			size_t data_limit, struct error *error)
{
	if (connect_read_options(opts, given, error) < 0)
		return error_result(error);
	if (opts->timeout_ms <= 0)
		opts->timeout_ms = opts->timeout_ms ? INT_MAX : DEFAULT_TIMEOUT_MS;
	return api_check_private_data(opts->private_data, opts->private_data_length, data_limit,
				      error);
}

Rbk__Tuning connect_tuning(const struct rbk_connect_opts *opts)
{
	Rbk__Tuning tuning = RBK__TUNING__INIT;

	tuning.initiator_depth = api_number(opts->initiator_depth);
	tuning.responder_depth = api_number(opts->responder_depth);
	tuning.retry_count = api_number(opts->retry_count);
	tuning.rnr_retry = api_number(opts->rnr_retry);
	tuning.ack_timeout = api_number(opts->ack_timeout);
	tuning.min_rnr_timer = api_number(opts->min_rnr_timer);
	tuning.traffic_class = api_number(opts->traffic_class);
	tuning.service_level = api_number(opts->service_level);
	tuning.gid_index = api_number(opts->gid_index);
	tuning.mtu = opts->mtu;
	if (opts->family)
		tuning.ip_version = opts->family == AF_INET ? 4 : 6;
	return tuning;
}

static ProtobufCBinaryData private_data_of(const struct rbk_connect_opts *opts)
{
	return (ProtobufCBinaryData){ opts->private_data_length, (uint8_t *)opts->private_data };
}

static int connect_to(struct ibv_qp *verbs, const char *text, const struct rbk_connect_opts *given,
		      const struct outcome *outcome)
{
	Rbk__Connect connect = RBK__CONNECT__INIT;
	struct rbk_connect_opts opts;
	struct address address;
	struct error error;

	if (read_options(&opts, given, RBK_CONNECT_DATA_MAX, &error) < 0 ||
	    address_resolve(text, ADDRESS_TO_CONNECT, &address, &error) < 0)
		return api_fail(outcome->operation, &error);

	ENTERED struct rbk_session *session = session_enter(verbs, &qp_type, &error);
	if (!session)
		return api_fail(outcome->operation, &error);

	struct qp *qp = qp_of(verbs);
	Rbk__Tuning tuning = connect_tuning(&opts);

	ADDRESS_PUT(&connect, &address);
	connect.qp = qp->object.id;
	connect.private_data = private_data_of(&opts);
	connect.tuning = &tuning;
	connect.timeout_ms = (uint32_t)opts.timeout_ms;
	if (run_attempt(qp, REQUEST(CONNECT, connect, &connect), connect.timeout_ms, outcome,
			&error) < 0)
		return api_fail(outcome->operation, &error);
	return 0;
}

int rbk_connect(struct ibv_qp *qp, const char *address, const struct rbk_connect_opts *opts,
		struct rbk_private_data *reply)
{
	return connect_to(qp, address, opts, &(struct outcome){ __func__, .reply = reply });
}

int rbk_connect_async(struct ibv_qp *qp, const char *address, const struct rbk_connect_opts *opts,
		      void *user_data)
{
	struct outcome outcome = { __func__, .by_event = true, .user_data = user_data };

	return connect_to(qp, address, opts, &outcome);
}

static int accept_peer(struct rbk_request *request, struct ibv_qp *qp,
		       const struct rbk_connect_opts *given, const struct outcome *outcome)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(request, &request_type, &error);
	struct rbk_connect_opts opts;
	int result;

	if (!session)
		return api_fail(outcome->operation, &error);
	if (object_check(session, qp, &qp_type, "qp", &error) < 0 ||
	    read_options(&opts, given, RBK_ACCEPT_DATA_MAX, &error) < 0) {
		request_post_reject(session, request->object.id);
		result = error_result(&error);
	} else {
		Rbk__Tuning tuning = connect_tuning(&opts);
		Rbk__Accept accept = RBK__ACCEPT__INIT;

		accept.request = request->object.id;
		accept.qp = qp_of(qp)->object.id;
		accept.private_data = private_data_of(&opts);
		accept.tuning = &tuning;
		accept.timeout_ms = (uint32_t)opts.timeout_ms;
		result = run_attempt(qp_of(qp), REQUEST(ACCEPT, accept, &accept), accept.timeout_ms,
				     outcome, &error);
	}
	/* Last, since the private data to send may be the request's own. */
	object_free(&request->object);
	return api_result(outcome->operation, result, &error);
}

int rbk_accept(struct rbk_request *request, struct ibv_qp *qp, const struct rbk_connect_opts *opts)
{
	return accept_peer(request, qp, opts, &(struct outcome){ .operation = __func__ });
}

int rbk_accept_async(struct rbk_request *request, struct ibv_qp *qp,
		     const struct rbk_connect_opts *opts, void *user_data)
{
	struct outcome outcome = { __func__, .by_event = true, .user_data = user_data };

	return accept_peer(request, qp, opts, &outcome);
}

int rbk_disconnect(struct ibv_qp *qp)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);

	if (!session ||
	    call_run(CALL(session, DONE),
		     REQUEST(DISCONNECT, disconnect, TARGET(qp_of(qp)->object.id)), &error) < 0)
		return api_fail(__func__, &error);
	/* A QP in RESET cannot fail, and must go on refusing requests. */
	if (qp_state(qp_of(qp)) != IBV_QPS_RESET)
		qp_set_state(qp_of(qp), IBV_QPS_ERR);
	return 0;
}
