#include "daemon/device/relay/queue.h"

#include <string.h>

#include "daemon/device/qp-rules.h"
#include "daemon/device/relay/channel.h"
#include "proto/work-request.h"

/* Without the barrier, the compiler could read the shared bytes again in place of the copy. */
static void copy_in(void *to, const void *shared, size_t size)
{
	memcpy(to, shared, size);
	__asm__ volatile("" : : "r"(to) : "memory");
}

void queues_give_up(struct relay_qp *qp)
{
	qp->corrupt = true;
	relay_report(qp->context, qp->type ? IBV_EVENT_QP_FATAL : IBV_EVENT_SRQ_ERR, qp->id);
}

bool queue_has_entry(struct relay_qp *qp, struct relay_queue *queue)
{
	if (qp->corrupt || queue_outstanding(queue) >= queue->shape.depth)
		return false;

	uint32_t mark = ring_load(ring_slot(qp->ring, &queue->shape, queue->taken));
	uint32_t wanted = queue->taken + 1;
	if (mark == wanted)
		return true;
	/* A slot that is not yet filled is blank, or has the mark of the lap before. */
	if (mark && mark != wanted - (queue->shape.mask + 1))
		queues_give_up(qp);
	return false;
}

static bool sum_lengths(const struct relay_qp *qp, const struct ibv_sge *sges, uint32_t count,
			uint32_t *length)
{
	uint64_t total = 0;

	for (uint32_t i = 0; i < count; i++)
		total += sges[i].length;
	*length = (uint32_t)total;
	return total <= MIN(qp->max_message_length, UINT32_MAX);
}

static bool opcode_allows(const struct relay_qp *qp, const struct send_request *request)
{
	const struct ring_send *entry = &request->entry;
	bool is_inline = entry->flags & IBV_SEND_INLINE;

	if (entry->opcode >= 32 || !(qp->opcodes & 1U << entry->opcode))
		return false;
	switch (entry->opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
	case IBV_WR_SEND_WITH_INV:
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_LOCAL_INV:
		return true;
	case IBV_WR_RDMA_READ:
		return !is_inline;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return !is_inline && request->length >= ATOMIC_SIZE &&
		       entry->remote_addr % ATOMIC_SIZE == 0;
	case IBV_WR_ATOMIC_WRITE:
		return is_inline && request->length == ATOMIC_SIZE &&
		       entry->remote_addr % ATOMIC_SIZE == 0;
	case IBV_WR_BIND_MW:
		return entry->count == 0;
	default:
		return false;
	}
}

enum entry queue_peek_send(struct relay_qp *qp, struct send_request *request)
{
	if (!queue_has_entry(qp, &qp->send))
		return ENTRY_NONE;

	const char *slot = ring_slot(qp->ring, &qp->send.shape, qp->send.taken);
	struct ring_send *entry = &request->entry;

	/* Most requests fit in one cache line, which is all that a slot is sure to have. */
	copy_in(entry, slot, RING_LINE);
	bool is_inline = entry->flags & IBV_SEND_INLINE;
	uint32_t max_inline =
		entry->opcode == IBV_WR_ATOMIC_WRITE ? ATOMIC_SIZE : qp->cap.max_inline_data;
	if (entry->flags & ~(RING_SEND_FLAGS | qp->more_send_flags) ||
	    entry->count > (is_inline ? max_inline : qp->cap.max_send_sge))
		return ENTRY_INVALID;

	request->sge_count = is_inline ? 0 : entry->count;
	const void *end = is_inline ? (void *)(entry->bytes + entry->count)
				    : request_sges(request) + entry->count;
	size_t size = (size_t)((const char *)end - (char *)entry);
	if (size > RING_LINE)
		copy_in((char *)entry + RING_LINE, slot + RING_LINE, size - RING_LINE);
	if (!sum_lengths(qp, request_sges(request), request->sge_count, &request->length))
		return ENTRY_INVALID;
	if (is_inline)
		request->length = entry->count;
	/* As the standard says. rxe would send it as it is, even to a management QP. */
	if (qp->type == IBV_QPT_UD && entry->datagram.qkey & CONTROLLED_QKEY)
		entry->datagram.qkey = qp->qkey;
	return opcode_allows(qp, request) ? ENTRY_VALID : ENTRY_INVALID;
}

enum entry queue_peek_recv(struct relay_qp *qp, struct ring_recv *entry)
{
	uint32_t length;

	if (!queue_has_entry(qp, &qp->recv))
		return ENTRY_NONE;
	copy_in(entry, ring_slot(qp->ring, &qp->recv.shape, qp->recv.taken),
		qp->recv.shape.slot_size);
	if (entry->count > qp->cap.max_recv_sge ||
	    !sum_lengths(qp, entry->sges, entry->count, &length))
		return ENTRY_INVALID;
	return ENTRY_VALID;
}

static void count_transfer(struct relay_qp *qp, enum transfer kind, uint32_t length)
{
	traffic_count(&qp->context->traffic->requests[kind], 1);
	traffic_count(&qp->context->traffic->bytes[kind], length);
}

void queue_count_send(struct relay_qp *qp, const struct send_request *request)
{
	switch (request->entry.opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
	case IBV_WR_SEND_WITH_INV:
		count_transfer(qp, TRANSFER_SEND, request->length);
		break;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		count_transfer(qp, TRANSFER_WRITE, request->length);
		break;
	case IBV_WR_RDMA_READ:
		count_transfer(qp, TRANSFER_READ, request->length);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
	case IBV_WR_ATOMIC_WRITE:
		count_transfer(qp, TRANSFER_ATOMIC, ATOMIC_SIZE);
		break;
	default:
		break;
	}
}

/* A flush is no error of its own: every disconnect has them. */
static void count_completion(struct relay_qp *qp, bool is_receive, const struct ibv_wc *wc)
{
	if (wc->status == IBV_WC_SUCCESS && is_receive)
		count_transfer(qp, TRANSFER_RECEIVE, wc->byte_len);
	else if (wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR)
		traffic_count(&qp->context->traffic->failures[MIN(wc->status, IBV_WC_GENERAL_ERR)],
			      1);
}

static uint32_t count_own_completions(const struct relay_cq *cq)
{
	if (!cq->has_own_completions)
		return 0;

	/* Read in this order, a client that is at work can only seem to hold fewer. */
	uint32_t own = ring_load(&cq->ring->own_produced);
	own -= ring_load(&cq->ring->own_consumed);
	return own <= cq->entries ? own : 0;
}

/* As on a device, a completion with no room is lost, and the CQ's owner is told. */
static struct ring_completion *vacant_slot(struct relay_context *context, struct relay_cq *cq)
{
	uint32_t room = cq->entries - count_own_completions(cq);

	if (cq->produced - cq->consumed >= room)
		cq->consumed = ring_load(&cq->ring->consumed);
	if (cq->produced - cq->consumed < room)
		return &cq->ring->slots[cq->produced & cq->mask];
	if (!cq->overrun)
		relay_report(context, IBV_EVENT_CQ_ERR, cq->id);
	cq->overrun = true;
	return NULL;
}

static void notify(struct relay_cq *cq, bool solicited)
{
	ring_fence();
	uint64_t arming = __atomic_load_n(&cq->ring->arming, __ATOMIC_RELAXED);
	uint32_t kind = (uint32_t)arming;

	if (kind == RING_UNARMED || (kind == RING_ARMED_SOLICITED && !solicited) ||
	    arming >> 32 == cq->produced)
		return;
	if (__atomic_exchange_n(&cq->ring->arming, RING_UNARMED, __ATOMIC_RELAXED))
		relay_send_event(cq);
}

/* What is read back from the slot here only goes to the client that wrote it. */
static bool is_owed(struct relay_qp *qp, struct relay_queue *queue, uint32_t position,
		    struct ibv_wc *wc)
{
	void *slot = ring_slot(qp->ring, &queue->shape, position);
	struct ring_send *send = slot;

	wc->qp_num = qp->qpn;
	if (queue == &qp->recv) {
		wc->wr_id = ((struct ring_recv *)slot)->wr_id;
		return true;
	}
	wc->wr_id = send->wr_id;
	if (wc->status != IBV_WC_SUCCESS && wc->status != IBV_WC_WR_FLUSH_ERR)
		send->flags |= RING_SEND_FAILED;
	return wc->status != IBV_WC_SUCCESS || qp->signal_all || send->flags & IBV_SEND_SIGNALED;
}

/* Gives NULL if the CQ has no room. */
static struct ring_completion *stage(struct relay_qp *qp, struct relay_queue *queue,
				     uint32_t retired, const struct ibv_wc *wc)
{
	struct ring_completion *slot = vacant_slot(qp->context, queue->cq);

	if (!slot)
		return NULL;
	slot->wc = *wc;
	slot->retired = retired;
	slot->is_recv = queue == &qp->recv;
	ring_store(&slot->staged, ++queue->cq->produced);
	return slot;
}

static void publish(struct relay_cq *cq, struct ring_completion *slot, bool solicited)
{
	if (!slot)
		return;
	ring_store(&slot->mark, cq->produced);
	notify(cq, solicited);
}

void queue_complete(struct relay_qp *qp, struct relay_queue *queue, uint32_t position,
		    struct ibv_wc *wc, bool solicited)
{
	struct ring_completion *slot =
		is_owed(qp, queue, position, wc) ? stage(qp, queue, position + 1, wc) : NULL;

	count_completion(qp, queue == &qp->recv, wc);
	queue->retired = position + 1;
	ring_store(queue == &qp->recv ? &qp->ring->recv_retired : &qp->ring->send_retired,
		   queue->retired);
	publish(queue->cq, slot, solicited || wc->status != IBV_WC_SUCCESS);
}

void queue_fail_next(struct relay_qp *qp, struct relay_queue *queue, enum ibv_wc_status status)
{
	queue_complete(qp, queue, queue->taken++, &(struct ibv_wc){ .status = status }, false);
}

bool queue_flush(struct relay_qp *qp, struct relay_queue *queue)
{
	int count = 0;

	for (; count < RELAY_BATCH && !queue_outstanding(queue) && queue_has_entry(qp, queue);
	     count++)
		queue_fail_next(qp, queue, IBV_WC_WR_FLUSH_ERR);
	return count;
}

static void discard(struct relay_qp *qp, struct relay_queue *queue, uint32_t *shared)
{
	queue->retired = queue->taken;
	while (queue_has_entry(qp, queue))
		queue->taken++;
	queue->retired = queue->taken;
	ring_store(shared, queue->retired);
}

void queues_discard(struct relay_qp *qp)
{
	discard(qp, &qp->send, &qp->ring->send_retired);
	discard(qp, &qp->recv, &qp->ring->recv_retired);
}

uint32_t srq_next_place(const struct relay_srq *srq)
{
	return srq->places[queue_outstanding(&srq->rings.recv)];
}

uint32_t srq_take(struct relay_srq *srq)
{
	struct relay_queue *queue = &srq->rings.recv;
	const struct ring_recv *slot = ring_slot(srq->rings.ring, &queue->shape, queue->taken);
	uint32_t place = srq_next_place(srq);
	struct ring_held *held = &srq->held[place];

	held->position = queue->taken;
	held->wr_id = slot->wr_id;
	ring_store(&held->in_use, 1);
	ring_store(&srq->rings.receipt->taken, ++queue->taken);
	return place;
}

void srq_release(struct relay_srq *srq, uint32_t place)
{
	struct relay_queue *queue = &srq->rings.recv;

	queue->retired++;
	srq->places[queue_outstanding(queue)] = place;
	ring_store(&srq->held[place].in_use, 0);
	ring_store(&srq->rings.ring->recv_retired, queue->retired);
}

void srq_complete(struct relay_qp *qp, uint32_t place, struct ibv_wc *wc, bool solicited)
{
	wc->qp_num = qp->qpn;
	wc->wr_id = qp->srq->held[place].wr_id;

	struct ring_completion *slot = stage(qp, &qp->recv, place, wc);
	count_completion(qp, true, wc);
	srq_release(qp->srq, place);
	publish(qp->recv.cq, slot, solicited || wc->status != IBV_WC_SUCCESS);
}

bool srq_has_entries(struct relay_srq *srq, uint32_t count)
{
	struct relay_queue *queue = &srq->rings.recv;
	uint32_t end = queue->taken + count;

	return !count || ring_load(ring_slot(srq->rings.ring, &queue->shape, end - 1)) == end;
}

void queues_prepare_sleep(struct task *task)
{
	ring_store(&container_of(task, struct relay_qp, task)->ring->asleep, 1);
	ring_fence();
}

void queues_awake(struct task *task)
{
	ring_store(&container_of(task, struct relay_qp, task)->ring->asleep, 0);
}
