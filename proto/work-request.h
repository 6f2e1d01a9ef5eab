/* What every data path needs to know of a work request. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <string.h>

#define ATOMIC_SIZE 8
/* For the steps of a post, which the compiler would leave as calls. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/*
 * Most requests are plain: a write, a read or a send on an RC or UC QP, with no immediate and one
 * SGE that is not empty. If inline, it has at most this many bytes.
 */
#define PLAIN_INLINE_MAX 28U

/* The remote fields mean something for a read, a write or an atomic only. */
struct sent_request {
	enum ibv_wr_opcode opcode;
	uint32_t rkey;
	uint64_t address;
	uint64_t length;
};

static inline bool opcode_is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Copies the payload of a checked inline request. */
static inline void copy_inline(uint8_t *to, const struct ibv_send_wr *wr)
{
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (sge->length)
			memcpy(to, (const void *)(uintptr_t)sge->addr, sge->length);
		to += sge->length;
	}
}

/* Copies 1 to 32 bytes without a call, as two pieces that may overlap. */
static ALWAYS_INLINE void copy_short(uint8_t *to, const uint8_t *from, size_t length)
{
#define COPY_ENDS(size)                                                                            \
	(memcpy(to, from, size), memcpy(to + length - (size), from + length - (size), size))
	if (length > 16)
		COPY_ENDS(16);
	else if (length >= 8)
		COPY_ENDS(8);
	else if (length >= 4)
		COPY_ENDS(4);
	else if (length >= 2)
		COPY_ENDS(2);
	else
		*to = *from;
#undef COPY_ENDS
}
