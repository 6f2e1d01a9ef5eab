/* The direct path on Soft-RoCE. The kernel makes the rings, and each can be mapped only once. */
#include "proto/driver/rxe.h"

#include "daemon/device/direct/commands.h"

static int open_context(struct dev_context *context)
{
	return direct_open(context, DRIVER_PART(0));
}

static int create_cq(struct dev_client *client, struct dev_cq *cq)
{
	struct rxe_create_cq_resp made = { 0 };
	int result = direct_create_cq(client, cq, DRIVER_PART(UVERBS_DRIVER_OUT(made)));

	cq->ring = (struct dev_ring){ made.mi.offset, made.mi.size };
	return result;
}

static int resize_cq(struct dev_client *client, struct dev_cq *cq)
{
	struct rxe_resize_cq_resp made = { 0 };
	int result = direct_resize_cq(client, cq, DRIVER_PART(UVERBS_DRIVER_OUT(made)));

	cq->ring = (struct dev_ring){ made.mi.offset, made.mi.size };
	return result;
}

/* A ring has 2^n slots and keeps one free. Linux 6.1 reports the depth asked, not this one. */
static uint32_t ring_depth(uint32_t reported)
{
	return (uint32_t)power_of_two_from(reported + 1ULL) - 1;
}

static int create_qp(struct dev_client *client, struct dev_qp *qp)
{
	struct rxe_create_qp_resp made = { 0 };
	int result = direct_create_qp(client, qp, DRIVER_PART(UVERBS_DRIVER_OUT(made)));

	qp->cap.max_send_wr = ring_depth(qp->cap.max_send_wr);
	qp->cap.max_recv_wr = ring_depth(qp->cap.max_recv_wr);
	qp->send_ring = (struct dev_ring){ made.sq_mi.offset, made.sq_mi.size };
	qp->recv_ring = (struct dev_ring){ made.rq_mi.offset, made.rq_mi.size };
	return result;
}

static int modify_qp(struct dev_client *client, struct dev_qp *qp, const struct ibv_qp_attr *attr,
		     int mask)
{
	int result = direct_modify_qp(client, qp, attr, mask);

	/*
	 * rxe sets RESET before it stops the QP's tasks, so one that is still refusing a request
	 * can put the QP back in ERR. The second reset finds them stopped.
	 */
	if (result == 0 && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET)
		direct_modify_qp(client, qp, attr, mask);
	return result;
}

static int create_srq(struct dev_client *client, struct dev_srq *srq)
{
	struct rxe_create_srq_resp made = { 0 };
	int result = direct_create_srq(client, srq, DRIVER_PART(UVERBS_DRIVER_OUT(made)));

	srq->depth = ring_depth(srq->depth);
	srq->number = made.srq_num;
	srq->ring = (struct dev_ring){ made.mi.offset, made.mi.size };
	return result;
}

static int arm_srq(struct dev_client *client, struct dev_srq *srq, uint32_t limit)
{
	/* rxe insists on this, though only a resize uses it. */
	struct rxe_modify_srq_cmd no_new_ring = { 0 };

	return direct_arm_srq(client, srq, limit, DRIVER_PART(UVERBS_DRIVER_IN(no_new_ring)));
}

static int create_ah(struct dev_client *client, struct dev_ah *ah)
{
	struct rxe_create_ah_resp made = { 0 };
	int result = direct_create_ah(client, ah, DRIVER_PART(UVERBS_DRIVER_OUT(made)));

	SET_INFO(ah, made);
	return result;
}

const struct backend rxe_backend = {
	DIRECT_BACKEND,
	.name = "rxe",
	.features = DIRECT_FEATURES | RBK_FEATURE_ATOMIC_WRITE,
	.driver = &rxe_driver,
	.driver_id = RDMA_DRIVER_RXE,
	.open = open_context,
	.close = direct_close,
	.create_cq = create_cq,
	.resize_cq = resize_cq,
	.destroy_cq = direct_destroy_cq,
	.create_qp = create_qp,
	.destroy_qp = direct_destroy_qp,
	.modify_qp = modify_qp,
	.create_srq = create_srq,
	.destroy_srq = direct_destroy_srq,
	.arm_srq = arm_srq,
	.create_ah = create_ah,
};
