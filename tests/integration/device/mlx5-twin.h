/*
 * A QP and a CQ of stock libmlx5, and twins of them in the project's driver. The adapter is cut off
 * from both, and the test plays its part. So libmlx5 is the only reference, on hardware too.
 */
#pragma once

#include "proto/driver/mlx5.h"
#include "tests/support/support.h"

#define TWIN_SGES 6
#define TWIN_INLINE 200

struct twins {
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_mw *windows[2];
	struct mlx5dv_qp their_qp;
	struct mlx5dv_cq their_cq;
	struct mlx5_qp our_qp;
	struct mlx5_cq our_cq;
	uint32_t produced; /* completions */
	int event_writer;
};

struct twins *make_twins(bool signal_all);
void twins_reset(struct twins *twins);

/* Gives both CQs this completion, with its QP and its owner bit filled in. */
void twins_complete(struct twins *twins, struct mlx5_cqe64 cqe);
/* Has both read an event from their channel. */
void twins_raise_event(struct twins *twins);
/* Takes the doorbells that were rung since the last call. They must be the same. */
uint64_t twins_take_send_doorbell(struct twins *twins);
uint64_t twins_take_cq_doorbell(struct twins *twins);
