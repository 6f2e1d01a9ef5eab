/* The driver for mlx5 adapters, and its posting, which makes no system call. */
#pragma once

#include "proto/driver/mlx5-layout.h"

#ifdef HAVE_MLX5
#include "proto/driver/mlx5-queues.h"
#include "proto/driver/mmio.h"

#define MLX5_SEND_DOORBELL 0x800
/* QP numbers, user indexes and counts of completions have 24 bits. */
#define MLX5_NUMBER_MASK 0xffffffU

/* A slot is free once a completion at or after it has been polled. Acquire: that has read it. */
static inline bool mlx5_has_room(const struct mlx5_queue *queue)
{
	return (uint16_t)(queue->posted - __atomic_load_n(&queue->retired, __ATOMIC_ACQUIRE)) <
	       queue->depth;
}

static inline bool mlx5_send_has_room(void *qp)
{
	return mlx5_has_room(&((struct mlx5_qp *)qp)->send);
}

static inline uint32_t mlx5_send_room(void *qp)
{
	const struct mlx5_queue *queue = &((struct mlx5_qp *)qp)->send;

	return queue->depth -
	       (uint16_t)(queue->posted - __atomic_load_n(&queue->retired, __ATOMIC_ACQUIRE));
}

static inline bool mlx5_recv_has_room(void *qp)
{
	return mlx5_has_room(&((struct mlx5_qp *)qp)->recv);
}

/* Acquire: the slot at the head has its link. */
static inline bool mlx5_srq_has_room(void *state)
{
	const struct mlx5_srq *srq = state;

	return srq->head != __atomic_load_n(&srq->tail, __ATOMIC_ACQUIRE);
}

static inline void mlx5_write_sge(void *at, const struct ibv_sge *sge, uint32_t length)
{
	*(struct mlx5_wqe_data_seg *)at =
		(struct mlx5_wqe_data_seg){ htobe32(length), htobe32(sge->lkey),
					    htobe64(sge->addr) };
}

/* These append to a WQE of `size` bytes, and give its new size. */

/*
 * An empty SGE is left out, as the adapter reads a length of 0 as 2 GiB. That of an atomic must be
 * exactly as long as the result.
 */
static ALWAYS_INLINE uint32_t mlx5_append_list(const struct mlx5_qp *qp, uint32_t size,
					       const struct ibv_send_wr *wr, bool is_atomic)
{
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (!sge->length)
			continue;
		mlx5_write_sge(mlx5_wqe_at(qp, size), sge, is_atomic ? ATOMIC_SIZE : sge->length);
		size += MLX5_SEGMENT;
	}
	return size;
}

static inline uint32_t mlx5_append_inline(const struct mlx5_qp *qp, uint32_t size,
					  const struct ibv_send_wr *wr, uint32_t length)
{
	const uint8_t *end = qp->send.ring + (size_t)(qp->send.mask + 1) * MLX5_BLOCK;

	if (!length)
		return size;
	*(__be32 *)(void *)mlx5_wqe_at(qp, size) = htobe32(length | MLX5_INLINE_SEG);
	size += sizeof(__be32);
	for (const struct ibv_sge *sge = wr->sg_list; length; length -= sge++->length) {
		const uint8_t *from = (const void *)(uintptr_t)sge->addr;
		uint8_t *to = mlx5_wqe_at(qp, size);
		size_t first = MIN(sge->length, (size_t)(end - to));

		if (first)
			memcpy(to, from, first);
		if (first < sge->length)
			memcpy(qp->send.ring, from + first, sge->length - first);
		size += sge->length;
	}
	return (uint32_t)round_up(size, MLX5_SEGMENT);
}

static ALWAYS_INLINE uint32_t mlx5_append_data(const struct mlx5_qp *qp, uint32_t size,
					       const struct ibv_send_wr *wr, uint32_t length)
{
	return wr->send_flags & IBV_SEND_INLINE ? mlx5_append_inline(qp, size, wr, length)
						: mlx5_append_list(qp, size, wr, false);
}

/* What can be in a WQE's first block, which never wraps. */
struct mlx5_wqe_head {
	struct mlx5_wqe_ctrl_seg control;
	struct mlx5_wqe_raddr_seg remote;
	struct mlx5_wqe_atomic_seg atomic;
};

static inline void mlx5_write_remote(struct mlx5_wqe_head *wqe, uint64_t address, uint32_t rkey)
{
	wqe->remote = (struct mlx5_wqe_raddr_seg){ htobe64(address), htobe32(rkey), 0 };
}

static inline void mlx5_write_atomic(struct mlx5_wqe_head *wqe, const struct ibv_send_wr *wr)
{
	bool swaps = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

	mlx5_write_remote(wqe, wr->wr.atomic.remote_addr, wr->wr.atomic.rkey);
	wqe->atomic.swap_add = htobe64(swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add);
	wqe->atomic.compare = htobe64(swaps ? wr->wr.atomic.compare_add : 0);
}

/* The address fills the rest of the first block. */
static inline uint32_t mlx5_write_datagram(const struct mlx5_qp *qp, struct mlx5_wqe_head *wqe,
					   const struct ibv_send_wr *wr, uint32_t length,
					   const void *address)
{
	struct mlx5_wqe_av *to = (void *)mlx5_wqe_at(qp, MLX5_SEGMENT);

	wqe->control.imm = wr->opcode == IBV_WR_SEND_WITH_IMM ? wr->imm_data : 0;
	memcpy(to, address, sizeof(*to));
	to->key.qkey.qkey = htobe32(wr->wr.ud.remote_qkey);
	to->dqp_dct = htobe32((wr->wr.ud.remote_qpn & MLX5_NUMBER_MASK) | MLX5_EXTENDED_UD_AV);
	return mlx5_append_data(qp, MLX5_BLOCK, wr, length);
}

/* Writes the immediate and all after the control segment. Gives the WQE's size. */
static ALWAYS_INLINE uint32_t mlx5_write_body(struct mlx5_qp *qp, struct mlx5_wqe_head *wqe,
					      const struct ibv_send_wr *wr, uint32_t length)
{
	uint32_t size = MLX5_SEGMENT;

	switch (wr->opcode) {
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		wqe->control.imm = wr->imm_data;
		/* fall through */
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_READ:
		mlx5_write_remote(wqe, wr->wr.rdma.remote_addr, wr->wr.rdma.rkey);
		size += MLX5_SEGMENT;
		break;
	case IBV_WR_SEND:
		break;
	case IBV_WR_SEND_WITH_IMM:
		wqe->control.imm = wr->imm_data;
		break;
	case IBV_WR_SEND_WITH_INV:
		wqe->control.imm = htobe32(wr->invalidate_rkey);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		mlx5_write_atomic(wqe, wr);
		return mlx5_append_list(qp, sizeof(*wqe), wr, true);
	default:
		wqe->control.imm = htobe32(wr->opcode == IBV_WR_BIND_MW ? wr->bind_mw.mw->rkey
									: wr->invalidate_rkey);
		/* The next request must see the key as this one leaves it. */
		qp->added_flags |= MLX5_AFTER_UMR;
		return mlx5_write_umr(qp, wr);
	}
	return mlx5_append_data(qp, size, wr, length);
}

/* The second half of a control segment with no immediate. All of it is 0 but the byte of flags. */
static inline const uint8_t *mlx5_flag_words(unsigned int flags)
{
#define FENCE(flags) ((flags) & MLX5_AFTER_UMR ? MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE : 0)
#define WORD(flags)                                                                                \
	{ [3] = ((flags) & IBV_SEND_FENCE ? MLX5_WQE_CTRL_FENCE : FENCE(flags)) |                  \
		((flags) & IBV_SEND_SIGNALED ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |                      \
		((flags) & IBV_SEND_SOLICITED ? MLX5_WQE_CTRL_SOLICITED : 0) }
#define FOUR(first) WORD(first), WORD((first) + 1), WORD((first) + 2), WORD((first) + 3)
	static const uint8_t words[2 * MLX5_AFTER_UMR][8] = { FOUR(0), FOUR(4), FOUR(8), FOUR(12) };
#undef FOUR
#undef WORD
#undef FENCE

	return words[flags];
}

/* Notes a request as one of a single block, and writes its control segment but for the size. */
static ALWAYS_INLINE struct mlx5_wqe_head *mlx5_begin_wqe(struct mlx5_qp *qp,
							  const struct ibv_send_wr *wr,
							  uint32_t length,
							  struct mlx5_request **request)
{
	static const uint8_t opcodes[] = {
		[IBV_WR_RDMA_WRITE] = MLX5_OPCODE_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = MLX5_OPCODE_RDMA_WRITE_IMM,
		[IBV_WR_SEND] = MLX5_OPCODE_SEND,
		[IBV_WR_SEND_WITH_IMM] = MLX5_OPCODE_SEND_IMM,
		[IBV_WR_RDMA_READ] = MLX5_OPCODE_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = MLX5_OPCODE_ATOMIC_CS,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = MLX5_OPCODE_ATOMIC_FA,
		[IBV_WR_LOCAL_INV] = MLX5_OPCODE_UMR,
		[IBV_WR_BIND_MW] = MLX5_OPCODE_UMR,
		[IBV_WR_SEND_WITH_INV] = MLX5_OPCODE_SEND_INVAL,
	};
	enum ibv_wr_opcode opcode = wr->opcode;
	unsigned int flags = (wr->send_flags & (MLX5_AFTER_UMR - 1)) | qp->added_flags;
	uint32_t block = qp->next_block;
	size_t slot = block & qp->send.mask;
	struct mlx5_wqe_head *wqe = (void *)(qp->send.ring + slot * MLX5_BLOCK);

	qp->added_flags &= ~MLX5_AFTER_UMR;
	*request = &qp->send.requests[slot];
	**request =
		(struct mlx5_request){ wr->wr_id, length, ++qp->send.posted, (uint8_t)opcode, 1 };
	wqe->control.opmod_idx_opcode = htobe32(block << 8 | opcodes[opcode]);
	memcpy((uint8_t *)wqe + offsetof(struct mlx5_wqe_ctrl_seg, signature),
	       mlx5_flag_words(flags), 8);
	qp->last_wqe = wqe;
	return wqe;
}

static ALWAYS_INLINE void mlx5_write_send(void *state, const struct ibv_send_wr *wr,
					  uint32_t length, const void *address)
{
	struct mlx5_qp *qp = state;
	struct mlx5_request *request;
	struct mlx5_wqe_head *wqe = mlx5_begin_wqe(qp, wr, length, &request);
	uint32_t size = address ? mlx5_write_datagram(qp, wqe, wr, length, address)
				: mlx5_write_body(qp, wqe, wr, length);

	wqe->control.qpn_ds = qp->number_word | htobe32(size / MLX5_SEGMENT);
	request->blocks = (uint8_t)((size + MLX5_BLOCK - 1) / MLX5_BLOCK);
	qp->next_block += request->blocks;
}

/* Ends a WQE that has `size` bytes with its one SGE, or with the bytes of that. */
static ALWAYS_INLINE void mlx5_end_plain(const struct mlx5_qp *qp, struct mlx5_wqe_head *wqe,
					 uint32_t size, const struct ibv_sge *sge, uint32_t length,
					 bool is_inline)
{
	uint8_t *at = (uint8_t *)wqe + size;

	if (is_inline) {
		*(__be32 *)(void *)at = htobe32(length | MLX5_INLINE_SEG);
		copy_short(at + sizeof(__be32), (const void *)(uintptr_t)sge->addr, length);
		size += (uint32_t)sizeof(__be32) + length + MLX5_SEGMENT - 1;
	} else {
		mlx5_write_sge(at, sge, length);
		size += MLX5_SEGMENT;
	}
	wqe->control.qpn_ds = qp->number_word | htobe32(size / MLX5_SEGMENT);
}

/* A plain request takes one block, so nothing in it wraps. */
static ALWAYS_INLINE void mlx5_write_plain(void *state, const struct ibv_send_wr *wr,
					   uint32_t length, bool is_inline)
{
	_Static_assert(2 * MLX5_SEGMENT + sizeof(__be32) + PLAIN_INLINE_MAX <= MLX5_BLOCK,
		       "it must fit");
	struct mlx5_qp *qp = state;
	const struct ibv_sge *sge = wr->sg_list;
	bool is_send = wr->opcode == IBV_WR_SEND;
	struct mlx5_request *request;
	struct mlx5_wqe_head *wqe = mlx5_begin_wqe(qp, wr, length, &request);

	qp->next_block++;
	if (is_send) {
		mlx5_end_plain(qp, wqe, MLX5_SEGMENT, sge, length, is_inline);
	} else {
		mlx5_write_remote(wqe, wr->wr.rdma.remote_addr, wr->wr.rdma.rkey);
		mlx5_end_plain(qp, wqe, 2 * MLX5_SEGMENT, sge, length, is_inline);
	}
}

/* One doorbell, the first 8 bytes of the last WQE, stands for the whole chain. */
static inline void mlx5_commit_sends(void *state)
{
	struct mlx5_qp *qp = state;
	uint64_t doorbell;

	__atomic_store_n(&qp->send.committed, qp->send.posted, __ATOMIC_RELEASE);
	/* Its number may be another QP's by now. */
	if (mlx5_is_gone(qp))
		return;
	memcpy(&doorbell, qp->last_wqe, sizeof(doorbell));
	barrier_to_device();
	__atomic_store_n(&qp->record->words[MLX5_SND_DBR], htobe32(qp->next_block),
			 __ATOMIC_RELAXED);
	mmio_write64(qp->doorbells + MLX5_SEND_DOORBELL, doorbell);
}

/* Fills a receive's slot from `at`. */
static inline void mlx5_write_scatter(uint8_t *at, const uint8_t *end, const struct ibv_recv_wr *wr,
				      uint32_t length)
{
	static const struct ibv_sge end_of_list = { .lkey = MLX5_INVALID_LKEY };

	for (const struct ibv_sge *sge = wr->sg_list; length; length -= sge++->length) {
		if (!sge->length)
			continue;
		mlx5_write_sge(at, sge, sge->length);
		at += MLX5_SEGMENT;
	}
	if (at < end)
		mlx5_write_sge(at, &end_of_list, 0);
}

static ALWAYS_INLINE void mlx5_write_recv(void *state, const struct ibv_recv_wr *wr,
					  uint32_t length)
{
	struct mlx5_qp *qp = state;
	size_t slot = qp->recv.posted++ & qp->recv.mask;
	uint8_t *at = qp->recv.ring + (slot << qp->recv_shift);

	mlx5_write_scatter(at, at + ((size_t)1 << qp->recv_shift), wr, length);
	qp->recv.requests[slot].wr_id = wr->wr_id;
}

/* The adapter reads the record when a message comes, so there is no doorbell. */
static inline void mlx5_commit_recvs(void *state)
{
	struct mlx5_qp *qp = state;

	__atomic_store_n(&qp->recv.committed, qp->recv.posted, __ATOMIC_RELEASE);
	barrier_to_device();
	__atomic_store_n(&qp->record->words[MLX5_RCV_DBR], htobe32(qp->recv.posted),
			 __ATOMIC_RELAXED);
}

static inline void mlx5_write_srq_recv(void *state, const struct ibv_recv_wr *wr, uint32_t length)
{
	struct mlx5_srq *srq = state;
	struct mlx5_wqe_srq_next_seg *link = mlx5_srq_slot(srq->ring, srq->shift, srq->head);

	mlx5_write_scatter((uint8_t *)(link + 1), (uint8_t *)link + ((size_t)1 << srq->shift), wr,
			   length);
	srq->wr_ids[srq->head] = wr->wr_id;
	srq->head = (uint16_t)(be16toh(link->next_wqe_index) & srq->mask);
	srq->posted++;
}

static inline void mlx5_commit_srq_recvs(void *state)
{
	struct mlx5_srq *srq = state;

	barrier_to_device();
	__atomic_store_n(&srq->record->words[MLX5_RCV_DBR], htobe32(srq->posted), __ATOMIC_RELAXED);
}

static const struct driver mlx5_driver = {
	.cq_size = sizeof(struct mlx5_cq),
	.qp_size = sizeof(struct mlx5_qp),
	.srq_size = sizeof(struct mlx5_srq),
	.map_doorbells = mlx5_map_doorbells,
	.attach_cq = mlx5_attach_cq,
	.detach_cq = mlx5_detach_cq,
	.attach_qp = mlx5_attach_qp,
	.detach_qp = mlx5_detach_qp,
	.attach_srq = mlx5_attach_srq,
	.detach_srq = mlx5_detach_srq,
	.send_has_room = mlx5_send_has_room,
	.send_room = mlx5_send_room,
	.write_send = mlx5_write_send,
	.write_plain = mlx5_write_plain,
	.commit_sends = mlx5_commit_sends,
	.recv_has_room = mlx5_recv_has_room,
	.write_recv = mlx5_write_recv,
	.commit_recvs = mlx5_commit_recvs,
	.srq_has_room = mlx5_srq_has_room,
	.write_srq_recv = mlx5_write_srq_recv,
	.commit_srq_recvs = mlx5_commit_srq_recvs,
	.find_failed_send = mlx5_find_failed_send,
	.reset_qp = mlx5_reset_qp,
	.poll = mlx5_poll,
	.arm = mlx5_arm,
	.count_event = mlx5_count_event,
};
#endif
