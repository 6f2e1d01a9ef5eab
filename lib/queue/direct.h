/* The queues of a direct data path. */
#pragma once

#include "lib/queue/queues.h"

struct direct_cq {
	struct cq base;
	max_align_t state[]; /* the driver's */
};

struct direct_qp {
	struct qp base;
	/* The longest plain request, by whether it is inline and by opcode. 0 if there is none. */
	uint32_t plain_limits[2][IBV_WR_RDMA_READ + 1];
	pthread_spinlock_t send_lock;
	pthread_spinlock_t recv_lock;
	max_align_t state[];
};

struct direct_srq {
	struct srq base;
	pthread_spinlock_t lock;
	max_align_t state[];
};

static inline void *cq_state(struct cq *cq)
{
	return container_of(cq, struct direct_cq, base)->state;
}

static inline struct direct_qp *direct_qp_of(struct qp *qp)
{
	return container_of(qp, struct direct_qp, base);
}

static inline struct direct_srq *direct_srq_of(struct srq *srq)
{
	return container_of(srq, struct direct_srq, base);
}
