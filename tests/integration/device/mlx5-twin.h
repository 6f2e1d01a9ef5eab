/*
 * A QP and its queues of stock libmlx5, and twins of them in the project's driver. The adapter is
 * cut off from both, and the test plays its part. So libmlx5 is the only reference, on hardware
 * too.
 */
#pragma once

#include "proto/driver/mlx5.h"
#include "tests/support/support.h"

#define TWIN_SGES 6
#define TWIN_INLINE 200
#define TWIN_SRQ_DEPTH 15
#define TWIN_SRQ_SGES 3
/* The rings' counters have 16 bits. */
#define PAST_THE_WRAP 70000

struct twin_options {
	enum ibv_qp_type type; /* default: RC */
	bool signal_all;
	bool has_srq;
};

struct twins {
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_srq *srq;
	struct ibv_mr *mr;
	struct ibv_mw *windows[2];
	struct mlx5dv_qp their_qp;
	struct mlx5dv_cq their_cq;
	struct mlx5dv_srq their_srq;
	struct mlx5_qp our_qp;
	struct mlx5_srq our_srq;
	struct mlx5_cq our_cq;
	uint32_t produced; /* completions */
	int event_writer;
};

#define make_twins(...) make_twins_with((struct twin_options){ __VA_ARGS__ })
struct twins *make_twins_with(struct twin_options options);
void twins_reset(struct twins *twins);

/* Gives both CQs this completion, with its QP and its owner bit filled in. */
void twins_complete(struct twins *twins, struct mlx5_cqe64 cqe);
/* The same, but ours names another slot. */
void twins_complete_apart(struct twins *twins, struct mlx5_cqe64 cqe, uint16_t our_slot);
/* Compares only the fields that verbs defines for such a completion. */
void assert_same_completion(const struct ibv_wc *ours, const struct ibv_wc *theirs);
/* Has both read an event from their channel. */
void twins_raise_event(struct twins *twins);
/* Takes the doorbells that were rung since the last call. They must be the same. */
uint64_t twins_take_send_doorbell(struct twins *twins);
uint64_t twins_take_cq_doorbell(struct twins *twins);

static inline uint32_t below(uint32_t limit)
{
	return (uint32_t)random() % limit;
}

static inline uint64_t any_number(void)
{
	return (uint64_t)random() << 33 ^ (uint64_t)random();
}
