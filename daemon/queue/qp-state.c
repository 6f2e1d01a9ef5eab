#include "daemon/queue/qp-state.h"

#include <stdatomic.h>

#include "proto/qp.h"

struct asker {
	struct list link;
	struct completion_counter *pending;
};

static enum ibv_qp_state ask_device(struct qp *qp)
{
	enum ibv_qp_state known = qp->known_state;
	enum ibv_qp_state state = IBV_QPS_ERR;

	if (qp_backend(qp)->query_qp_state(&qp->session_device->dev, &qp->dev, &state) == -ENOMEM)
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
	ask_device(container_of(job, struct qp, query.job));
}

static void queried(struct job *job);

/* A QP has one query at a time, so that no flood of them can hold up its destruction. */
static void start_query(struct qp *qp)
{
	list_take_all(&qp->query.askers, &qp->query.later_askers);
	counter_add(&qp->users);
	job_submit(&qp->query.job, &qp->session->domain->query_queue, NULL, query_on_worker,
		   queried);
}

static void queried(struct job *job)
{
	struct qp *qp = container_of(job, struct qp, query.job);
	struct list answered;

	list_take_all(&answered, &qp->query.askers);
	if (!list_empty(&qp->query.later_askers))
		start_query(qp);
	list_for_each(struct asker, asker, &answered, link) {
		counter_done(asker->pending);
		free(asker);
	}
	counter_done(&qp->users);
}

bool qp_query_state(struct qp *qp, struct completion_counter *pending)
{
	if (!qp_device(qp)->slow_queries || !qp_is_live(qp))
		return false;

	struct asker *asker = calloc(1, sizeof(*asker));
	if (!asker) {
		qp->known_state = IBV_QPS_UNKNOWN;
		return false;
	}
	asker->pending = counter_add(pending);
	list_append(&qp->query.later_askers, &asker->link);
	if (list_empty(&qp->query.askers))
		start_query(qp);
	return true;
}

int qp_await_state(struct call *call, struct qp *qp)
{
	if (call->has_asked_devices)
		return 0;
	call->has_asked_devices = true;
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
