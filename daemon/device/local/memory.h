/* From keys and addresses to bytes, with the checks that a device makes. */
#pragma once

#include "daemon/device/relay/relay.h"

/* Bytes of the daemon's mappings, in order. They stay valid while the engine's lock is held. */
struct span {
	uint32_t count;
	uint64_t length;
	struct {
		char *start;
		uint32_t length;
	} parts[RING_SGE_MAX];
};

void span_of_bytes(struct span *span, void *start, uint32_t length);
/* Resolves up to `wanted` bytes of a list. It stops at the first SGE that lacks `access` or is
 * wrong. */
void span_of_list(struct span *span, struct relay_context *context, const struct ibv_sge *sges,
		  uint32_t count, uint32_t wanted, uint32_t access);
/* Returns false if the key does not give the QP's peer that right to all of the range. */
bool span_of_remote(struct span *span, const struct relay_qp *qp, uint32_t rkey, uint64_t address,
		    uint32_t length, uint32_t right);
/* Copies `length` bytes, from `offset` in one to `offset` in the other. */
void span_copy(const struct span *to, const struct span *from, uint64_t offset, uint64_t length);

bool local_bind(struct relay_qp *qp, const struct ring_send *entry);
bool local_invalidate(struct relay_context *context, uint32_t rkey);

/*
 * A client can punch a hole in huge pages that the pool cannot fill again, and touching it raises
 * SIGBUS. This runs `body`, and returns false if that happened.
 */
bool local_memory_guard(void (*body)(void *), void *argument);
void local_memory_guard_install(void);
