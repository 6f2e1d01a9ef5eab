/* A ring that is shared with the rxe driver. One slot always stays empty. */
#pragma once

#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rxe_ring {
	uint32_t mask;
	uint32_t slot_shift;
	struct rxe_queue_buf *shared;
	size_t size;
};

static inline void *rxe_ring_slot(const struct rxe_ring *ring, uint32_t index)
{
	return ring->shared->data + ((size_t)(index & ring->mask) << ring->slot_shift);
}

/* Acquire: the driver has finished with a slot that it gave up. */
static inline uint32_t rxe_ring_room(const struct rxe_ring *ring)
{
	uint32_t consumer = __atomic_load_n(&ring->shared->consumer_index, __ATOMIC_ACQUIRE);

	return (consumer - ring->shared->producer_index - 1) & ring->mask;
}

static inline bool rxe_ring_has_room(const struct rxe_ring *ring)
{
	return rxe_ring_room(ring);
}

static inline void *rxe_ring_vacant(const struct rxe_ring *ring)
{
	return rxe_ring_slot(ring, ring->shared->producer_index);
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
