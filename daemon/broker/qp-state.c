#include "daemon/broker/qp-state.h"

#include <stdatomic.h>

#include "proto/qp.h"

struct query {
	struct qp *qp;
	struct barrier *barrier;
	struct job job;
};

static enum ibv_qp_state ask_device(struct qp *qp)
{
	enum ibv_qp_state known = qp->known_state;
	enum ibv_qp_state state = IBV_QPS_ERR;

	if (qp_backend(qp)->query_qp_state(&qp->attachment->dev, &qp->dev, &state) == -ENOMEM)
		return IBV_QPS_UNKNOWN;
	/* A change that was made meanwhile is newer. */
	atomic_compare_exchange_strong(&qp->known_state, &known, state);
	return state;
}

enum ibv_qp_state qp_state(struct qp *qp)
{
	enum ibv_qp_state state = qp->known_state;

	/* One that an earlier daemon made is asked about once. */
	if (!qp_device(qp)->slow_queries || state == IBV_QPS_UNKNOWN)
		state = ask_device(qp);
	/* On iWARP the kernel moves a QP that connects, and not every driver reports that. */
	if (state == IBV_QPS_INIT && qp->connection && qp->peer.address.any.sa_family != AF_UNSPEC)
		return IBV_QPS_RTS;
	return state;
}

static void query_on_worker(struct job *job)
{
	ask_device(container_of(job, struct query, job)->qp);
}

static void queried(struct job *job)
{
	struct query *query = container_of(job, struct query, job);

	barrier_leave(&query->qp->users);
	barrier_leave(query->barrier);
	free(query);
}

bool qp_query_state(struct qp *qp, struct barrier *barrier)
{
	if (!qp_device(qp)->slow_queries || !qp_is_live(qp))
		return false;

	struct query *query = calloc(1, sizeof(*query));
	if (!query) {
		qp->known_state = IBV_QPS_UNKNOWN;
		return false;
	}
	*query = (struct query){ .qp = qp, .barrier = barrier_enter(barrier) };
	barrier_enter(&qp->users);
	job_submit(&query->job, session_lane(qp->session), NULL, query_on_worker, queried);
	return true;
}

int qp_await_state(struct call *call, struct qp *qp)
{
	if (call->knows_qp_states)
		return 0;
	call->knows_qp_states = true;
	return qp_query_state(qp, call_step_begin(call)) ? call_step_wait(call) : 0;
}

int qp_refuse_unknown_state(const struct qp *qp, struct error *error)
{
	return device_error(error, qp_device(qp), -ENOMEM, "query a QP");
}

int qp_check_unconnected(struct qp *qp, struct error *error)
{
	enum ibv_qp_state state = qp_state(qp);

	if (state == IBV_QPS_UNKNOWN)
		return qp_refuse_unknown_state(qp, error);
	if (state != IBV_QPS_INIT)
		return error_limit(
			error, RBK_E_QP_STATE, "qp_state", state, IBV_QPS_INIT,
			"QP %u is in state %s, and connecting takes a QP from INIT to RTR",
			qp->dev.qpn, qp_state_name(state));
	if (qp->connection || qp->changing)
		return error_limit(error, RBK_E_QP_STATE, "qp_state", state, IBV_QPS_INIT,
				   "QP %u is already being connected; wait for the result",
				   qp->dev.qpn);
	return 0;
}
