/* A ring that is shared with the rxe driver. One slot always stays empty. */
#pragma once

#include <pthread.h>
#include <rdma/rdma_user_rxe.h>

#include "proto/error.h"

struct rxe_ring {
	pthread_spinlock_t lock; /* guards this side's index; the inline functions need it */
	uint32_t mask;
	uint32_t slot_shift;
	struct rxe_queue_buf *shared;
	size_t size;
};

/* Maps a ring whose slots must hold `slot_size` bytes. `wire` may be NULL, which is an error. */
int rxe_ring_map(struct rxe_ring *ring, int context_fd, const Rbk__Ring *wire, uint64_t slot_size,
		 struct error *error);
/* Takes a ring that was never mapped, too. */
void rxe_ring_unmap(struct rxe_ring *ring);

static inline void *rxe_ring_slot(const struct rxe_ring *ring, uint32_t index)
{
	return ring->shared->data + ((size_t)(index & ring->mask) << ring->slot_shift);
}

/* The slot to fill next, or NULL. Acquire: the driver has finished with a slot that it gave up. */
static inline void *rxe_ring_vacant(const struct rxe_ring *ring)
{
	uint32_t producer = ring->shared->producer_index;
	uint32_t consumer = __atomic_load_n(&ring->shared->consumer_index, __ATOMIC_ACQUIRE);

	return (producer + 1 - consumer) & ring->mask ? rxe_ring_slot(ring, producer) : NULL;
}

/* Release: the driver must see the slot's contents before the index. */
static inline void rxe_ring_publish(struct rxe_ring *ring)
{
	uint32_t *index = &ring->shared->producer_index;

	__atomic_store_n(index, (*index + 1) & ring->mask, __ATOMIC_RELEASE);
}

/* The slot to read next, or NULL. Acquire: its contents were written before the index. */
static inline const void *rxe_ring_oldest(const struct rxe_ring *ring)
{
	uint32_t consumer = ring->shared->consumer_index;
	uint32_t producer = __atomic_load_n(&ring->shared->producer_index, __ATOMIC_ACQUIRE);

	return (producer - consumer) & ring->mask ? rxe_ring_slot(ring, consumer) : NULL;
}

/* Release: the slot has been read before the driver may fill it again. */
static inline void rxe_ring_consume(struct rxe_ring *ring)
{
	uint32_t *index = &ring->shared->consumer_index;

	__atomic_store_n(index, (*index + 1) & ring->mask, __ATOMIC_RELEASE);
}
