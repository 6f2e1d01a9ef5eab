/*
 * What every back end checks before it touches a ring. The checks are inline and only name the
 * fault; putting it into words is left to cold functions, called once the ring's lock is free.
 */
#pragma once

#include "lib/queue/queues.h"

#define COLD __attribute__((cold))

enum fault {
	FAULT_NONE,
	FAULT_FORKED,
	FAULT_NULL,
	FAULT_STATE,
	FAULT_OPCODE,
	FAULT_HAS_SRQ,
	FAULT_AH,
	FAULT_SGE_COUNT,
	FAULT_SGE_LIST,
	FAULT_LENGTH,
	FAULT_INLINE_OPCODE,
	FAULT_INLINE_LENGTH,
	FAULT_ATOMIC_LENGTH,
	FAULT_ATOMIC_WRITE_LENGTH,
	FAULT_ATOMIC_ALIGNMENT,
	FAULT_BIND_PAYLOAD,
	FAULT_BIND_NULL,
	FAULT_BIND_FOREIGN,
	FAULT_BIND_RIGHT,
	FAULT_BIND_LENGTH,
	FAULT_FULL,
};

/* Of a QP's receive queue, or of an SRQ. */
struct recv_limits {
	uint64_t max_length;
	uint32_t max_sge;
	uint32_t depth;
	bool is_shared;
};

/* Each sets errno, the thread's detail and `bad_wr`, and returns a positive errno as verbs do. */
COLD int refuse_send(const struct qp *qp, enum fault fault, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad_wr);
COLD int refuse_recv(struct recv_limits limits, enum fault fault, struct ibv_recv_wr *wr,
		     struct ibv_recv_wr **bad_wr);
COLD int refuse_forked(const char *verb);
/* For a command that the device failed with `errnum`. */
COLD int refuse_command(const char *verb, int errnum);
/* This one returns a negative errno, as ibv_poll_cq() does. */
COLD int refuse_poll(const struct cq *cq, int capacity);

COLD enum fault check_bind(const struct qp *qp, const struct ibv_send_wr *wr);

static inline uint64_t sge_total(const struct ibv_sge *list, int count)
{
	uint64_t total = 0;

	for (int i = 0; i < count; i++)
		total += list[i].length;
	return total;
}

static inline bool can_poll(const struct cq *cq, int capacity, const struct ibv_wc *wc)
{
	return *cq->unforked && capacity >= 0 && (wc || !capacity);
}

/* Once for each call. `needed` is the first state in which the queue takes requests. */
static inline enum fault check_post(const struct qp *qp, enum ibv_qp_state needed, const void *wr,
				    const void *bad_wr)
{
	if (!*qp->unforked)
		return FAULT_FORKED;
	if (!wr || !bad_wr)
		return FAULT_NULL;
	return qp_state(qp) < needed ? FAULT_STATE : FAULT_NONE;
}

static inline enum fault check_srq_post(const struct srq *srq, const void *wr, const void *bad_wr)
{
	if (!*srq->unforked)
		return FAULT_FORKED;
	return wr && bad_wr ? FAULT_NONE : FAULT_NULL;
}

static inline enum fault check_sges(uint64_t max_length, const struct ibv_sge *list, int count,
				    uint32_t limit, uint32_t *length)
{
	if (count < 0 || (uint32_t)count > limit)
		return FAULT_SGE_COUNT;
	if (count && !list)
		return FAULT_SGE_LIST;

	uint64_t total = sge_total(list, count);
	*length = (uint32_t)total;
	return total > max_length ? FAULT_LENGTH : FAULT_NONE;
}

static ALWAYS_INLINE enum fault check_send(const struct qp *qp, const struct ibv_send_wr *wr,
					   uint32_t *length)
{
	enum fault fault = check_sges(qp->max_message_length, wr->sg_list, wr->num_sge,
				      qp->cap.max_send_sge, length);
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;

	if (fault)
		return fault;
	if ((uint32_t)wr->opcode >= 32 || !(qp->opcodes & 1U << wr->opcode))
		return FAULT_OPCODE;
	if (qp->verbs.qp_type == IBV_QPT_UD &&
	    (!wr->wr.ud.ah || wr->wr.ud.ah->context != qp->verbs.context ||
	     ah_of(wr->wr.ud.ah)->object.dead))
		return FAULT_AH;
	switch (wr->opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
	case IBV_WR_SEND_WITH_INV:
	case IBV_WR_LOCAL_INV:
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return is_inline && *length > qp->cap.max_inline_data ? FAULT_INLINE_LENGTH
								      : FAULT_NONE;
	case IBV_WR_RDMA_READ:
		return is_inline ? FAULT_INLINE_OPCODE : FAULT_NONE;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		if (is_inline)
			return FAULT_INLINE_OPCODE;
		if (*length < ATOMIC_SIZE)
			return FAULT_ATOMIC_LENGTH;
		return wr->wr.atomic.remote_addr % ATOMIC_SIZE ? FAULT_ATOMIC_ALIGNMENT
							       : FAULT_NONE;
	case IBV_WR_ATOMIC_WRITE:
		/* Its 8 bytes are always copied as inline data, whatever the QP's limit. */
		if (*length != ATOMIC_SIZE)
			return FAULT_ATOMIC_WRITE_LENGTH;
		return wr->wr.rdma.remote_addr % ATOMIC_SIZE ? FAULT_ATOMIC_ALIGNMENT : FAULT_NONE;
	case IBV_WR_BIND_MW:
		return check_bind(qp, wr);
	default:
		return FAULT_OPCODE;
	}
}

/* Every poll ends with this, once the ring's lock is free. */
static inline int finish_poll(const struct cq *cq, const struct ibv_wc *wc, int count)
{
	for (int i = 0; i < count; i++)
		if (wc[i].status != IBV_WC_SUCCESS)
			failure_note(cq->device, &wc[i]);
	return count;
}
