// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The driver's part of queue pairs. */
#include "model.h"

#define KNOWN_FLAGS                                                                                \
	(MLX5_QP_FLAG_UAR_PAGE_INDEX | MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE)

static int destroy_qp(struct ib_qp *ib_qp, struct ib_udata *udata)
{
	struct model_qp *qp = to_model(qp, ib_qp);

	/* An adapter sends a datagram at once, so mckey destroys its QP without waiting. */
	if (ib_qp->qp_type == IB_QPT_UD)
		engine_pass();
	engine_note_doorbells(qp->uar);
	leave(&model->qps, ib_qp->qp_num);
	release_queue(&qp->ring, qp->record_page);
	return 0;
}

static bool is_ring_size(u32 count)
{
	return count <= MAX_QUEUE && !(count & (count - 1));
}

/* To mlx5_ib, max_recv_wr says only whether there is a receive ring. */
static bool has_valid_rings(const struct mlx5_ib_create_qp *command,
			    const struct ib_qp_init_attr *init)
{
	const struct ib_qp_cap *cap = &init->cap;

	if (!is_ring_size(command->sq_wqe_count) || !IS_ALIGNED(command->buf_addr, 64))
		return false;
	if (init->srq || !cap->max_recv_wr)
		return !command->rq_wqe_count && !command->rq_wqe_shift;
	return cap->max_recv_wr <= MAX_QUEUE && is_ring_size(command->rq_wqe_count) &&
	       command->rq_wqe_shift >= 4 && command->rq_wqe_shift <= 9;
}

static bool has_valid_form(const struct mlx5_ib_create_qp *command, struct ib_udata *udata)
{
	size_t known = offsetof(struct mlx5_ib_create_qp, reserved);

	if (udata->inlen < offsetof(struct mlx5_ib_create_qp, ece_options) ||
	    (udata->inlen > known && !ib_is_udata_cleared(udata, known, udata->inlen - known)))
		return false;
	if (!(command->flags & MLX5_QP_FLAG_UAR_PAGE_INDEX) || command->flags & ~KNOWN_FLAGS)
		return false;
	return context_of(udata)->cqe_version ? command->uidx < NO_USER_INDEX
					      : command->uidx == NO_USER_INDEX;
}

static void set_up_qp(struct model_qp *qp, const struct mlx5_ib_create_qp *command,
		      const struct model_context *context)
{
	qp->send_count = command->sq_wqe_count;
	qp->recv_count = command->rq_wqe_count;
	qp->recv_shift = command->rq_wqe_shift;
	qp->uar = command->bfreg_index;
	if (context->cqe_version)
		qp->user_index = command->uidx;
	else if (qp->ib.srq)
		qp->user_index = to_model(srq, qp->ib.srq)->srqn;
	INIT_LIST_HEAD(&qp->groups);
	qp->is_raw = context->is_raw;
	/* mlx5_ib knows nothing of the send side's limits, and reports them as 0. */
	qp->attr.cap.max_recv_wr = qp->recv_count;
	qp->attr.cap.max_recv_sge = (1 << qp->recv_shift) / 16;
	qp->scatter_responder = command->flags & MLX5_QP_FLAG_SCATTER_CQE;
	qp->scatter_requester = qp->scatter_responder &&
				(qp->signal_all || command->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE);
}

static int start_qp(struct model_qp *qp, struct model_context *context, u64 record_address)
{
	int result;

	mutex_lock(&model->lock);
	result = get_record(context, record_address, &qp->record_page, &qp->record);
	if (!result)
		result = enter(&model->qps, qp, &qp->ib.qp_num, XA_LIMIT(0x100, 0xffffff),
			       &model->next_qpn);
	mutex_unlock(&model->lock);
	return result;
}

static int create_user_qp(struct model_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct mlx5_ib_create_qp_resp response = {};
	struct mlx5_ib_create_qp command = {};
	size_t size;
	int result;

	if (read_command(command, udata))
		return -EFAULT;
	trace_command("qp: sq %u rq %u shift %u flags %#x uidx %#x uar %u", command.sq_wqe_count,
		      command.rq_wqe_count, command.rq_wqe_shift, command.flags, command.uidx,
		      command.bfreg_index);
	if (!has_valid_form(&command, udata) || !has_valid_rings(&command, init))
		return -EINVAL;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	set_up_qp(qp, &command, context_of(udata));
	size = (qp->recv_count << qp->recv_shift) + MLX5_SEND_WQE_BB * qp->send_count;
	result = size ? pin(&qp->ring, command.buf_addr, size, 0) : 0;
	result = result ?: start_qp(qp, context_of(udata), command.db_addr);
	result = result ?: answer(udata, response);
	if (result)
		destroy_qp(&qp->ib, udata);
	return result;
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	if (!udata && init->qp_type == IB_QPT_GSI) {
		mad_set_qp(qp);
		return 0;
	}
	if (!udata || init->create_flags ||
	    (init->qp_type != IB_QPT_RC && init->qp_type != IB_QPT_UC &&
	     init->qp_type != IB_QPT_UD))
		return -EOPNOTSUPP;
	return create_user_qp(to_model(qp, qp), init, udata);
}

static bool may_modify(struct model_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	enum ib_qp_state to = mask & IB_QP_STATE ? attr->qp_state : qp->attr.qp_state;

	if ((mask & IB_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > MAX_READS) ||
	    (mask & IB_QP_MAX_DEST_RD_ATOMIC && attr->max_dest_rd_atomic > MAX_READS) ||
	    (mask & IB_QP_PKEY_INDEX && attr->pkey_index))
		return false;
	/* mlx5_ib has no way into SQD either. */
	return to != IB_QPS_SQD && ib_modify_qp_is_ok(qp->attr.qp_state, to, qp->ib.qp_type, mask);
}

static void take_attributes(struct ib_qp_attr *to, const struct ib_qp_attr *from, int mask)
{
#define TAKE(bit, field) (to->field = mask & IB_QP_##bit ? from->field : to->field)
	TAKE(STATE, qp_state);
	TAKE(ACCESS_FLAGS, qp_access_flags);
	TAKE(PORT, port_num);
	TAKE(QKEY, qkey);
	TAKE(AV, ah_attr);
	TAKE(PATH_MTU, path_mtu);
	TAKE(DEST_QPN, dest_qp_num);
	TAKE(RQ_PSN, rq_psn);
	TAKE(SQ_PSN, sq_psn);
	TAKE(TIMEOUT, timeout);
	TAKE(RETRY_CNT, retry_cnt);
	TAKE(RNR_RETRY, rnr_retry);
	TAKE(MIN_RNR_TIMER, min_rnr_timer);
	TAKE(MAX_QP_RD_ATOMIC, max_rd_atomic);
	TAKE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
#undef TAKE
}

static int modify_qp(struct ib_qp *ib_qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct model_qp *qp = to_model(qp, ib_qp);
	bool allowed;

	mutex_lock(&model->lock);
	allowed = may_modify(qp, attr, mask);
	if (allowed)
		take_attributes(&qp->attr, attr, mask);
	/* The doorbell record is user space's to clear. */
	if (qp->attr.qp_state == IB_QPS_RESET) {
		qp->send_next = qp->send_limit = qp->recv_next = qp->waiting_since = 0;
		qp->has_left_srq = false;
	}
	mutex_unlock(&model->lock);
	return allowed ? 0 : -EINVAL;
}

static int query_qp(struct ib_qp *ib_qp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct model_qp *qp = to_model(qp, ib_qp);

	mutex_lock(&model->lock);
	*attr = qp->attr;
	mutex_unlock(&model->lock);
	attr->cur_qp_state = attr->qp_state;
	init->cap = attr->cap;
	init->sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR;
	return 0;
}

const struct ib_device_ops qp_ops = {
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	INIT_RDMA_OBJ_SIZE(ib_qp, model_qp, ib),
};
