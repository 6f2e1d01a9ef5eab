#include "lib/datapath/rxe-ring.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/reply.h"

#define SLOT_SHIFT_MAX 20

/* The context is a device. Were it a short file instead, touching the ring would be fatal. */
static bool is_backed(int fd, const Rbk__Ring *wire)
{
	struct stat file;

	if (fstat(fd, &file) < 0)
		return false;
	return !S_ISREG(file.st_mode) || wire->offset + wire->size <= (uint64_t)file.st_size;
}

static bool has_sound_layout(const struct rxe_ring *ring, uint64_t slot_size)
{
	uint64_t slots = ring->mask + 1ULL;

	return ring->slot_shift <= SLOT_SHIFT_MAX && 1ULL << ring->slot_shift >= slot_size &&
	       !(slots & ring->mask) &&
	       sizeof(*ring->shared) + (slots << ring->slot_shift) <= ring->size;
}

int rxe_ring_map(struct rxe_ring *ring, int context_fd, const Rbk__Ring *wire, uint64_t slot_size,
		 struct error *error)
{
	if (!wire || wire->size < sizeof(*ring->shared) || wire->size > UINT32_MAX ||
	    wire->offset > INT64_MAX || !is_backed(context_fd, wire))
		return reply_malformed(error, "does not say where a ring is");

	void *shared = mmap(NULL, wire->size, PROT_READ | PROT_WRITE, MAP_SHARED, context_fd,
			    (off_t)wire->offset);
	if (shared == MAP_FAILED)
		return error_system(error, errno, "map a queue");
	pthread_spin_init(&ring->lock, PTHREAD_PROCESS_PRIVATE);
	ring->shared = shared;
	ring->size = wire->size;
	ring->mask = ring->shared->index_mask;
	ring->slot_shift = ring->shared->log2_elem_size;
	if (!has_sound_layout(ring, slot_size))
		return reply_malformed(error, "has a ring that is too small for its queue");
	return 0;
}

void rxe_ring_unmap(struct rxe_ring *ring)
{
	if (ring->shared)
		munmap(ring->shared, ring->size);
	ring->shared = NULL;
}
