/* Looking into the direct path on mlx5, and steering its model. */
#pragma once

#include "lib/queue/direct.h"
#include "proto/driver/mlx5.h"
#include "tests/support/support.h"

#define MODEL_FAULT "/sys/module/mlx5_model/parameters/fault"

static inline void require_model(void)
{
	require_driver("mlx5");
	if (!file_exists(MODEL_FAULT))
		test_not_applicable("it needs the model of mlx5");
}

/* How many completions wait in a CQ. It takes none. */
static inline size_t completions_written(struct ibv_cq *verbs)
{
	const struct mlx5_cq *cq = cq_state(cq_of(verbs));
	size_t count = 0;

	for (;; count++) {
		uint32_t position = cq->consumed + count;
		uint8_t op_own =
			__atomic_load_n(&cq->entries[position & cq->mask].op_own, __ATOMIC_RELAXED);

		if (op_own >> 4 == MLX5_CQE_INVALID ||
		    (op_own & 1) != !!(position & (cq->mask + 1)))
			return count;
	}
}
