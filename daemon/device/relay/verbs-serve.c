/* A turn of a QP on a real device: completions out, then receives and sends in. */
#include <string.h>

#include "daemon/device/relay/verbs.h"

/* The device's id for a request is its position in the ring, and this bit for a receive. */
#define RECV_BIT (1ULL << 32)
#define QPN_MASK 0xffffffU

static struct verbs_qp *qp_of(struct task *task)
{
	return container_of(task, struct verbs_qp, relay.task);
}

/* Also after the device failed the QP itself: some flush a late request only when told again. */
static void enter_error_state(struct verbs_qp *qp)
{
	if (qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_RESET)
		return;
	qp->state = IBV_QPS_ERR;
	qp->stopped = ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				    IBV_QP_STATE) == 0;
}

static bool is_bouncing(const struct verbs_qp *qp)
{
	return qp->bounce && qp->bounce->busy;
}

/* An unreliable QP outlives a message that does not fit its receive, or that has no right. */
static bool is_survivable(enum ibv_wc_status status)
{
	return status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
	       status == IBV_WC_REM_ACCESS_ERR;
}

void verbs_note_status(struct verbs_qp *qp, struct ibv_wc *wc, bool is_receive)
{
	if (wc->status == IBV_WC_SUCCESS)
		return;
	/* Only these fields are defined in a failed completion. */
	*wc = (struct ibv_wc){ .status = wc->status, .vendor_err = wc->vendor_err };
	if (!is_receive || !is_unreliable(&qp->relay) || !is_survivable(wc->status))
		enter_error_state(qp);
}

static void pass_on(struct verbs_qp *qp, struct ibv_wc *wc)
{
	struct relay_queue *queue = wc->wr_id & RECV_BIT ? &qp->relay.recv : &qp->relay.send;
	uint32_t position = (uint32_t)wc->wr_id;

	if (qp->state == IBV_QPS_RESET || position - queue->retired >= queue_outstanding(queue))
		return;
	if (queue == &qp->relay.send && is_bouncing(qp) && position == queue->taken - 1 &&
	    bounce_continue(qp, wc))
		return;
	verbs_note_status(qp, wc, queue == &qp->relay.recv);
	/* A completion does not say whether its message was solicited, so take each for that. */
	queue_complete(&qp->relay, queue, position, wc, queue == &qp->relay.recv);
}

static bool reap(struct verbs_qp *qp)
{
	struct ibv_wc wc[RELAY_BATCH];
	uint32_t outstanding =
		queue_outstanding(&qp->relay.send) + queue_outstanding(&qp->relay.recv);
	int room = (int)MIN(outstanding, RELAY_BATCH);

	/* Providers leave some fields alone, and the stack's old bytes must not reach a client. */
	memset(wc, 0, (size_t)room * sizeof(*wc));
	int count = room ? ibv_poll_cq(qp->cq, room, wc) : 0;
	for (int i = 0; i < count; i++)
		pass_on(qp, &wc[i]);
	return count > 0;
}

void verbs_qp_drain(struct verbs_qp *qp)
{
	struct ibv_wc wc[RELAY_BATCH];

	while (ibv_poll_cq(qp->cq, RELAY_BATCH, wc) > 0)
		;
}

static bool post_receives(struct verbs_qp *qp)
{
	struct relay_queue *queue = &qp->relay.recv;
	struct ring_recv entry;
	struct ibv_recv_wr *bad;
	int count = 0;

	for (; count < RELAY_BATCH && queue_outstanding(queue) < qp->recv_depth; count++) {
		enum entry found = queue_peek_recv(&qp->relay, &entry);
		if (found == ENTRY_NONE)
			break;

		/* siw refuses a receive with no SGE. */
		if (!entry.count && provider_context_of(qp)->is_siw)
			entry.sges[entry.count++] = (struct ibv_sge){ 0 };

		struct ibv_recv_wr wr = { RECV_BIT | queue->taken, NULL, entry.sges,
					  (int)entry.count };
		if (found == ENTRY_INVALID || ibv_post_recv(qp->verbs, &wr, &bad) != 0) {
			if (!queue_outstanding(queue))
				queue_fail_next(&qp->relay, queue, IBV_WC_LOC_QP_OP_ERR);
			relay_report(qp->relay.context, IBV_EVENT_QP_FATAL, qp->relay.id);
			enter_error_state(qp);
			return true;
		}
		queue->taken++;
	}
	return count;
}

/* A receive that was posted before a send must not be overtaken by it in the relay. */
static void post_peers_receives(struct verbs_qp *qp)
{
	struct verbs_qp *peer;

	HASH_FIND(hh, provider_context_of(qp)->qps, &qp->peer_qpn, sizeof(qp->peer_qpn), peer);
	if (!peer || peer->state == IBV_QPS_RESET || peer->state == IBV_QPS_ERR)
		return;

	struct relay_srq *srq = peer->relay.srq;
	if (srq ? verbs_srq_post(srq) : post_receives(peer))
		task_wake(srq ? &srq->rings.task : &peer->relay.task);
}

static struct relay_mr *any_mr_in_pd(const struct relay_qp *qp)
{
	struct relay_mr *mr = qp->context->mrs;

	while (mr && mr->pd != qp->pd)
		mr = mr->hh.next;
	return mr;
}

static bool fill_bind(struct verbs_qp *qp, const struct ring_send *entry, struct ibv_send_wr *wr)
{
	struct relay_mw *mw = relay_find_mw(&qp->relay, entry->immediate);
	struct relay_mr *mr = relay_find_mr(&qp->relay, entry->bind.lkey);

	if (!mw || entry->rkey >> MW_KEY_BITS != mw->index || (entry->bind.length && !mr))
		return false;
	wr->imm_data = 0;
	wr->bind_mw.mw = mw->verbs;
	wr->bind_mw.rkey = entry->rkey;
	wr->bind_mw.bind_info = (struct ibv_mw_bind_info){ NULL, entry->remote_addr,
							   entry->bind.length, entry->bind.access };
	mw->verbs->rkey = entry->immediate;
	/* Some providers use the MR even to unbind; give them the last, or any that could be. */
	if (mr)
		mw->bound_lkey = mr->lkey;
	else if (!(mr = relay_find_mr(&qp->relay, mw->bound_lkey)))
		mr = any_mr_in_pd(&qp->relay);
	wr->bind_mw.bind_info.mr = mr ? mr->verbs : NULL;
	return wr->bind_mw.bind_info.mr;
}

static bool fill_datagram(struct verbs_qp *qp, const struct ring_send *entry,
			  struct ibv_send_wr *wr)
{
	const struct relay_ah *ah = relay_find_ah(&qp->relay, entry->datagram.ah);

	wr->wr.ud.ah = ah ? ah->verbs : NULL;
	wr->wr.ud.remote_qpn = entry->rkey & QPN_MASK;
	wr->wr.ud.remote_qkey = entry->datagram.qkey;
	return ah;
}

/* Returns the status with which the request must fail, or success. */
static enum ibv_wc_status fill(struct verbs_qp *qp, struct send_request *request,
			       struct ibv_sge *inline_sge, struct ibv_send_wr *wr)
{
	struct ring_send *entry = &request->entry;

	*wr = (struct ibv_send_wr){
		.wr_id = qp->relay.send.taken,
		.sg_list = request_sges(request),
		.num_sge = (int)request->sge_count,
		.opcode = entry->opcode,
		/* Else, if the provider refused the next, nothing would say that this is done. */
		.send_flags = entry->flags | IBV_SEND_SIGNALED,
		.imm_data = entry->immediate,
	};
	/* The provider reads inline data in the daemon's memory, so point it only at the copy. */
	if (entry->flags & IBV_SEND_INLINE) {
		*inline_sge = (struct ibv_sge){ (uintptr_t)entry->bytes, request->length, 0 };
		wr->sg_list = inline_sge;
		wr->num_sge = request->length > 0;
	}
	if (qp->relay.type == IBV_QPT_UD)
		return fill_datagram(qp, entry, wr) ? IBV_WC_SUCCESS : IBV_WC_LOC_QP_OP_ERR;
	if (opcode_is_atomic(entry->opcode)) {
		wr->wr.atomic.remote_addr = entry->remote_addr;
		wr->wr.atomic.compare_add = entry->atomic.compare_add;
		wr->wr.atomic.swap = entry->atomic.swap;
		wr->wr.atomic.rkey = entry->rkey;
	} else {
		wr->wr.rdma.remote_addr = entry->remote_addr;
		wr->wr.rdma.rkey = entry->rkey;
	}
	/* must_wait() has seen to it, and siw refuses it on a read. */
	if (provider_context_of(qp)->is_siw)
		wr->send_flags &= ~(unsigned int)IBV_SEND_FENCE;
	if (bounce_is_needed(qp, request))
		return bounce_begin(qp, request, wr);
	if (entry->opcode == IBV_WR_BIND_MW && !fill_bind(qp, entry, wr))
		return IBV_WC_MW_BIND_ERR;
	/* Not every driver checks whose key it is asked to invalidate. */
	if (entry->opcode == IBV_WR_LOCAL_INV && !relay_find_mw(&qp->relay, entry->immediate))
		return IBV_WC_LOC_QP_OP_ERR;
	return IBV_WC_SUCCESS;
}

static bool write_atomically(struct verbs_qp *qp, const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp->verbs);

	if (!extended)
		return false;
	ibv_wr_start(extended);
	extended->wr_id = wr->wr_id;
	extended->wr_flags = wr->send_flags & ~(unsigned int)IBV_SEND_INLINE;
	ibv_wr_atomic_write(extended, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr,
			    (const void *)(uintptr_t)wr->sg_list->addr);
	return ibv_wr_complete(extended) == 0;
}

/* Returns how many the provider took. */
static uint32_t submit(struct verbs_qp *qp, struct ibv_send_wr *wrs, uint32_t count)
{
	struct ibv_send_wr *bad = NULL;

	if (wrs->opcode == IBV_WR_BIND_MW && wrs->bind_mw.mw->type == IBV_MW_TYPE_1) {
		struct ibv_mw_bind bind = { wrs->wr_id, wrs->send_flags, wrs->bind_mw.bind_info };

		return ibv_bind_mw(qp->verbs, wrs->bind_mw.mw, &bind) == 0;
	}
	if (wrs->opcode == IBV_WR_ATOMIC_WRITE)
		return write_atomically(qp, wrs);
	/* siw's provider returns 0 if it took the first, and `bad` alone tells of the rest. */
	if (ibv_post_send(qp->verbs, wrs, &bad) == 0 && !bad)
		return count;
	return bad ? (uint32_t)(bad - wrs) : 0;
}

/* On iWARP the kernel moves the QP to RTS unannounced. siw may not say, but refuses by itself. */
static bool may_send(struct verbs_qp *qp)
{
	struct ibv_qp_init_attr unused;
	struct ibv_qp_attr attr;

	if (qp->state < IBV_QPS_RTS &&
	    (provider_context_of(qp)->is_siw ||
	     (ibv_query_qp(qp->verbs, &attr, IBV_QP_STATE, &unused) == 0 &&
	      attr.qp_state >= IBV_QPS_RTS)))
		qp->state = IBV_QPS_RTS;
	return qp->state >= IBV_QPS_RTS;
}

/* siw completes a send or a write at once, even while a read that came before it is under way. */
static bool must_wait(const struct verbs_qp *qp, const struct ring_send *entry)
{
	const struct relay_queue *queue = &qp->relay.send;

	return provider_context_of(qp)->is_siw &&
	       qp->last_read - 1 - queue->retired < queue_outstanding(queue) &&
	       (entry->opcode != IBV_WR_RDMA_READ || entry->flags & IBV_SEND_FENCE);
}

static enum ibv_wc_status refusal_of(const struct ibv_send_wr *wr)
{
	/* siw says so while its connection closes. */
	if (errno == ENOTCONN)
		return IBV_WC_WR_FLUSH_ERR;
	return wr->opcode == IBV_WR_BIND_MW ? IBV_WC_MW_BIND_ERR : IBV_WC_LOC_QP_OP_ERR;
}

static bool post_sends(struct verbs_qp *qp)
{
	struct relay_queue *queue = &qp->relay.send;
	struct send_request requests[RELAY_BATCH];
	struct ibv_sge inline_sges[RELAY_BATCH];
	struct ibv_send_wr wrs[RELAY_BATCH];
	uint32_t count = 0;

	while (count < RELAY_BATCH && queue_outstanding(queue) < qp->send_depth &&
	       !qp->send_failure && !is_bouncing(qp)) {
		const struct ring_send *entry = &requests[count].entry;
		enum entry found = queue_peek_send(&qp->relay, &requests[count]);
		/* An atomic write and a bind of type 1 are calls of their own. */
		bool goes_alone = found == ENTRY_VALID && (entry->opcode == IBV_WR_BIND_MW ||
							   entry->opcode == IBV_WR_ATOMIC_WRITE);

		if (found == ENTRY_NONE || (goes_alone && count) || must_wait(qp, entry))
			break;
		qp->send_failure =
			found == ENTRY_VALID && may_send(qp)
				? fill(qp, &requests[count], &inline_sges[count], &wrs[count])
				: IBV_WC_LOC_QP_OP_ERR;
		if (qp->send_failure)
			break;
		if (count)
			wrs[count - 1].next = &wrs[count];
		queue->taken++;
		if (entry->opcode == IBV_WR_RDMA_READ)
			qp->last_read = queue->taken;
		if (++count && goes_alone)
			break;
	}
	if (!count)
		return false;
	post_peers_receives(qp);
	errno = 0;

	uint32_t posted = submit(qp, wrs, count);
	for (uint32_t i = 0; i < posted; i++)
		queue_count_send(&qp->relay, &requests[i]);
	if (posted < count) {
		queue->taken -= count - posted;
		qp->send_failure = refusal_of(&wrs[posted]);
		if (qp->bounce)
			qp->bounce->busy = false;
	}
	return true;
}

/*
 * siw flushes once, as its QP fails, and never looks at what it is given after that. So what has
 * not completed once it has stopped never will.
 */
static bool flush_forgotten(struct verbs_qp *qp, struct relay_queue *queue)
{
	int count = 0;

	for (; count < RELAY_BATCH && queue_outstanding(queue); count++)
		queue_complete(&qp->relay, queue, queue->retired,
			       &(struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR }, false);
	return count;
}

/*
 * A message that finds no receive is lost on UC and UD, and on iWARP ends the connection. So a
 * client's post must not return before the device has the receive. It does not wait for a failed
 * QP, or behind a full queue of the device that is shorter than the ring.
 */
static void tell_of_receives(struct verbs_qp *qp)
{
	struct relay_qp *relay = &qp->relay;
	bool takes_more = qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_ERR &&
			  (qp->recv_depth >= relay->recv.shape.depth ||
			   queue_outstanding(&relay->recv) < qp->recv_depth);

	ring_store(&relay->receipt->taken, relay->recv.taken);
	ring_store(&relay->receipt->awaited, takes_more);
}

static bool take_turn(struct verbs_qp *qp)
{
	struct relay_qp *relay = &qp->relay;
	bool worked = reap(qp);
	bool has_slot =
		pacing_admits(relay, qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_ERR);

	if (qp->state == IBV_QPS_RESET)
		return worked;
	if (!worked && qp->stopped && provider_context_of(qp)->is_siw) {
		worked |= flush_forgotten(qp, &relay->send);
		worked |= flush_forgotten(qp, &relay->recv);
	}
	if (qp->state != IBV_QPS_ERR)
		worked |= post_receives(qp);
	if (qp->state != IBV_QPS_ERR && has_slot)
		worked |= post_sends(qp);
	if (qp->state != IBV_QPS_ERR && qp->send_failure && !queue_outstanding(&relay->send)) {
		/* As on a device, whoever sees the failure must also see the new state. */
		enter_error_state(qp);
		queue_fail_next(relay, &relay->send, qp->send_failure);
		worked = true;
	}
	if (relay->corrupt && qp->state != IBV_QPS_ERR) {
		enter_error_state(qp);
		worked = true;
	}
	if (qp->state == IBV_QPS_ERR) {
		worked |= queue_flush(relay, &relay->send);
		worked |= queue_flush(relay, &relay->recv);
	}
	return worked;
}

static bool serve(struct task *task)
{
	struct verbs_qp *qp = qp_of(task);
	bool worked = take_turn(qp);

	if (qp->relay.receipt)
		tell_of_receives(qp);
	return worked;
}

static void prepare_sleep(struct task *task)
{
	struct verbs_qp *qp = qp_of(task);

	ibv_req_notify_cq(qp->cq, 0);
	queues_prepare_sleep(task);
}

const struct task_ops verbs_task_ops = { serve, prepare_sleep, queues_awake };
