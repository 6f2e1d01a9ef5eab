/*
 * Reading and changing a QP's state. A device changes it by itself when the QP fails, so only the
 * device knows. Asking an adapter takes a firmware command, which is made on a worker.
 */
#pragma once

#include "daemon/queue/qp.h"

/*
 * As the device has it now or, with `slow_queries`, as of the last change or query. IBV_QPS_UNKNOWN
 * if the kernel lacks the memory to say.
 */
enum ibv_qp_state qp_state(struct qp *qp);
/* Starts a query, if qp_state() may be out of date. Returns whether `pending` waits for one. */
bool qp_query_state(struct qp *qp, struct completion_counter *pending);

int qp_refuse_unknown_state(const struct qp *qp, struct error *error);
int qp_refuse_moving(struct error *error);
/* Refuses a QP that is connected, connecting, not in INIT, or a UD one. */
int qp_check_unconnected(struct qp *qp, struct error *error);

/* These are for workers. qp_modify() leaves out the attributes that the QP's type lacks. */
int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask);
int qp_modify_error(const struct qp *qp, const struct ibv_qp_attr *attr, int result,
		    struct error *error);
int qp_fail(struct qp *qp);
