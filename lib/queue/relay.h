/* The relayed data path: rings in memory that is shared with the daemon. See proto/ring.h. */
#pragma once

#include "lib/queue/datapath.h"
#include "proto/ring.h"

struct relay_qp;

struct relay_queue {
	pthread_spinlock_t lock;
	struct ring_shape shape;
	uint32_t posted;
	uint32_t retired; /* as last read */
	uint32_t *shared_retired;
	struct ring_qp *ring;
	struct ring_receipt *receipt; /* or NULL */
	const struct device *device;
	struct relay_qp *qp; /* NULL in an SRQ */
	struct cq *cq;	     /* in an SRQ, that of one of its QPs, or NULL; under the lock */
	struct relay_queue *prev, *next; /* among those of its CQ */
};

struct relay_qp {
	struct qp base;
	struct ring_qp *ring;
	size_t size;
	struct relay_queue send;
	struct relay_queue recv;
	struct relay_qp *prev, *next; /* among those of its SRQ */
};

struct relay_srq {
	struct srq base;
	struct relay_queue queue; /* its lock guards the rest */
	struct ring_held *held;
	struct relay_qp *qps;
	bool is_orphaned; /* atomic: the daemon is gone, and polling flushes it */
	uint32_t flushed; /* how many of `held` that has dealt with */
};

struct relay_cq {
	struct cq base;
	pthread_spinlock_t lock; /* it comes before the locks of the queues */
	struct ring_cq *ring;
	bool paused;
	size_t size;
	uint32_t mask;
	uint32_t consumed;
	struct relay_queue *queues;
	bool is_local;
	unsigned int empty_polls;
	uint64_t check_at_ms; /* when to ask whether the daemon is there; 0 after a completion */
};

static inline struct relay_cq *relay_cq_of(struct cq *cq)
{
	return container_of(cq, struct relay_cq, base);
}

static inline struct relay_srq *relay_srq_of(struct srq *srq)
{
	return container_of(srq, struct relay_srq, base);
}

/* How many requests of a send queue the daemon has yet to finish. */
static inline uint32_t relay_unretired(struct relay_queue *queue)
{
	pthread_spin_lock(&queue->lock);
	uint32_t count = queue->posted - ring_load(queue->shared_retired);
	pthread_spin_unlock(&queue->lock);
	return MIN(count, queue->shape.depth);
}

int relay_attach_cq(struct cq *base, const Rbk__Cq *wire, int ring_fd, struct error *error);
void relay_detach_cq(struct cq *base);
void relay_pause_cq(struct cq *base, bool paused);
int relay_move_cq(struct cq *base, const Rbk__Cq *wire, int ring_fd, struct error *error);
uint64_t relay_count_owed(struct cq *base);
void relay_cq_add(struct relay_cq *cq, struct relay_queue *queue);
void relay_cq_remove(struct relay_cq *cq, struct relay_queue *queue);
int relay_poll_cq(struct ibv_cq *verbs, int capacity, struct ibv_wc *wc);
int relay_req_notify_cq(struct ibv_cq *verbs, int solicited_only);
