/* Connecting a queue pair, from either end, and disconnecting it. */
#include "lib/cm/connect.h"

#include <sys/socket.h>

#include "lib/cm/address.h"
#include "lib/cm/request.h"
#include "lib/core/reply.h"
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
	struct event *event; /* NULL if the caller waits */
};

static int take_connected(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct attempt *attempt = container_of(call, struct attempt, call);
	struct qp *qp = qp_find(call->session, attempt->qp);

	(void)fds;
	reply_read_private_data(&attempt->private_data, &reply->connected->private_data);
	if (qp && qp_state(qp) != IBV_QPS_ERR)
		qp_set_state(qp, IBV_QPS_RTS);
	return 0;
}

static void announce(const struct attempt *attempt, struct qp *qp)
{
	struct event *event = attempt->event;

	event->private_data = attempt->private_data;
	event->public.private_data = &event->private_data;
	event->public.qp = &qp->verbs;
	if (attempt->call.result < 0) {
		event->public.type = RBK_EVENT_CONNECT_FAILED;
		event->error = attempt->call.error;
		event_set_error(event, attempt->operation);
	}
	events_push(attempt->call.session, event, &qp->object);
}

static void end_attempt(struct call *call)
{
	struct attempt *attempt = container_of(call, struct attempt, call);
	struct qp *qp = qp_find(call->session, attempt->qp);

	if (qp)
		qp->attempts--;
	/* The state that a failure leaves depends on how far the attempt got. */
	if (qp && call->result < 0)
		qp_refresh_state(qp);
	if (!attempt->event)
		return;
	if (qp)
		announce(attempt, qp);
	else
		free(attempt->event);
	free(attempt);
}

static void init_attempt(struct attempt *attempt, const struct qp *qp, const char *operation)
{
	*attempt = (struct attempt){
		.call = {
			.session = qp->object.session,
			.expect = RBK__REPLY__BODY_CONNECTED,
			.on_reply = take_connected,
			.on_done = end_attempt,
			.rejection = &attempt->private_data,
		},
		.operation = operation,
		.qp = qp->object.id,
	};
}

static void count_attempt(struct qp *qp, const Rbk__Request *request)
{
	qp->attempts++;
	qp->accepts = request->body_case == RBK__REQUEST__BODY_ACCEPT;
}

static bool has_outcome(const void *qp)
{
	return !((const struct qp *)qp)->attempts;
}

/* The peer's first message can overtake the daemon's answer, or the program has not read that. */
bool qp_turns_out_connected(struct qp *qp)
{
	struct rbk_session *session = qp->object.session;
	struct rbk_qp_info info;
	struct error ignored;

	pthread_mutex_lock(&session->lock);
	/* An accept on iWARP does not wait for the peer, and only its end tells the state. */
	bool ends_soon = qp->accepts && qp->device->info.transport == RBK_TRANSPORT_IWARP;
	if (transport_wait(session, has_outcome, qp,
			   ends_soon ? session_deadline(session) : deadline_after(0)) < 0)
		qp_query(qp, &info, &ignored);
	pthread_mutex_unlock(&session->lock);
	return qp_state(qp) >= IBV_QPS_RTS;
}

static int start_attempt(struct qp *qp, Rbk__Request *request, const struct outcome *outcome,
			 struct error *error)
{
	struct rbk_session *session = qp->object.session;
	CLEANUP(free_pointer)
	struct event *event = event_new(RBK_EVENT_CONNECTED, outcome->user_data);
	CLEANUP(free_pointer) struct attempt *attempt = malloc(sizeof(*attempt));

	if (!event || !attempt)
		return error_no_memory(error);
	init_attempt(attempt, qp, outcome->operation);
	attempt->event = event;
	if (transport_submit(&attempt->call, request) < 0) {
		*error = attempt->call.error;
		return -error->errnum;
	}
	count_attempt(qp, request);
	event = NULL;
	attempt = NULL;
	transport_drain(session);
	return 0;
}

static int run_attempt(struct qp *qp, Rbk__Request *request, uint32_t timeout_ms,
		       const struct outcome *outcome, struct error *error)
{
	struct attempt attempt;

	if (outcome->by_event)
		return start_attempt(qp, request, outcome, error);
	init_attempt(&attempt, qp, outcome->operation);
	attempt.call.extra_ms = timeout_ms;
	transport_begin(&attempt.call, request);
	if (!attempt.call.done)
		count_attempt(qp, request);

	int result = transport_end(&attempt.call, error);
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
		return -error->errnum;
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
		return -error->errnum;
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
		      const struct outcome *outcome, struct error *error)
{
	Rbk__Connect connect = RBK__CONNECT__INIT;
	struct rbk_connect_opts opts;
	struct wire_address wire_address;
	struct address address;

	if (read_options(&opts, given, RBK_CONNECT_DATA_MAX, error) < 0 ||
	    address_resolve(text, ADDRESS_TO_CONNECT, &address, error) < 0)
		return -error->errnum;

	ENTERED struct rbk_session *session = session_enter(verbs, OBJECT_QP, error);
	if (!session)
		return -error->errnum;

	struct qp *qp = qp_of(verbs);
	Rbk__Tuning tuning = connect_tuning(&opts);

	ADDRESS_PUT(&connect, &address, &wire_address);
	connect.qp = qp->object.id;
	connect.private_data = private_data_of(&opts);
	connect.tuning = &tuning;
	connect.timeout_ms = (uint32_t)opts.timeout_ms;
	return run_attempt(qp, REQUEST(CONNECT, connect, &connect), connect.timeout_ms, outcome,
			   error);
}

int rbk_connect(struct ibv_qp *qp, const char *address, const struct rbk_connect_opts *opts,
		struct rbk_private_data *reply)
{
	struct outcome outcome = { .operation = __func__, .reply = reply };
	struct error error;

	return api_result(__func__, connect_to(qp, address, opts, &outcome, &error), &error);
}

int rbk_connect_async(struct ibv_qp *qp, const char *address, const struct rbk_connect_opts *opts,
		      void *user_data)
{
	struct outcome outcome = { .operation = __func__,
				   .by_event = true,
				   .user_data = user_data };
	struct error error;

	return api_result(__func__, connect_to(qp, address, opts, &outcome, &error), &error);
}

static int send_accept(uint64_t request, struct qp *qp, const struct rbk_connect_opts *opts,
		       const struct outcome *outcome, struct error *error)
{
	Rbk__Accept accept = RBK__ACCEPT__INIT;
	Rbk__Tuning tuning = connect_tuning(opts);

	accept.request = request;
	accept.qp = qp->object.id;
	accept.private_data = private_data_of(opts);
	accept.tuning = &tuning;
	accept.timeout_ms = (uint32_t)opts->timeout_ms;
	return run_attempt(qp, REQUEST(ACCEPT, accept, &accept), accept.timeout_ms, outcome, error);
}

static int accept_peer(struct rbk_request *request, struct ibv_qp *qp,
		       const struct rbk_connect_opts *given, const struct outcome *outcome,
		       struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(request, OBJECT_REQUEST, error);
	struct rbk_connect_opts opts;
	int result;

	if (!session)
		return -error->errnum;

	uint64_t id = request->object.id;
	if (object_check(session, qp, OBJECT_QP, "qp", error) < 0 ||
	    read_options(&opts, given, RBK_ACCEPT_DATA_MAX, error) < 0) {
		request_turn_away(session, id);
		result = -error->errnum;
	} else {
		result = send_accept(id, qp_of(qp), &opts, outcome, error);
	}
	/* Last, since the private data to send may be the request's own. */
	request_free(request);
	return result;
}

int rbk_accept(struct rbk_request *request, struct ibv_qp *qp, const struct rbk_connect_opts *opts)
{
	struct outcome outcome = { .operation = __func__ };
	struct error error;

	return api_result(__func__, accept_peer(request, qp, opts, &outcome, &error), &error);
}

int rbk_accept_async(struct rbk_request *request, struct ibv_qp *qp,
		     const struct rbk_connect_opts *opts, void *user_data)
{
	struct outcome outcome = { .operation = __func__,
				   .by_event = true,
				   .user_data = user_data };
	struct error error;

	return api_result(__func__, accept_peer(request, qp, opts, &outcome, &error), &error);
}

static int disconnect(struct ibv_qp *qp, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(qp, OBJECT_QP, error);
	struct call call = { .session = session, .expect = RBK__REPLY__BODY_DONE };
	Rbk__Target target = RBK__TARGET__INIT;

	if (!session)
		return -error->errnum;
	target.id = qp_of(qp)->object.id;
	if (transport_call(&call, REQUEST(DISCONNECT, disconnect, &target), error) < 0)
		return -error->errnum;
	/* A QP in RESET cannot fail, and must go on refusing requests. */
	if (qp_state(qp_of(qp)) != IBV_QPS_RESET)
		qp_set_state(qp_of(qp), IBV_QPS_ERR);
	return 0;
}

int rbk_disconnect(struct ibv_qp *qp)
{
	struct error error;

	return api_result(__func__, disconnect(qp, &error), &error);
}
