/* The request that does what ibv_modify_qp() does. */
#include "daemon/base/random.h"
#include "daemon/queue/gid-rules.h"
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-info.h"
#include "daemon/queue/qp-state.h"
#include "daemon/queue/session-cm.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/handlers.h"
#include "proto/access.h"
#include "proto/qp.h"

struct modification {
	struct path path; /* of one move, in `rtr` */
	enum ibv_qp_state from;
	enum ibv_qp_state to;
};

static int query_state(struct call *call)
{
	struct qp *qp = qp_find(call, call->request->modify_qp->qp);

	if (!qp)
		return error_result(&call->error);
	qp_query_state(qp, &call->pending);
	return STEP_NEXT;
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
	if (mask & IBV_QP_AV && !session_cm_vouches(call->session, qp_device(qp), attr, mask) &&
	    peer_check_address_vector(session, qp_device(qp), &attr->ah_attr, error) < 0)
		return IBV_QP_AV;
	if (mask & IBV_QP_QKEY && peer_check_qkey(attr->qkey, error) < 0)
		return IBV_QP_QKEY;
	if (mask & IBV_QP_ALT_PATH &&
	    peer_check_address_vector(session, qp_device(qp), &attr->alt_ah_attr, error) < 0)
		return IBV_QP_ALT_PATH;
	return 0;
}

static bool ends_connection(const struct path *path)
{
	return path->rtr_mask & IBV_QP_STATE &&
	       (path->rtr.qp_state == IBV_QPS_RESET || path->rtr.qp_state == IBV_QPS_ERR);
}

/* If a peer is to get new access, this waits until the PD has nothing that it must not reach. */
static int await_clear_pd(struct call *call, struct qp *qp, const struct path *path)
{
	bool sets_access = path->rtr_mask & IBV_QP_ACCESS_FLAGS;
	/* A UD QP names no peer, and has them all from then on. */
	bool gets_peer = path->rtr_mask & IBV_QP_STATE && path->rtr.qp_state == IBV_QPS_RTR;

	if (!gets_peer && (!sets_access || list_empty(&qp->pd_peer.link)))
		return STEP_NEXT;
	return unheld_await_none(call, qp->pd->pd, &qp->pd_peer,
				 sets_access ? path->rtr.qp_access_flags : qp->access, false);
}

/* The QP may change during the wait, so the checks are repeated with it. */
static int check_change(struct call *call)
{
	const Rbk__ModifyQp *request = call->request->modify_qp;
	struct modification *modification = call->state;
	struct path *path = &modification->path;
	struct ibv_qp_attr *attr = &path->rtr;
	struct qp *qp = call->object = qp_find(call, request->qp);
	struct rbk_qp_faults faults;

	if (!qp)
		return error_result(&call->error);

	struct qp_change change = { qp->dev.type, qp_state(qp), attr, (int)request->mask,
				    qp_attr_from_wire(attr, request) };
	if (change.state == IBV_QPS_UNKNOWN)
		return qp_refuse_unknown_state(qp, &call->error);
	if (qp_change_check(&change, qp_device(qp), &faults, &call->error) < 0)
		return refuse_change(call, &faults);
	path->rtr_mask = change.mask;
	if (qp->move || (qp->connection && !ends_connection(path) && change.state < IBV_QPS_RTS)) {
		qp_refuse_moving(&call->error);
		return refuse_change(call, &faults);
	}
	attr->qp_access_flags &= ACCESS_REMOTE;
	faults.invalid = find_forbidden(call, qp, attr, change.mask);
	if (faults.invalid)
		return refuse_change(call, &faults);
	modification->from = change.state;
	modification->to = change.mask & IBV_QP_STATE ? attr->qp_state : change.state;
	return await_clear_pd(call, qp, path);
}

static int begin_move(struct call *call)
{
	const struct modification *modification = call->state;
	struct qp *qp = call->object;

	if (ends_connection(&modification->path))
		connection_cancel(qp->connection);
	qp_begin_move(qp, call, &modification->path);
	return STEP_NEXT;
}

static int modify(struct call *call)
{
	const struct modification *modification = call->state;
	const struct path *path = &modification->path;
	int result = qp_modify(call->object, &path->rtr, path->rtr_mask);

	if (result == -EINVAL && modification->from == IBV_QPS_SQD) {
		error_set(&call->error, RBK_E_QP_STATE, "qp_state",
			  "the QP is in state SQD and still draining; try again when its requests "
			  "have completed");
		call->error.retry = true;
		return error_result(&call->error);
	}
	return result < 0 ? qp_modify_error(call->object, &path->rtr, result, &call->error) : 0;
}

static int reply(struct call *call)
{
	const struct modification *modification = call->state;
	struct qp *qp = call->object;

	if (!call_failed(call) && ends_connection(&modification->path) &&
	    modification->to == IBV_QPS_RESET) {
		qp->peer = (struct qp_peer){ 0 };
		qp->failure_reported = false;
		list_remove(&qp->pd_peer.link);
		/* Packets of the old connection must not pass for those of the next. */
		qp->psn = (uint32_t)random_number() & PSN_MASK;
	}
	counter_add(&qp->object.work);
	qp_end_move(qp, call);
	if (!call_failed(call))
		qp_reply_with_info(call, qp, modification->to);
	counter_done(&qp->object.work);
	return STEP_LAST;
}

static bool answer_replay(struct call *call)
{
	struct qp *qp = qp_moved_by(call, call->request->modify_qp->qp);

	if (qp)
		qp_reply_with_info(call, qp, IBV_QPS_UNKNOWN);
	return qp;
}

const struct handler modify_qp_handler = {
	.steps = { STEP(query_state), STEP(check_change), STEP(begin_move),
		   WORKER_STEP(modify, reply) },
	.state_size = sizeof(struct modification),
	.answer_replay = answer_replay,
};
