/* For the tests of what goes through a context. */
#pragma once

#include "tests/support/support.h"

static inline struct ibv_context *context_of(struct rbk_session *session)
{
	struct ibv_context *context;

	assert_ok(rbk_device_context(session, NULL, &context));
	return context;
}

/* For an RC QP that takes the ibv_wr_ calls, in a new PD and with a new CQ. */
static inline struct ibv_qp_init_attr_ex extended_qp_attr(struct rbk_session *session,
							  uint32_t depth)
{
	struct ibv_cq *cq = make_cq(session, 64);

	return (struct ibv_qp_init_attr_ex){
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { depth, depth, 2, 1, 32 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = make_pd(session),
		.send_ops_flags =
			IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ,
	};
}

/* A QP that has failed completes each receive at once, and needs no peer for that. */
static inline struct ibv_qp *make_failed_qp(struct rbk_session *session, struct ibv_cq *cq)
{
	struct ibv_qp *qp = make_qp(session, .send_cq = cq, .send_depth = 1, .recv_depth = 15);

	assert_ok(rbk_qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE,
				NULL));
	return qp;
}

static inline void complete_one(struct ibv_qp *failed, uint64_t wr_id)
{
	assert_ok(rbk_post_recv_list(failed, &(struct ibv_recv_wr){ .wr_id = wr_id }, NULL));
}

/* Without arming the CQ. */
static inline struct ibv_wc poll_next(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	wait_until(assert_sys(ibv_poll_cq(cq, 1, &wc)) == 1);
	return wc;
}

/* `tid` is 0 until the thread has started. */
static inline bool thread_is_asleep(pid_t tid)
{
	return tid && strstr(read_file(format("/proc/self/task/%d/stat", tid), NULL), ") S ");
}
