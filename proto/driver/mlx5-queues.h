/* The state of the driver for mlx5. */
#pragma once

#include <infiniband/mlx5dv.h>
#include <pthread.h>

#include "proto/containers.h"
#include "proto/driver/driver.h"
#include "proto/driver/mlx5-layout.h"

/* Beside IBV_SEND_FENCE, _SIGNALED and _SOLICITED, which are the bits below it. */
#define MLX5_AFTER_UMR 8U
#define MLX5_RECENT_QUEUES 16

/* A request that is in a ring. The adapter never sees this. */
struct mlx5_request {
	uint64_t wr_id;
	/* The rest is for sends. */
	uint32_t length;
	uint16_t number; /* the queue's `posted`, counting this one */
	uint8_t opcode;	 /* enum ibv_wr_opcode */
	uint8_t blocks;
};

/* A QP's send queue or receive queue. */
struct mlx5_queue {
	uint8_t *ring;
	struct mlx5_request *requests; /* by slot; a send has that of its first block */
	uint32_t mask;		       /* of slots */
	uint16_t depth;
	/* These count requests. Posting writes the first two, and polling the last. */
	uint16_t posted;
	uint16_t committed;
	uint16_t retired;
	uint64_t key; /* as a completion names it */
	struct mlx5_qp *qp;
	struct mlx5_cq *cq;
	UT_hash_handle in_cq;
};

/*
 * Its receives complete in any order, so its slots form a list. The adapter follows that, posting
 * fills it from `head`, and polling appends each slot that has completed. The last stays empty.
 */
struct mlx5_srq {
	uint8_t *ring;
	uint64_t *wr_ids; /* by slot */
	struct mlx5_record *record;
	uint32_t mask;
	uint32_t shift;
	uint16_t posted;
	uint16_t head;
	uint16_t tail;
	pthread_spinlock_t tail_lock; /* its QPs may have different CQs */
	size_t size;
};

struct mlx5_qp {
	struct mlx5_queue send;
	struct mlx5_queue recv; /* with an SRQ it has no slots, and only names completions */
	struct mlx5_srq *srq;
	struct mlx5_record *record;
	uint8_t *doorbells;
	uint32_t number;
	uint32_t recv_shift;
	uint16_t next_block;
	uint32_t added_flags; /* to the next request's: IBV_SEND_SIGNALED and MLX5_AFTER_UMR */
	__be32 number_word;   /* of a control segment, without the WQE's size */
	const void *last_wqe;
	void *mapping;
	size_t size;
	/* The send CQ's lock guards these. */
	uint16_t oldest_block;
	enum ibv_wc_status failed_status;
	uint64_t failed_wr_id;
	struct sent_request failed_request;
};

struct mlx5_cq {
	pthread_spinlock_t lock;
	struct mlx5_cqe64 *entries;
	struct mlx5_record *record;
	uint8_t *doorbells;
	uint32_t mask;
	uint32_t number;
	uint32_t consumed;
	uint32_t events;
	bool has_gone_qp;
	struct mlx5_queue *queues; /* by key */
	/* Send queues that have completed of late, by the low bits of their key. Each may be NULL.
	 */
	struct mlx5_queue *recent[MLX5_RECENT_QUEUES];
	size_t size;
};

int mlx5_map_doorbells(struct doorbell_page *page, const Rbk__Device *wire, int context_fd,
		       struct error *error);
int mlx5_attach_cq(void *state, const Rbk__Cq *wire, const struct queue_source *source,
		   struct error *error);
void mlx5_detach_cq(void *state);
int mlx5_attach_qp(void *state, const struct qp_parts *parts, const Rbk__Qp *wire,
		   const struct queue_source *source, struct error *error);
void mlx5_detach_qp(void *state, bool forked);
int mlx5_attach_srq(void *state, const Rbk__Srq *wire, const struct queue_source *source,
		    struct error *error);
void mlx5_detach_srq(void *state);
void mlx5_reset_qp(void *state);
/* Writes what follows the control segment of a bind or an invalidation. Gives the WQE's size. */
uint32_t mlx5_write_umr(const struct mlx5_qp *qp, const struct ibv_send_wr *wr);

/* The queue must have its `qp` and `cq`. Returns false if out of memory. */
bool mlx5_cq_add(struct mlx5_queue *queue, uint32_t user_index);
void mlx5_cq_remove(struct mlx5_queue *queue);
/* Drops the queue's completions that have not been polled, and starts its counts again. */
void mlx5_cq_forget(struct mlx5_queue *queue);
bool mlx5_find_failed_send(void *state, const struct ibv_wc *wc, struct sent_request *request);
int mlx5_poll(void *state, int capacity, struct ibv_wc *wc);
int mlx5_arm(void *state, bool solicited_only);
void mlx5_count_event(void *state);

/* The byte at `offset` in the next WQE, which may wrap at the ring's end. */
static inline uint8_t *mlx5_wqe_at(const struct mlx5_qp *qp, uint32_t offset)
{
	uint32_t byte_mask = qp->send.mask * MLX5_BLOCK + MLX5_BLOCK - 1;

	return qp->send.ring + ((qp->next_block * MLX5_BLOCK + offset) & byte_mask);
}

/* A slot of an SRQ starts with its link, and its list follows. */
static inline struct mlx5_wqe_srq_next_seg *mlx5_srq_slot(uint8_t *ring, uint32_t shift,
							  size_t slot)
{
	return (void *)(ring + (slot << shift));
}

/* Lays out a new SRQ, whose memory is zeros. */
static inline void mlx5_link_slots(uint8_t *ring, uint32_t shift, uint32_t depth)
{
	for (uint32_t slot = 0; slot < depth; slot++)
		mlx5_srq_slot(ring, shift, slot)->next_wqe_index = htobe16((uint16_t)(slot + 1));
}

static inline bool mlx5_is_gone(const struct mlx5_qp *qp)
{
	return __atomic_load_n(&qp->record->gone, __ATOMIC_ACQUIRE);
}
