/* The relayed data path: rings in memory that is shared with the daemon. See proto/ring.h. */
#pragma once

#include <sys/syscall.h>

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
	/* For the shortcut, under the send queue's lock. */
	struct shortcut *shortcut; /* NULL until its first grant */
	uint32_t done_in_a_row;	   /* of the latest sends, those with RING_SEND_DONE */
	uint32_t misses_to_ignore;
	uint32_t patience; /* what that last began at */
};

struct relay_srq {
	struct srq base;
	struct relay_queue queue; /* its lock guards the rest */
	struct ring_held *held;
	struct relay_qp *qps;
	bool is_orphaned; /* atomic: the daemon is gone, and polling flushes it */
	uint32_t flushed; /* how many of `held` that has dealt with */
};

/* One that the shortcut has made. It is polled when `consumed` has reached `position`. */
struct own_completion {
	uint32_t position;
	struct ibv_wc wc;
};

/* Posters add to them under this lock, which comes last, and pollers take under the CQ's. */
struct own_completions {
	pthread_spinlock_t lock;
	bool paused;
	struct own_completion *slots; /* NULL until a QP has a grant */
	uint32_t mask;
	uint32_t produced;
	uint32_t consumed;
	uint32_t staged; /* how far the daemon had got in its ring, as last seen */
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
	struct own_completions own;
	bool is_local;
	bool yields; /* to the daemon's threads, when it is polled in vain */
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

/* By syscall(), since a thread that was cancelled in write() would leave the daemon asleep. */
static inline void relay_wake_daemon(const struct relay_queue *queue)
{
	ring_fence();
	if (ring_load(&queue->ring->asleep) &&
	    __atomic_exchange_n(&queue->ring->asleep, 0, __ATOMIC_SEQ_CST))
		syscall(SYS_write, queue->device->fd, &(uint64_t){ 1 }, sizeof(uint64_t));
}

int relay_attach_cq(struct cq *base, const Rbk__Cq *wire, int ring_fd, struct error *error);
void relay_detach_cq(struct cq *base);
void relay_pause_cq(struct cq *base, bool paused);
int relay_move_cq(struct cq *base, const Rbk__Cq *wire, int ring_fd, struct error *error);
uint64_t relay_count_owed(struct cq *base);
void relay_cq_add(struct relay_cq *cq, struct relay_queue *queue);
void relay_cq_remove(struct relay_cq *cq, struct relay_queue *queue);
/* Makes room for the shortcut's completions. It needs the session's lock. */
bool relay_cq_prepare(struct relay_cq *cq);
/* False if the relay must complete the request instead. */
bool relay_cq_complete(struct relay_cq *cq, const struct ibv_wc *wc);
int relay_poll_cq(struct ibv_cq *verbs, int capacity, struct ibv_wc *wc);
int relay_req_notify_cq(struct ibv_cq *verbs, int solicited_only);
