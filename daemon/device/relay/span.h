/* From keys and addresses to bytes, where the relay moves data itself. */
#pragma once

#include "daemon/device/relay/relay.h"

struct span_part {
	char *start;
	uint32_t length;
	struct own_range *own; /* if it is not NULL, `start` is an address in a client */
};

/* Bytes in order. They stay valid while the engine's lock is held. */
struct span {
	uint32_t count;
	uint64_t length;
	struct span_part parts[RING_SGE_MAX];
};

void span_of_bytes(struct span *span, void *start, uint32_t length);
/* Resolves up to `wanted` bytes of a list. It stops at an SGE that is bad or lacks `access`. */
void span_of_list(struct span *span, const struct relay_qp *qp, const struct ibv_sge *sges,
		  uint32_t count, uint32_t wanted, uint32_t access);
/* The bytes at `offset` that lie together, up to `length` of them. */
struct span_part span_part_at(const struct span *span, uint64_t offset, uint64_t length);
/* For bytes of the daemon's mappings. */
void span_copy(const struct span *to, uint64_t to_offset, const struct span *from,
	       uint64_t from_offset, uint64_t length);

static inline bool range_contains(uint64_t start, uint64_t size, uint64_t address, uint64_t length)
{
	return address - start <= size && length <= size - (address - start);
}

/* NULL unless the MR holds all of the range. */
static inline char *mr_bytes(const struct relay_mr *mr, uint64_t address, uint64_t length)
{
	return range_contains(mr->iova, mr->length, address, length)
		       ? mr->start + (address - mr->iova)
		       : NULL;
}

/*
 * A client can punch a hole in huge pages that the pool cannot fill again, and touching it raises
 * SIGBUS. This runs `body`, and returns false if that happened.
 */
bool span_guard(void (*body)(void *), void *argument);
void span_guard_install(void);
