// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The driver's part of completion queues. */
#include "model.h"

#if LINUX_VERSION_CODE >= KERNEL_VERSION(7, 1, 0)
typedef unsigned int resize_count_t;
#else
typedef int resize_count_t;
#define resize_user_cq resize_cq
#endif

static int destroy_cq(struct ib_cq *ib_cq, struct ib_udata *udata)
{
	struct model_cq *cq = to_model(cq, ib_cq);

	engine_note_doorbells(cq->uar);
	leave(&model->cqs, cq->cqn);
	release_queue(&cq->ring, cq->record_page);
	kvfree(cq->wcs);
	return 0;
}

/* Of the forms that mlx5_ib takes, those without compression, padding or a static UAR. */
static bool is_valid(const struct mlx5_ib_create_cq *command)
{
	return (command->cqe_size == 64 || command->cqe_size == 128) && !command->cqe_comp_en &&
	       command->flags == MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX && !command->reserved0 &&
	       !command->reserved1 && IS_ALIGNED(command->buf_addr, 64);
}

static int start_cq(struct model_cq *cq, struct model_context *context, u64 record_address)
{
	int result;

	mutex_lock(&model->lock);
	result = get_record(context, record_address, &cq->record_page, &cq->record);
	if (!result) {
		cq->record[1] = ARM_TAKEN;
		result = enter(&model->cqs, cq, &cq->cqn, XA_LIMIT(0x400, 0xffffff),
			       &model->next_cqn);
	}
	mutex_unlock(&model->lock);
	return result;
}

static int create_user_cq(struct model_cq *cq, struct ib_udata *udata)
{
	struct mlx5_ib_create_cq command = {};
	int result;

	if (read_command(command, udata))
		return -EFAULT;
	trace_command("cq: entries %u size %u flags %#x uar %u", cq->entries, command.cqe_size,
		      command.flags, command.uar_page_index);
	if (!is_valid(&command))
		return -EINVAL;
	cq->cqe_size = command.cqe_size;
	cq->uar = command.uar_page_index;
	cq->is_raw = context_of(udata)->is_raw;
	result = pin(&cq->ring, command.buf_addr, (size_t)cq->entries * cq->cqe_size,
		     IB_ACCESS_LOCAL_WRITE);
	result = result ?: start_cq(cq, context_of(udata), command.db_addr);
	result = result ?: ib_copy_to_udata(udata, &cq->cqn, sizeof(cq->cqn));
	if (result)
		destroy_cq(&cq->ib, udata);
	return result;
}

static int create_cq(struct ib_cq *ib_cq, const struct ib_cq_init_attr *attr,
		     struct ib_udata *udata)
{
	struct model_cq *cq = to_model(cq, ib_cq);

	if (attr->cqe >= MAX_CQ)
		return -EINVAL;
	cq->entries = roundup_pow_of_two(attr->cqe + 1);
	ib_cq->cqe = cq->entries - 1;
	return udata ? create_user_cq(cq, udata) : mad_create_cq(cq);
}

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)
static int create_cq_by_bundle(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
			       struct uverbs_attr_bundle *attrs)
{
	return create_cq(cq, attr, attrs ? &attrs->driver_udata : NULL);
}
#else
#define create_cq_by_bundle create_cq
#endif

static int resize_cq(struct ib_cq *ib_cq, resize_count_t count, struct ib_udata *udata)
{
	struct model_cq *cq = to_model(cq, ib_cq);
	struct mlx5_ib_resize_cq command = {};
	struct pinned ring;
	u32 entries;
	int result;

	if (!udata || count < 1 || count >= MAX_CQ)
		return -EINVAL;
	entries = roundup_pow_of_two(count + 1);
	if (entries == cq->entries)
		return 0;
	if (read_command(command, udata))
		return -EFAULT;
	if (command.cqe_size != cq->cqe_size || command.reserved0 || command.reserved1)
		return -EINVAL;
	result =
		pin(&ring, command.buf_addr, (size_t)entries * cq->cqe_size, IB_ACCESS_LOCAL_WRITE);
	if (result)
		return result;
	mutex_lock(&model->lock);
	result = switch_ring(cq, &ring, entries);
	ib_cq->cqe = cq->entries - 1;
	mutex_unlock(&model->lock);
	unpin(&ring);
	return result;
}

const struct ib_device_ops cq_ops = {
	.resize_user_cq = resize_cq,
	.create_cq = create_cq_by_bundle,
	.destroy_cq = destroy_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, model_cq, ib),
};
