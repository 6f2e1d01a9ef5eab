/* Connecting and modifying QPs by hand, without a connection manager. */
#include "daemon/base/random.h"
#include "daemon/queue/connection.h"
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-info.h"
#include "daemon/queue/qp-state.h"
#include "daemon/queue/save.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/handlers.h"
#include "proto/access.h"
#include "proto/qp.h"

/* The QPs that one call is moving, and where to. */
struct move {
	size_t count;
	struct qp *qp[2];
	struct path path[2];
	struct local_end end[2];
	enum ibv_qp_state from;
};

/* The handler may be running again. */
static struct move *move_new(struct call *call)
{
	free(call->scratch);
	call->scratch = calloc(1, sizeof(struct move));
	if (!call->scratch)
		error_no_memory(&call->error);
	return call->scratch;
}

static int await_clear_pd(struct call *call, struct qp *qp, const struct path *path)
{
	bool connects = path->rtr_mask & IBV_QP_DEST_QPN;
	bool sets_access = path->rtr_mask & IBV_QP_ACCESS_FLAGS;

	if (!connects && !(sets_access && !list_empty(&qp->pd_peer.link)))
		return 0;
	return unheld_await_none(call, qp->pd->pd, &qp->pd_peer,
				 sets_access ? path->rtr.qp_access_flags : qp->access, false);
}

static int move_start(struct call *call, size_t count, call_handler *run,
		      void (*done)(struct call *))
{
	struct move *move = call->scratch;

	for (size_t i = 0; i < count; i++) {
		struct qp *qp = move->qp[i];
		int result = count == 2 ? unheld_await_none(call, qp->pd->pd, &qp->pd_peer,
							    qp->access, true)
					: await_clear_pd(call, qp, &move->path[i]);

		if (result)
			return result;
	}
	for (move->count = 0; move->count < count; move->count++) {
		struct qp *qp = move->qp[move->count];

		qp->changing = true;
		qp->connecting = move->path[move->count].rts_mask != 0;
		if (qp->connecting)
			save_qp(qp);
		counter_add(&qp->users);
	}
	call_run(call, &move->qp[0]->serial_queue, run, done);
	return 0;
}

static void move_end(struct call *call)
{
	struct move *move = call->scratch;

	for (size_t i = 0; i < move->count; i++) {
		struct qp *qp = move->qp[i];

		if (!call_failed(call)) {
			qp_note_path(qp, &move->path[i]);
			qp->last_move = call->id;
		}
		qp->changing = qp->connecting = false;
		save_qp(qp);
		counter_done(&qp->users);
	}
}

static int follow_paths(struct call *call)
{
	struct move *move = call->scratch;

	for (size_t i = 0; i < move->count; i++)
		if (qp_follow_path(move->qp[i], &move->path[i], &call->error) < 0)
			return error_result(&call->error);
	return 0;
}

static int describe_end(const struct qp *qp, const struct tuning *tuning, struct local_end *end,
			struct error *error)
{
	if (local_end_choose(end, qp_device(qp), tuning, error) < 0)
		return error_result(error);
	end->endpoint.qpn = qp->dev.qpn;
	end->endpoint.psn = qp->psn;
	return 0;
}

static int handle_get_endpoint(struct call *call)
{
	const Rbk__GetEndpoint *request = call->request->get_endpoint;
	struct error *error = &call->error;
	struct local_end end;
	struct tuning tuning;
	Rbk__Endpoint reply;
	struct qp *qp;

	if (qp_find(call, request->qp, &qp) < 0 ||
	    tuning_from_wire(&tuning, request->tuning, qp_device(qp), error) < 0 ||
	    describe_end(qp, &tuning, &end, error) < 0)
		return error_result(error);
	/* The peer has been told this GID, so it is the one to connect from. */
	local_end_announce(&end, &tuning);
	qp->tuning = tuning;
	save_qp(qp);
	endpoint_to_wire(&end.endpoint, &reply);
	CALL_REPLY(call, -1, ENDPOINT, endpoint, &reply);
	return 0;
}

const struct handler get_endpoint_handler = { .steps = { STEP(handle_get_endpoint) } };

static int take_side(struct call *call, size_t side, uint64_t id)
{
	struct move *move = call->scratch;

	if (qp_find(call, id, &move->qp[side]) < 0 ||
	    qp_check_unconnected(move->qp[side], &call->error) < 0)
		return error_result(&call->error);
	return describe_end(move->qp[side], &move->qp[side]->tuning, &move->end[side],
			    &call->error);
}

static int plan_path(struct call *call, size_t side, const struct rbk_endpoint *peer)
{
	struct move *move = call->scratch;
	struct qp *qp = move->qp[side];

	return path_between(&move->path[side], qp_device(qp), &move->end[side], peer, &qp->tuning,
			    &call->error);
}

static int handle_connect_endpoint(struct call *call)
{
	const Rbk__ConnectEndpoint *request = call->request->connect_endpoint;
	struct move *move = move_new(call);
	struct rbk_endpoint peer;

	if (!move || take_side(call, 0, request->qp) < 0 ||
	    endpoint_from_wire(&peer, request->peer, &call->error) < 0 ||
	    plan_path(call, 0, &peer) < 0 ||
	    peer_check_vector(call->session, qp_device(move->qp[0]), &move->path[0].rtr.ah_attr,
			      &call->error) < 0)
		return error_result(&call->error);
	return move_start(call, 1, follow_paths, move_end);
}

const struct handler connect_endpoint_handler = { .steps = { STEP(handle_connect_endpoint) } };

static int handle_pair_qps(struct call *call)
{
	const Rbk__PairQps *request = call->request->pair_qps;
	struct move *move = move_new(call);

	if (!move || take_side(call, 0, request->a) < 0 || take_side(call, 1, request->b) < 0)
		return error_result(&call->error);
	if (request->a == request->b)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "b",
				 "both ends are the same QP; give two");
	if (plan_path(call, 0, &move->end[1].endpoint) < 0 ||
	    plan_path(call, 1, &move->end[0].endpoint) < 0)
		return error_result(&call->error);
	return move_start(call, 2, follow_paths, move_end);
}

const struct handler pair_qps_handler = { .steps = { STEP(handle_pair_qps) } };

/* A modification is a path of one move. */
static int modify_on_worker(struct call *call)
{
	struct move *move = call->scratch;
	const struct path *path = &move->path[0];
	int result = qp_modify(move->qp[0], &path->rtr, path->rtr_mask);

	if (result == -EINVAL && move->from == IBV_QPS_SQD) {
		error_set(&call->error, RBK_E_QP_STATE, "qp_state",
			  "the QP is in state SQD and still draining; try again when its requests "
			  "have completed");
		call->error.retry = true;
		return error_result(&call->error);
	}
	return result < 0 ? qp_modify_error(move->qp[0], &path->rtr, result, &call->error) : 0;
}

static void modified(struct call *call)
{
	struct move *move = call->scratch;
	const struct path *path = &move->path[0];
	struct qp *qp = move->qp[0];

	if (!call_failed(call) && path->rtr_mask & IBV_QP_STATE &&
	    path->rtr.qp_state == IBV_QPS_RESET) {
		qp->peer = (struct qp_peer){ 0 };
		qp->failure_reported = false;
		list_remove(&qp->pd_peer.link);
		/* Packets of the old connection must not pass for those of the next. */
		qp->psn = (uint32_t)random_number() & PSN_MASK;
	}
	counter_add(&qp->users);
	move_end(call);
	if (!call_failed(call))
		qp_reply_with_info(call, qp,
				   path->rtr_mask & IBV_QP_STATE ? path->rtr.qp_state : move->from);
	counter_done(&qp->users);
}

static int refuse_change(struct call *call, const struct rbk_qp_faults *faults)
{
	Rbk__QpFaults wire = RBK__QP_FAULTS__INIT;
	Rbk__Error error;

	wire.state = faults->state;
	wire.bad_transition = faults->bad_transition;
	wire.missing = (uint32_t)faults->missing;
	wire.surplus = (uint32_t)faults->surplus;
	wire.invalid = (uint32_t)faults->invalid;
	if (call->is_replay && faults->bad_transition)
		return error_result(&call->error);
	error_to_wire(&call->error, call->operation, &error);
	error.faults = &wire;
	return call_refuse(call, &error);
}

/* The attribute that the domain's policy forbids, or 0. */
static int find_forbidden(struct call *call, struct qp *qp, const struct ibv_qp_attr *attr,
			  int mask)
{
	const struct session *session = call->session;
	struct error *error = &call->error;

	if (mask & IBV_QP_ACCESS_FLAGS &&
	    session_check_access(session, attr->qp_access_flags, error) < 0)
		return IBV_QP_ACCESS_FLAGS;
	if (mask & IBV_QP_AV &&
	    peer_check_vector(session, qp_device(qp), &attr->ah_attr, error) < 0)
		return IBV_QP_AV;
	if (mask & IBV_QP_ALT_PATH &&
	    peer_check_vector(session, qp_device(qp), &attr->alt_ah_attr, error) < 0)
		return IBV_QP_ALT_PATH;
	return 0;
}

static int handle_modify_qp(struct call *call)
{
	const Rbk__ModifyQp *request = call->request->modify_qp;
	struct rbk_qp_faults faults;
	struct qp *qp;

	if (qp_find(call, request->qp, &qp) < 0)
		return error_result(&call->error);
	if (qp_await_state(call, qp))
		return STEP_REPEAT;

	struct move *move = move_new(call);
	if (!move)
		return error_result(&call->error);
	move->qp[0] = qp;

	struct ibv_qp_attr *attr = &move->path[0].rtr;
	struct qp_change change = { qp_state(qp), attr, (int)request->mask,
				    qp_attr_from_wire(attr, request) };
	if (change.state == IBV_QPS_UNKNOWN)
		return qp_refuse_unknown_state(qp, &call->error);
	if (qp_change_check(&change, qp_device(qp), &faults, &call->error) < 0)
		return refuse_change(call, &faults);

	bool ends = change.mask & IBV_QP_STATE &&
		    (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR);
	if (qp->changing || (qp->connection && !ends && change.state < IBV_QPS_RTS)) {
		faults = (struct rbk_qp_faults){ .state = change.state };
		error_set(&call->error, RBK_E_QP_STATE, "qp_state",
			  "another call is changing the QP's state; wait for its result");
		return refuse_change(call, &faults);
	}
	attr->qp_access_flags &= ACCESS_REMOTE;
	faults.invalid = find_forbidden(call, qp, attr, change.mask);
	if (faults.invalid)
		return refuse_change(call, &faults);
	if (ends)
		connection_cancel(qp->connection);
	move->path[0].rtr_mask = change.mask;
	move->from = change.state;
	return move_start(call, 1, modify_on_worker, modified);
}

const struct handler modify_qp_handler = { .steps = { STEP(handle_modify_qp) } };
