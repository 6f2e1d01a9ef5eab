/*
 * What the daemon tells a client of its mlx5 objects, and how a queue's memfd is laid out. This is
 * part of the protocol. The formats that the adapter reads are those of <infiniband/mlx5dv.h>.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stdint.h>

/* A doorbell must be one store of 64 bits, and needs the processor's barriers for devices. */
#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#define HAVE_MLX5 1
#endif

#define MLX5_SEGMENT 16U
#define MLX5_BLOCK 64U
/* The adapter counts a queue's slots in 16 bits. */
#define MLX5_SLOTS_MAX 32768U

/* Device.driver */
struct mlx5_context_info {
	uint64_t uar_offset; /* in the context's fd */
	uint32_t uar_size;
	/* The rest is for the daemon, which cannot ask the kernel for it again. */
	uint32_t uar_index;
	uint32_t max_send_blocks;
	uint32_t max_send_wqe;
};

/* Cq.driver. The memfd starts with Cq.entries + 1 completions of 64 bytes. */
struct mlx5_cq_info {
	uint32_t number;
	uint32_t record_offset;
};

/* Qp.driver. The memfd starts with the receive slots, none with an SRQ, and the send blocks follow
 * them. */
struct mlx5_qp_info {
	uint32_t recv_slots;
	uint32_t recv_shift;
	uint32_t send_blocks;
	uint32_t record_offset;
	uint32_t user_index; /* comes back in each of its completions */
	uint32_t signal_all;
};

/* Srq.driver. The memfd starts with Srq.depth + 1 slots, each of which is linked to the next. */
struct mlx5_srq_info {
	uint32_t shift;
	uint32_t record_offset;
};

/* Ah.driver is a struct mlx5_wqe_av, without the destination's QP and Q_Key. */

/* It has the memfd's last page to itself. */
struct mlx5_record {
	__be32 words[2]; /* the doorbell record */
	/*
	 * An adapter flushes nothing once a QP is destroyed or the device is removed. So if the
	 * client did not ask for that, the daemon sets this, in the QP and in its CQs, and the
	 * client flushes what is left.
	 */
	_Alignas(64) uint32_t gone;
};

/*
 * The largest request that a QP takes, in bytes. An atomic has three segments before its list, a
 * write two before its inline data, and a bind is three blocks. A datagram has a block before
 * either.
 */
static inline uint64_t mlx5_largest_wqe(bool is_datagram, uint64_t sge_count,
					uint64_t inline_length)
{
	uint64_t list = (is_datagram ? MLX5_BLOCK : 3 * MLX5_SEGMENT) + sge_count * MLX5_SEGMENT;
	uint64_t data =
		(is_datagram ? MLX5_BLOCK : 2 * MLX5_SEGMENT) + sizeof(uint32_t) + inline_length;
	uint64_t blocks = ((list > data ? list : data) + MLX5_BLOCK - 1) / MLX5_BLOCK;

	return (blocks < 3 && !is_datagram ? 3 : blocks) * MLX5_BLOCK;
}
