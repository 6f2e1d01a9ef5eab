/*
 * The shared-memory rings of the "relay" back end. This layout is part of the wire protocol.
 *
 * Positions count entries from 0 and wrap at 2^32. The writer fills a slot and then stores its
 * mark, which is its position plus 1, so an entry and its mark travel in one cache line.
 * Payload stays in the client's regions; only inline data is in the ring, as bytes, never an
 * address.
 */
#pragma once

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>

#include "proto/util.h"
#include "proto/work-request.h"

#define RING_SGE_MAX 32
#define RING_INLINE_MAX 512
#define RING_GRANTS 16
#define RING_LINE 64
/* Twice a line, since processors fetch lines in pairs. */
#define RING_APART _Alignas(2 * RING_LINE)

#define RING_SEND_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE)
#define RING_SEND_DONE 0x40   /* the client has carried it out, and only its completion is left */
#define RING_SEND_FAILED 0x80 /* set by the daemon, if it failed and was not just flushed */

struct ring_send {
	uint32_t mark;
	uint8_t opcode;
	uint8_t flags;
	uint16_t count; /* of SGEs, or of inline bytes */
	uint64_t wr_id;
	union {
		uint64_t remote_addr; /* of a bind: the window's address */
		struct {
			uint32_t ah; /* its number */
			uint32_t qkey;
		} datagram;
	};
	uint32_t rkey;	    /* of a bind: the new one; of a datagram: the peer's QP number */
	uint32_t immediate; /* or the rkey to invalidate; of a bind, the old one */
	/* A slot ends after as much of this as the QP's capabilities need. */
	union {
		struct ibv_sge sges[RING_SGE_MAX];
		uint8_t bytes[RING_INLINE_MAX];
		struct {
			uint64_t compare_add;
			uint64_t swap;
			struct ibv_sge sges[RING_SGE_MAX];
		} atomic;
		struct {
			uint64_t length;
			uint32_t lkey;
			uint32_t access;
		} bind;
	};
};

struct ring_recv {
	uint32_t mark;
	uint32_t count;
	uint64_t wr_id;
	struct ibv_sge sges[RING_SGE_MAX];
};

struct ring_traffic {
	uint64_t requests;
	uint64_t bytes;
};

/* The start of a QP's memfd. The send slots follow, and then the receive slots. */
struct ring_qp {
	/* Positions below which the daemon has finished with the slots. An SRQ counts receives. */
	RING_APART uint32_t send_retired;
	uint32_t recv_retired;
	/* The keys that the client may use itself, on `local`. The daemon ends one by storing 0. */
	_Alignas(RING_LINE) uint32_t granted[RING_GRANTS];
	/*
	 * Set by the daemon. A client that posts and finds it set clears it and rings the doorbell.
	 */
	RING_APART uint32_t asleep;
	uint32_t offered; /* by the daemon: whether it is worth asking for a grant */
	uint32_t endings; /* the daemon adds 1 after it has ended grants */
	/* The client writes the rest. It holds `copying` for each copy, and then adds 1 to
	 * `copies`. */
	uint32_t copies;
	struct ring_traffic traffic[2]; /* writes and reads that never came to the daemon */
	_Alignas(RING_LINE) union {
		uint32_t owner; /* a robust futex, which the kernel frees if its thread dies */
		pthread_mutex_t mutex;
	} copying;
};

_Static_assert(sizeof(struct ring_qp) == 4 * RING_LINE, "the slots begin where they always have");

/*
 * Follows the receive slots where a device must have a receive before its message comes: the memfd
 * is then this much longer. A client that has posted one waits for `taken` to pass it, or for
 * `awaited` to be cleared.
 */
struct ring_receipt {
	uint32_t awaited;
	uint32_t taken; /* the position below which the device has the receives */
};

/*
 * An SRQ's memfd is that of a QP with no send slots and with a receipt, and then one of these for
 * each receive that it can hold. Its receives complete in any order, so the daemon moves each out
 * of its slot as it takes it. The client reads these only to flush them, if the daemon dies.
 */
struct ring_held {
	uint32_t in_use;
	uint32_t position;
	uint64_t wr_id;
};

/*
 * The daemon writes a completion, frees its request's slot, and then marks it. If it dies in
 * between, the client can still tell exactly which requests are left to flush.
 */
struct ring_completion {
	uint32_t mark;
	uint32_t staged;  /* what the mark will be */
	uint32_t retired; /* what the request's queue will have retired; of an SRQ, which ring_held
			   */
	uint32_t is_recv;
	struct ibv_wc wc;
};

enum ring_arming {
	RING_UNARMED,
	RING_ARMED_SOLICITED,
	RING_ARMED,
};

/* A CQ's memfd. */
struct ring_cq {
	RING_APART uint32_t consumed;
	/* The enum, with the client's position in the high half: what it has seen wakes nobody. */
	RING_APART uint64_t arming;
	/*
	 * Completions that the client has made itself, and polled. Those between take up room. The
	 * daemon reads these only once a QP that sends to the CQ has had a grant.
	 */
	_Alignas(RING_LINE) uint32_t own_produced;
	uint32_t own_consumed;
	RING_APART struct ring_completion slots[];
};

_Static_assert(sizeof(struct ring_completion) == RING_LINE, "a completion is one cache line");

struct ring_shape {
	size_t offset;
	size_t slot_size;
	uint32_t mask;
	uint32_t depth;
};

static inline uint32_t ring_mask_for(uint32_t depth)
{
	return depth <= 1 ? 0 : UINT32_MAX >> __builtin_clz(depth - 1);
}

static inline size_t ring_end(const struct ring_shape *shape)
{
	return shape->offset + (shape->mask + (size_t)1) * shape->slot_size;
}

static inline struct ring_shape ring_send_shape(const struct ibv_qp_cap *cap)
{
	size_t listed = offsetof(struct ring_send, atomic.sges) +
			cap->max_send_sge * sizeof(struct ibv_sge);
	size_t inlined = offsetof(struct ring_send, bytes) + cap->max_inline_data;

	return (struct ring_shape){ sizeof(struct ring_qp),
				    round_up(MAX(listed, inlined), RING_LINE),
				    ring_mask_for(cap->max_send_wr), cap->max_send_wr };
}

static inline struct ring_shape ring_recv_shape(const struct ibv_qp_cap *cap)
{
	struct ring_shape send = ring_send_shape(cap);

	return (struct ring_shape){ ring_end(&send),
				    offsetof(struct ring_recv, sges) +
					    cap->max_recv_sge * sizeof(struct ibv_sge),
				    ring_mask_for(cap->max_recv_wr), cap->max_recv_wr };
}

static inline struct ring_shape ring_srq_shape(uint32_t depth, uint32_t sge)
{
	struct ring_shape shape =
		ring_recv_shape(&(struct ibv_qp_cap){ .max_recv_wr = depth, .max_recv_sge = sge });

	shape.offset = sizeof(struct ring_qp);
	return shape;
}

static inline size_t ring_srq_size(const struct ring_shape *shape)
{
	return ring_end(shape) + sizeof(struct ring_receipt) +
	       shape->depth * sizeof(struct ring_held);
}

static inline size_t ring_cq_size(uint32_t entries)
{
	return sizeof(struct ring_cq) +
	       (ring_mask_for(entries) + (size_t)1) * sizeof(struct ring_completion);
}

static inline void *ring_slot(struct ring_qp *ring, const struct ring_shape *shape,
			      uint32_t position)
{
	return (char *)ring + shape->offset + (position & shape->mask) * shape->slot_size;
}

/* Acquire: what the other side wrote before it stored this is visible after. */
static inline uint32_t ring_load(const uint32_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* Release: what was written or read before is done before the other side sees this. */
static inline void ring_store(uint32_t *word, uint32_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/*
 * One side stores an entry and then reads whether the other sleeps; the other stores that it sleeps
 * and then looks for an entry. With this between store and load on both, no wake-up is lost.
 */
static inline void ring_fence(void)
{
#ifdef __SANITIZE_THREAD__
	/* That sanitizer refuses fences, and makes each atomic exchange a full one. */
	static uint32_t word;

	__atomic_exchange_n(&word, 0, __ATOMIC_SEQ_CST);
#else
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}
