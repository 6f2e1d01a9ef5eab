/*
 * The daemon's side of a QP's rings. A client can write anything there at any time, so each entry
 * is copied and then checked, and no position is ever taken from shared memory.
 */
#pragma once

#include "daemon/device/relay/relay.h"

enum entry {
	ENTRY_NONE,
	ENTRY_VALID,
	ENTRY_INVALID, /* it must fail, and its QP with it */
};

/* A checked copy of a send entry. */
struct send_request {
	uint32_t length;
	uint32_t sge_count;
	struct ring_send entry;
};

static inline struct ibv_sge *request_sges(struct send_request *request)
{
	return opcode_is_atomic(request->entry.opcode) ? request->entry.atomic.sges
						       : request->entry.sges;
}

static inline uint32_t queue_outstanding(const struct relay_queue *queue)
{
	return queue->taken - queue->retired;
}

/* These read the entry at `taken`, which the caller then advances. */
enum entry queue_peek_send(struct relay_qp *qp, struct send_request *request);
enum entry queue_peek_recv(struct relay_qp *qp, struct ring_recv *entry);
bool queue_has_entry(struct relay_qp *qp, struct relay_queue *queue);
/* For metrics, once a valid request has begun. */
void queue_count_send(struct relay_qp *qp, const struct send_request *request);

/*
 * Retires the taken requests up to that at `position`, and reports that one if the client is owed a
 * completion. It fills in the id and the QP number of `wc`.
 */
void queue_complete(struct relay_qp *qp, struct relay_queue *queue, uint32_t position,
		    struct ibv_wc *wc, bool solicited);
/* Takes the next entry and completes it with an error. */
void queue_fail_next(struct relay_qp *qp, struct relay_queue *queue, enum ibv_wc_status status);
/* Flushes a batch of entries, once none is outstanding. Returns whether there were any. */
bool queue_flush(struct relay_qp *qp, struct relay_queue *queue);
/* Reads the rings no more, and tells their owner. */
void queues_give_up(struct relay_qp *qp);
/* Forgets every request without a completion, as a reset does. */
void queues_discard(struct relay_qp *qp);

/* Where the SRQ's next receive will be held, from when it is taken until it is released. */
uint32_t srq_next_place(const struct relay_srq *srq);
/* Gives that place. */
uint32_t srq_take(struct relay_srq *srq);
void srq_release(struct relay_srq *srq, uint32_t place);
/* Releases a receive of the QP's SRQ, and reports it as queue_complete() does. */
void srq_complete(struct relay_qp *qp, uint32_t place, struct ibv_wc *wc, bool solicited);
/* Whether at least so many receives wait in the ring. */
bool srq_has_entries(struct relay_srq *srq, uint32_t count);

/* For struct task_ops. */
void queues_prepare_sleep(struct task *task);
void queues_awake(struct task *task);
