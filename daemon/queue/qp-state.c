#include "daemon/queue/qp-state.h"

#include <stdatomic.h>

#include "proto/qp.h"

#define FAIL_TRIES 100
#define FAIL_PAUSE_US 5000

struct waiter {
	struct list link;
	struct completion_counter *pending;
};

int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	int result = qp_backend(qp)->modify_qp(&qp->object.device->dev, &qp->dev, attr,
					       mask & qp_type_attributes(qp->dev.type));

	if (result == 0 && mask & IBV_QP_STATE)
		qp->known_state = attr->qp_state;
	return result;
}

/* It shuts a peer out, often with no client to tell of a failure, so it waits for memory. */
int qp_fail(struct qp *qp)
{
	static const struct ibv_qp_attr failed = { .qp_state = IBV_QPS_ERR };
	int result = qp_modify(qp, &failed, IBV_QP_STATE);

	for (int tries = 1; result == -ENOMEM && tries < FAIL_TRIES; tries++) {
		usleep(FAIL_PAUSE_US);
		result = qp_modify(qp, &failed, IBV_QP_STATE);
	}
	return result;
}

int qp_modify_error(const struct qp *qp, const struct ibv_qp_attr *attr, int result,
		    struct error *error)
{
	return path_error(error, qp_device(qp), &attr->ah_attr, result, "modify a QP");
}

static enum ibv_qp_state ask_device(struct qp *qp)
{
	enum ibv_qp_state known = qp->known_state;
	enum ibv_qp_state state = IBV_QPS_ERR;

	if (qp_backend(qp)->query_qp_state(&qp->object.device->dev, &qp->dev, &state) == -ENOMEM)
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
	if (state == IBV_QPS_INIT && (qp->connection || qp->borrower) &&
	    qp->peer.address.any.sa_family != AF_UNSPEC)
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
	list_take_all(&qp->query.waiters, &qp->query.later_waiters);
	counter_add(&qp->object.work);
	job_submit(&qp->query.job, &qp->object.session->domain->query_queue, NULL, query_on_worker,
		   queried);
}

static void queried(struct job *job)
{
	struct qp *qp = container_of(job, struct qp, query.job);
	struct list answered;

	list_take_all(&answered, &qp->query.waiters);
	if (!list_empty(&qp->query.later_waiters))
		start_query(qp);
	list_for_each(struct waiter, waiter, &answered, link) {
		counter_done(waiter->pending);
		free(waiter);
	}
	counter_done(&qp->object.work);
}

bool qp_query_state(struct qp *qp, struct completion_counter *pending)
{
	if (!qp_device(qp)->slow_queries || !object_is_live(&qp->object))
		return false;

	struct waiter *waiter = calloc(1, sizeof(*waiter));
	if (!waiter) {
		qp->known_state = IBV_QPS_UNKNOWN;
		return false;
	}
	waiter->pending = counter_add(pending);
	list_append(&qp->query.later_waiters, &waiter->link);
	if (list_empty(&qp->query.waiters))
		start_query(qp);
	return true;
}

int qp_refuse_unknown_state(const struct qp *qp, struct error *error)
{
	return device_error(error, qp_device(qp), -ENOMEM, "query a QP");
}

int qp_refuse_moving(struct error *error)
{
	return error_set(error, RBK_E_QP_STATE, "qp_state",
			 "another call is changing the QP's state; wait for its result");
}

int qp_check_unconnected(struct qp *qp, struct error *error)
{
	enum ibv_qp_state state = qp_state(qp);

	if (qp->dev.type == IBV_QPT_UD)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "qp",
				 "QP %u is a UD QP, which has no connection; name the peer in each "
				 "send, by an address handle",
				 qp->dev.qpn);
	if (state == IBV_QPS_UNKNOWN)
		return qp_refuse_unknown_state(qp, error);
	if (state != IBV_QPS_INIT)
		return error_limit(
			error, RBK_E_QP_STATE, "qp_state", state, IBV_QPS_INIT,
			"QP %u is in state %s, and connecting takes a QP from INIT to RTR",
			qp->dev.qpn, qp_state_name(state));
	if (qp->connection || qp->borrower || qp->move)
		return error_limit(error, RBK_E_QP_STATE, "qp_state", state, IBV_QPS_INIT,
				   "QP %u is already being connected; wait for the result",
				   qp->dev.qpn);
	return 0;
}
