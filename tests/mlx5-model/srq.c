// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The driver's part of shared receive queues. */
#include "model.h"

static int destroy_srq(struct ib_srq *ib_srq, struct ib_udata *udata)
{
	struct model_srq *srq = to_model(srq, ib_srq);

	leave(&model->srqs, srq->srqn);
	release_queue(&srq->ring, srq->record_page);
	return 0;
}

static int start_srq(struct model_srq *srq, struct model_context *context, u64 record_address)
{
	int result;

	mutex_lock(&model->lock);
	result = get_record(context, record_address, &srq->record_page, &srq->record);
	if (!result)
		result = enter(&model->srqs, srq, &srq->srqn, XA_LIMIT(0x80, 0xffffff),
			       &model->next_srqn);
	mutex_unlock(&model->lock);
	return result;
}

/* The command has no sizes. Both sides work them out from the attributes. */
static void size_ring(struct model_srq *srq, const struct ib_srq_attr *attr)
{
	srq->count = roundup_pow_of_two(attr->max_wr + 1);
	srq->shift = max(5, order_base_2(16 * (attr->max_sge + 1)));
	srq->max_sge = attr->max_sge;
}

static int create_srq(struct ib_srq *ib_srq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct model_srq *srq = to_model(srq, ib_srq);
	struct mlx5_ib_create_srq_resp response = {};
	struct mlx5_ib_create_srq command = {};
	int result;

	if (!udata || init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	if (read_command(command, udata))
		return -EFAULT;
	trace_command("srq: wr %u sge %u flags %#x", init->attr.max_wr, init->attr.max_sge,
		      command.flags);
	if (init->attr.max_wr >= MAX_QUEUE || init->attr.max_sge > MAX_SRQ_SGE || command.flags ||
	    command.reserved0 || command.reserved1 || !IS_ALIGNED(command.buf_addr, 64))
		return -EINVAL;
	size_ring(srq, &init->attr);
	init->attr.max_wr = srq->count - 1;
	result = pin(&srq->ring, command.buf_addr, srq->count << srq->shift, 0);
	result = result ?: start_srq(srq, context_of(udata), command.db_addr);
	response.srqn = srq->srqn;
	result = result ?: answer(udata, response);
	if (result)
		destroy_srq(ib_srq, udata);
	return result;
}

/* mlx5_ib cannot resize an SRQ either. */
static int modify_srq(struct ib_srq *ib_srq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	struct model_srq *srq = to_model(srq, ib_srq);

	if (mask & IB_SRQ_MAX_WR || (mask & IB_SRQ_LIMIT && attr->srq_limit >= srq->count))
		return -EINVAL;
	mutex_lock(&model->lock);
	if (mask & IB_SRQ_LIMIT)
		srq->limit = attr->srq_limit;
	mutex_unlock(&model->lock);
	return 0;
}

static int query_srq(struct ib_srq *ib_srq, struct ib_srq_attr *attr)
{
	struct model_srq *srq = to_model(srq, ib_srq);

	*attr = (struct ib_srq_attr){
		.max_wr = srq->count - 1,
		.max_sge = srq->max_sge,
		.srq_limit = READ_ONCE(srq->limit),
	};
	return 0;
}

const struct ib_device_ops srq_ops = {
	.create_srq = create_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
	.destroy_srq = destroy_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, model_srq, ib),
};
