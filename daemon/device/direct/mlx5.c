/*
 * The direct path on mlx5. Each queue lives in a memfd that the kernel pins, and all of a context's
 * queues are rung on one non-cached page of the adapter, its UAR. The adapter is set up as libmlx5
 * does it without BlueFlame, scatter-to-CQE and DEVX, whose holders can send firmware commands.
 */
#include "proto/driver/mlx5.h"

#ifdef HAVE_MLX5
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <sys/mman.h>

#include "daemon/base/shared-memory.h"
#include "daemon/device/direct/commands.h"
#include "daemon/device/direct/mlx5-address.h"

#define USER_INDEX_COUNT 0xffffff

/*
 * The `state` of a queue that this daemon made. The kernel knows a record by its address in this
 * process, and would give it to the next queue mapped there. So it stays mapped while its queue
 * exists.
 */
struct queue_memory {
	struct mlx5_record *record;
	uint8_t *rings; /* mapped only until the kernel has pinned them */
	size_t rings_size;
	struct queue_memory *next; /* in the context's `state`, if the queue would not go */
};

static struct mlx5_context_info info_of(const struct dev_context *context)
{
	struct mlx5_context_info info;

	memcpy(&info, context->info.bytes, sizeof(info));
	return info;
}

static void unmap_rings(struct queue_memory *memory)
{
	if (memory->rings)
		munmap(memory->rings, memory->rings_size);
	memory->rings = NULL;
}

static void memory_free(struct queue_memory *memory)
{
	if (!memory)
		return;
	unmap_rings(memory);
	munmap(memory->record, base_page_size());
	free(memory);
}

/* The record has a page to itself, so that no two clients share one. NULL with errno on failure. */
static struct queue_memory *memory_new(uint64_t rings_size, int *fd)
{
	struct queue_memory *memory = calloc(1, sizeof(*memory));

	if (!memory)
		return NULL;
	memory->rings_size = round_up(rings_size, base_page_size());
	memory->rings = share_memory(memory->rings_size + base_page_size(), fd);
	if (!memory->rings) {
		close_fd(fd);
		free(memory);
		return NULL;
	}
	memory->record = (void *)(memory->rings + memory->rings_size);
	return memory;
}

static int finish_creating(int result, struct queue_memory *memory, void **state, int *fd)
{
	if (result < 0) {
		memory_free(memory);
		close_fd(fd);
		return result;
	}
	unmap_rings(memory);
	*state = memory;
	return 0;
}

static int finish_destroying(int result, struct dev_context *context, struct queue_memory *memory,
			     int *fd)
{
	close_fd(fd);
	if (result == 0 || !memory) {
		memory_free(memory);
		return result;
	}
	memory->next = __atomic_exchange_n(&context->state, memory, __ATOMIC_ACQ_REL);
	return result;
}

static void close_context(struct dev_context *context)
{
	direct_close(context);
	while (context->state) {
		struct queue_memory *memory = context->state;

		context->state = memory->next;
		memory_free(memory);
	}
}

static int allocate_uar(const struct dev_context *context, struct mlx5_context_info *info)
{
	const struct uverbs_attribute attributes[] = {
		UVERBS_NEW_HANDLE(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE),
		UVERBS_CONSTANT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC),
		UVERBS_RESULT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, info->uar_offset),
		UVERBS_RESULT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, info->uar_size),
		UVERBS_RESULT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, info->uar_index),
	};
	int result = uverbs_call_method(context->fd, RDMA_DRIVER_MLX5, MLX5_IB_OBJECT_UAR,
					MLX5_IB_METHOD_UAR_OBJ_ALLOC, attributes,
					ARRAY_SIZE(attributes));

	/* The command that makes a CQ has 16 bits for the index. */
	return result == 0 && info->uar_index > UINT16_MAX ? -EOPNOTSUPP : result;
}

static int open_context(struct dev_context *context)
{
	/* The kernel checks the counts of registers, and then has no use for them. */
	struct mlx5_ib_alloc_ucontext_req_v2 wish = {
		.total_num_bfregs = 16,
		.num_low_latency_bfregs = 4,
		.max_cqe_version = 1,
		.lib_caps = MLX5_LIB_CAP_4K_UAR | MLX5_LIB_CAP_DYN_UAR,
	};
	struct mlx5_ib_alloc_ucontext_resp got = { 0 };
	int result =
		direct_open(context, DRIVER_PART(UVERBS_DRIVER_IN(wish), UVERBS_DRIVER_OUT(got)));

	if (result < 0)
		return result;

	struct mlx5_context_info info = {
		.max_send_blocks = MIN(got.max_send_wqebb, MLX5_SLOTS_MAX),
		.max_send_wqe = got.max_sq_desc_sz,
	};
	/* An older kernel gives static UARs, and an older adapter no user index in completions. */
	result =
		got.tot_bfregs || got.cqe_version != 1 ? -EOPNOTSUPP : allocate_uar(context, &info);
	if (result < 0)
		direct_close(context);
	SET_INFO(context, info);
	return result;
}

static int create_cq(struct dev_client *client, struct dev_cq *cq)
{
	uint64_t slots = power_of_two_from(cq->entries + 1ULL);
	struct queue_memory *memory = memory_new(slots * sizeof(struct mlx5_cqe64), &cq->ring_fd);

	if (!memory)
		return -errno;

	struct mlx5_cqe64 *entries = (void *)memory->rings;
	struct mlx5_ib_create_cq_resp made = { 0 };
	struct mlx5_ib_create_cq ring = {
		.buf_addr = (uintptr_t)entries,
		.db_addr = (uintptr_t)memory->record,
		.cqe_size = sizeof(*entries),
		.flags = MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX,
		.uar_page_index = (uint16_t)info_of(client->context).uar_index,
	};
	for (uint64_t i = 0; i < slots; i++)
		entries[i].op_own = MLX5_CQE_INVALID << 4;
	cq->entries = (uint32_t)slots - 1;

	int result = direct_create_cq(client, cq,
				      DRIVER_PART(UVERBS_DRIVER_IN(ring), UVERBS_DRIVER_OUT(made)));
	struct mlx5_cq_info info = { made.cqn, (uint32_t)memory->rings_size };
	SET_INFO(cq, info);
	return finish_creating(result, memory, &cq->state, &cq->ring_fd);
}

static int destroy_cq(struct dev_client *client, struct dev_cq *cq)
{
	return finish_destroying(direct_destroy_cq(client, cq), client->context, cq->state,
				 &cq->ring_fd);
}

/* The kernel does not work out the send side's limits. */
static uint32_t max_send_depth(const struct dev_context *context, enum ibv_qp_type type,
			       const struct ibv_qp_cap *cap)
{
	struct mlx5_context_info info = info_of(context);
	uint64_t largest =
		mlx5_largest_wqe(type == IBV_QPT_UD, cap->max_send_sge, cap->max_inline_data);

	return largest > info.max_send_wqe
		       ? 0
		       : info.max_send_blocks / (uint32_t)(largest / MLX5_BLOCK);
}

static struct mlx5_qp_info lay_out(const struct dev_qp *qp)
{
	const struct ibv_qp_cap *cap = &qp->cap;
	uint64_t send_size =
		mlx5_largest_wqe(qp->type == IBV_QPT_UD, cap->max_send_sge, cap->max_inline_data) *
		MAX(cap->max_send_wr, 1);
	uint64_t slot_size = power_of_two_from(MAX(cap->max_recv_sge, 1)) * MLX5_SEGMENT;
	struct mlx5_qp_info info = {
		.send_blocks = (uint32_t)power_of_two_from(send_size / MLX5_BLOCK),
		.user_index = (uint32_t)(qp->id % USER_INDEX_COUNT),
		.signal_all = qp->signal_all,
	};

	if (qp->srq)
		return info;
	/* The send ring, which follows, starts on a block. */
	info.recv_slots =
		(uint32_t)MAX(power_of_two_from(cap->max_recv_wr), MLX5_BLOCK / slot_size);
	info.recv_shift = (uint32_t)__builtin_ctzll(slot_size);
	return info;
}

static int create_qp(struct dev_client *client, struct dev_qp *qp)
{
	/* The kernel wants no ring for a queue of depth 0, and without an SRQ the driver has one.
	 */
	if (!qp->srq)
		qp->cap.max_recv_wr = MAX(qp->cap.max_recv_wr, 1);

	struct mlx5_qp_info info = lay_out(qp);
	struct queue_memory *memory = memory_new(((uint64_t)info.recv_slots << info.recv_shift) +
							 (uint64_t)info.send_blocks * MLX5_BLOCK,
						 &qp->ring_fd);

	if (!memory)
		return -errno;

	struct ibv_qp_cap asked = qp->cap;
	struct mlx5_ib_create_qp_resp made = { 0 };
	struct mlx5_ib_create_qp rings = {
		.buf_addr = (uintptr_t)memory->rings,
		.db_addr = (uintptr_t)memory->record,
		.sq_wqe_count = info.send_blocks,
		.rq_wqe_count = info.recv_slots,
		.rq_wqe_shift = info.recv_shift,
		.flags = MLX5_QP_FLAG_UAR_PAGE_INDEX,
		.uidx = info.user_index,
		.bfreg_index = info_of(client->context).uar_index,
	};
	int result = direct_create_qp(
		client, qp, DRIVER_PART(UVERBS_DRIVER_IN(rings), UVERBS_DRIVER_OUT(made)));

	qp->cap = asked;
	info.record_offset = (uint32_t)memory->rings_size;
	SET_INFO(qp, info);
	return finish_creating(result, memory, &qp->state, &qp->ring_fd);
}

/* A queue that an earlier daemon made has no memory here. */
static void mark_gone(struct queue_memory *memory)
{
	if (memory)
		__atomic_store_n(&memory->record->gone, 1, __ATOMIC_RELEASE);
}

static int destroy_qp(struct dev_client *client, struct dev_qp *qp)
{
	int result = direct_destroy_qp(client, qp);

	if (qp->taken_away && qp->state && result == 0) {
		mark_gone(qp->state);
		mark_gone(qp->send_cq->state);
		mark_gone(qp->recv_cq->state);
	}
	return finish_destroying(result, client->context, qp->state, &qp->ring_fd);
}

/* The kernel is not told the ring's layout, and works out the same from the depth and the SGEs. */
static int create_srq(struct dev_client *client, struct dev_srq *srq)
{
	uint64_t slots = power_of_two_from(MAX(srq->depth, 1) + 1ULL);
	uint64_t segments = power_of_two_from(MAX(srq->sge, 1) + 1ULL);

	if (slots > MLX5_SLOTS_MAX)
		return -EINVAL;

	struct queue_memory *memory = memory_new(slots * segments * MLX5_SEGMENT, &srq->ring_fd);
	if (!memory)
		return -errno;

	struct mlx5_srq_info info = { (uint32_t)__builtin_ctzll(segments * MLX5_SEGMENT),
				      (uint32_t)memory->rings_size };
	struct mlx5_ib_create_srq_resp made = { 0 };
	struct mlx5_ib_create_srq ring = { .buf_addr = (uintptr_t)memory->rings,
					   .db_addr = (uintptr_t)memory->record };
	srq->depth = (uint32_t)slots - 1;
	srq->sge = (uint32_t)segments - 1;
	mlx5_link_slots(memory->rings, info.shift, srq->depth);

	int result = direct_create_srq(
		client, srq, DRIVER_PART(UVERBS_DRIVER_IN(ring), UVERBS_DRIVER_OUT(made)));
	srq->number = made.srqn;
	SET_INFO(srq, info);
	return finish_creating(result, memory, &srq->state, &srq->ring_fd);
}

static int destroy_srq(struct dev_client *client, struct dev_srq *srq)
{
	return finish_destroying(direct_destroy_srq(client, srq), client->context, srq->state,
				 &srq->ring_fd);
}

static int arm_srq(struct dev_client *client, struct dev_srq *srq, uint32_t limit)
{
	return direct_arm_srq(client, srq, limit, DRIVER_PART(0));
}

const struct backend mlx5_backend = {
	DIRECT_BACKEND,
	.name = "mlx5",
	.features = DIRECT_FEATURES,
	.driver = &mlx5_driver,
	.driver_id = RDMA_DRIVER_MLX5,
	.is_optional = true,
#ifndef __x86_64__
	.not_auto = "its direct path has been tested only on x86-64, and a self-test cannot show "
		    "that memory is ordered rightly here",
#endif
	.flush_ms = 20,
	.mappings_per_cq = 1,
	.mappings_per_qp = 1,
	.mappings_per_srq = 1,
	.open = open_context,
	.close = close_context,
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.max_send_depth = max_send_depth,
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.modify_qp = direct_modify_qp,
	.create_srq = create_srq,
	.destroy_srq = destroy_srq,
	.arm_srq = arm_srq,
	.create_ah = mlx5_create_address,
};
#endif
