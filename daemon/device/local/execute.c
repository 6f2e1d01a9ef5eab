/* Carrying out requests in memory. The order of the checks, and their statuses, are rxe's. */
#include "daemon/device/local/datagram.h"
#include "daemon/device/local/memory.h"
#include "daemon/device/local/receive.h"
#include "daemon/device/qp-rules.h"

#define BYTES_PER_TURN MIB
#define RNR_RETRY_FOR_EVER 7
#define ACK_TIMEOUT_UNIT_NS 4096ULL
#define RNR_TIMER_UNIT_NS 10000ULL

static const struct {
	enum ibv_wc_opcode completion;
	uint32_t right;
	bool immediate;
} opcodes[] = {
	[IBV_WR_RDMA_WRITE] = { IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, false },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, true },
	[IBV_WR_SEND] = { IBV_WC_SEND, 0, false },
	[IBV_WR_SEND_WITH_IMM] = { IBV_WC_SEND, 0, true },
	[IBV_WR_RDMA_READ] = { IBV_WC_RDMA_READ, IBV_ACCESS_REMOTE_READ, false },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { IBV_WC_COMP_SWAP, IBV_ACCESS_REMOTE_ATOMIC, false },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { IBV_WC_FETCH_ADD, IBV_ACCESS_REMOTE_ATOMIC, false },
	[IBV_WR_LOCAL_INV] = { IBV_WC_LOCAL_INV, 0, false },
	[IBV_WR_BIND_MW] = { IBV_WC_BIND_MW, 0, false },
	[IBV_WR_SEND_WITH_INV] = { IBV_WC_SEND, 0, false },
	[IBV_WR_ATOMIC_WRITE] = { IBV_WC_ATOMIC_WRITE, IBV_ACCESS_REMOTE_WRITE, false },
};

/* The timer's code counts 1, 2, 3, 4, 6, 8, 12 and so on, with 0 as the longest. */
static uint64_t rnr_delay_ns(unsigned int code)
{
	code = code ? code : 32;
	return RNR_TIMER_UNIT_NS * (code == 1 ? 1 : (2ULL + code % 2) << (code / 2 - 1));
}

static enum ibv_wc_status wait_for_peer(struct local_qp *qp)
{
	uint64_t limit_ns = (ACK_TIMEOUT_UNIT_NS << qp->attr.timeout) * (qp->attr.retry_cnt + 1U);

	return wait_for(qp, WAIT_PEER, qp->attr.timeout ? limit_ns : UINT64_MAX,
			IBV_WC_RETRY_EXC_ERR);
}

static enum ibv_wc_status wait_for_receive(struct turn *turn)
{
	unsigned int retries = turn->qp->attr.rnr_retry;
	uint64_t limit_ns = retries * rnr_delay_ns(turn->peer->attr.min_rnr_timer);

	if (is_unreliable(&turn->qp->relay))
		return receive_await_briefly(turn);
	receive_await(turn);
	return wait_for(turn->qp, WAIT_RECEIVE,
			retries == RNR_RETRY_FOR_EVER ? UINT64_MAX : limit_ns,
			IBV_WC_RNR_RETRY_EXC_ERR);
}

/* The peer fails too. `of_receive`, unless it is success, goes to the receive that was in use. */
static enum ibv_wc_status refuse(struct turn *turn, enum ibv_wc_status status,
				 enum ibv_wc_status of_receive)
{
	local_set_state(turn->peer, IBV_QPS_ERR);
	if (of_receive != IBV_WC_SUCCESS)
		receive_fail(turn->peer, of_receive);
	return is_unreliable(&turn->qp->relay) ? IBV_WC_SUCCESS : status;
}

/* A UC peer drops the write and carries on. It cannot put a receive back into an SRQ. */
static enum ibv_wc_status refuse_write(struct turn *turn, bool took_receive)
{
	if (!is_unreliable(&turn->qp->relay))
		return refuse(turn, IBV_WC_REM_ACCESS_ERR,
			      took_receive ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS);
	if (took_receive && turn->peer->relay.srq)
		receive_fail(turn->peer, IBV_WC_REM_ACCESS_ERR);
	return IBV_WC_SUCCESS;
}

static void complete_receive(struct turn *turn, enum ibv_wc_opcode opcode)
{
	receive_complete(
		turn, &(struct ibv_wc){ .opcode = opcode, .byte_len = turn->qp->request.length });
}

/* The packets that lie wholly before a bad SGE leave before the request fails. */
static uint64_t sendable(const struct local_qp *qp, const struct span *source)
{
	return source->length < qp->request.length
		       ? round_down(source->length, mtu_bytes(qp->attr.path_mtu))
		       : source->length;
}

static enum ibv_wc_status deliver_send(struct turn *turn, const struct span *source)
{
	const struct send_request *request = &turn->qp->request;
	struct relay_qp *peer = &turn->peer->relay;
	struct span target;
	enum entry found = receive_take(turn->peer);

	if (found == ENTRY_NONE)
		return wait_for_receive(turn);
	if (found == ENTRY_INVALID)
		return refuse(turn, IBV_WC_REM_OP_ERR, IBV_WC_LOC_QP_OP_ERR);

	/* Of a message that is too long, the packets that fit whole arrive. */
	uint64_t capacity = receive_capacity(turn->peer);
	uint64_t sent = sendable(turn->qp, source);
	uint64_t fitting = sent <= capacity
				   ? sent
				   : round_down(capacity, mtu_bytes(turn->peer->attr.path_mtu));
	receive_span(&target, turn->peer, (uint32_t)fitting);
	if (!copy_on(turn, &target, source, target.length))
		return UNFINISHED;
	if (target.length < sent)
		return refuse(turn, IBV_WC_REM_OP_ERR, IBV_WC_LOC_QP_OP_ERR);
	if (sent < request->length)
		return IBV_WC_LOC_QP_OP_ERR;
	/* The message has arrived, so a key that cannot be invalidated fails only the peer. */
	if (request->entry.opcode == IBV_WR_SEND_WITH_INV &&
	    !local_invalidate(peer, request->entry.immediate))
		return refuse(turn, IBV_WC_SUCCESS, IBV_WC_REM_INV_REQ_ERR);
	complete_receive(turn, IBV_WC_RECV);
	return IBV_WC_SUCCESS;
}

static enum ibv_wc_status deliver_write(struct turn *turn, const struct span *source)
{
	const struct send_request *request = &turn->qp->request;
	const struct ring_send *entry = &request->entry;
	struct relay_qp *peer = &turn->peer->relay;
	bool immediate = opcodes[entry->opcode].immediate;
	uint32_t mtu = mtu_bytes(turn->qp->attr.path_mtu);
	/* The last packet takes the receive, and the first has its key checked. */
	bool receive_first = immediate && request->length <= mtu;
	struct span target;

	if (receive_first && receive_take(turn->peer) == ENTRY_NONE)
		return wait_for_receive(turn);
	if (!span_of_remote(&target, peer, entry->rkey, entry->remote_addr, request->length,
			    IBV_ACCESS_REMOTE_WRITE))
		return refuse_write(turn, receive_first);
	if (source->length < request->length)
		return copy_on(turn, &target, source, sendable(turn->qp, source))
			       ? IBV_WC_LOC_QP_OP_ERR
			       : UNFINISHED;
	if (immediate && receive_take(turn->peer) == ENTRY_NONE) {
		uint64_t early = round_down(MAX(request->length, 1U) - 1, mtu);

		if (turn->qp->bytes_done < early && !copy_on(turn, &target, source, early))
			return UNFINISHED;
		return wait_for_receive(turn);
	}
	if (!copy_on(turn, &target, source, request->length))
		return UNFINISHED;
	if (immediate)
		complete_receive(turn, IBV_WC_RECV_RDMA_WITH_IMM);
	return IBV_WC_SUCCESS;
}

/* Returns whether it has run. Its result may take more turns to land, and it must run only once. */
static bool run_atomic(struct turn *turn, const struct span *word)
{
	struct local_qp *qp = turn->qp;

	if (qp->atomic_has_run)
		return true;
	stop_waiting(qp);

	enum copy_status status =
		party_run_atomic(&qp->device->copiers, &qp->party, &turn->peer->party, word,
				 &qp->request.entry, &qp->atomic_result);
	turn->peer_failed = status == COPY_BAD_TARGET;
	qp->atomic_has_run = status == COPY_DONE;
	return qp->atomic_has_run;
}

/* A read, or an atomic. An atomic write is one whose result goes nowhere. */
static enum ibv_wc_status fetch(struct turn *turn, uint32_t right)
{
	struct send_request *request = &turn->qp->request;
	const struct ring_send *entry = &request->entry;
	bool is_atomic = entry->opcode != IBV_WR_RDMA_READ;
	uint32_t length = is_atomic ? sizeof(uint64_t) : request->length;
	struct span source;
	struct span target;

	if (!turn->peer->attr.max_dest_rd_atomic)
		return refuse(turn, IBV_WC_REM_INV_REQ_ERR, IBV_WC_SUCCESS);
	if (!span_of_remote(&source, &turn->peer->relay, entry->rkey, entry->remote_addr, length,
			    right))
		return refuse(turn, IBV_WC_REM_ACCESS_ERR, IBV_WC_SUCCESS);
	if (is_atomic) {
		/* A window that counts from zero can misalign an aligned address. */
		if ((uintptr_t)source.parts[0].start % sizeof(uint64_t))
			return refuse(turn, IBV_WC_REM_INV_REQ_ERR, IBV_WC_SUCCESS);
		if (!run_atomic(turn, &source))
			return UNFINISHED;
		if (entry->opcode == IBV_WR_ATOMIC_WRITE)
			return IBV_WC_SUCCESS;
		span_of_bytes(&source, &turn->qp->atomic_result, length);
	}
	span_of_list(&target, &turn->qp->relay, request_sges(request), request->sge_count, length,
		     IBV_ACCESS_LOCAL_WRITE);
	if (!copy_on(turn, &target, &source, target.length))
		return UNFINISHED;
	return target.length < length ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS;
}

/* Its sender learns only of faults of its own. Any PSN will do at the start of a message. */
static enum ibv_wc_status deliver_unreliably(struct turn *turn, const struct span *source,
					     uint32_t right)
{
	const struct local_qp *peer = turn->peer;
	enum ibv_wc_status status = IBV_WC_SUCCESS;

	if (peer && local_can_receive(peer) && !(right & ~peer->attr.qp_access_flags))
		status = right ? deliver_write(turn, source) : deliver_send(turn, source);
	if (status == IBV_WC_SUCCESS && source->length < turn->qp->request.length)
		return IBV_WC_LOC_QP_OP_ERR;
	return status;
}

static enum ibv_wc_status execute(struct turn *turn)
{
	struct local_qp *qp = turn->qp;
	struct send_request *request = &qp->request;
	struct ring_send *entry = &request->entry;
	uint32_t right = opcodes[entry->opcode].right;
	bool fetches = right == IBV_ACCESS_REMOTE_READ || right == IBV_ACCESS_REMOTE_ATOMIC ||
		       entry->opcode == IBV_WR_ATOMIC_WRITE;
	struct span source;

	turn->fetches = fetches;
	if (entry->flags & RING_SEND_DONE)
		return IBV_WC_SUCCESS;
	if (entry->opcode == IBV_WR_BIND_MW)
		return local_bind(&qp->relay, entry) ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;
	if (entry->opcode == IBV_WR_LOCAL_INV)
		return local_invalidate(&qp->relay, entry->immediate) ? IBV_WC_SUCCESS
								      : IBV_WC_LOC_QP_OP_ERR;
	if (fetches && !qp->attr.max_rd_atomic)
		return UNFINISHED;
	if (entry->flags & IBV_SEND_INLINE)
		span_of_bytes(&source, entry->bytes, request->length);
	else if (!fetches)
		span_of_list(&source, &qp->relay, entry->sges, request->sge_count, request->length,
			     0);
	if (qp->datagram)
		return datagram_send(turn, &source);
	if (!fetches && request->length && !sendable(qp, &source))
		return IBV_WC_LOC_QP_OP_ERR;

	turn->peer = local_peer(qp);
	if (is_unreliable(&qp->relay))
		return deliver_unreliably(turn, &source, right);
	if (!local_answers(turn->peer, qp))
		return wait_for_peer(qp);
	if (right & ~turn->peer->attr.qp_access_flags)
		return refuse(turn, IBV_WC_REM_INV_REQ_ERR, IBV_WC_SUCCESS);
	if (fetches)
		return fetch(turn, right);
	return right ? deliver_write(turn, &source) : deliver_send(turn, &source);
}

/* As if the key were bad, when the memory behind it has been unmapped. */
static enum ibv_wc_status execute_or_fail(struct turn *turn)
{
	struct local_qp *qp = turn->qp;

	turn->own_side_failed = turn->peer_failed = false;

	enum ibv_wc_status status = execute(turn);
	if (turn->own_side_failed)
		return IBV_WC_LOC_PROT_ERR;
	if (!turn->peer_failed)
		return status;
	if (datagram_fail_receiver(qp)) {
		turn->worked = true;
		return UNFINISHED;
	}
	if (opcodes[qp->request.entry.opcode].right)
		return refuse_write(turn, false);
	return refuse(turn, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
}

static void finish(struct local_qp *qp, enum ibv_wc_status status)
{
	const struct send_request *request = &qp->request;
	struct relay_qp *relay = &qp->relay;

	if (status != IBV_WC_SUCCESS) {
		local_set_state(qp, IBV_QPS_ERR);
		queue_fail_next(relay, &relay->send, status);
		return;
	}

	struct ibv_wc wc = {
		.opcode = opcodes[request->entry.opcode].completion,
		.byte_len = request->length,
		.wc_flags = opcodes[request->entry.opcode].immediate ? IBV_WC_WITH_IMM : 0,
	};
	qp->has_request = false;
	stop_waiting(qp);
	queue_complete(relay, &relay->send, relay->send.taken++, &wc, false);
}

static void run_requests(void *argument)
{
	struct turn *turn = argument;
	struct local_qp *qp = turn->qp;

	for (int count = 0; count < RELAY_BATCH && turn->bytes_left; count++) {
		enum entry found = ENTRY_VALID;

		/* In SQD, the request that has begun goes on and no other begins. */
		if (!qp->has_request) {
			found = qp->state == IBV_QPS_RTS ? queue_peek_send(&qp->relay, &qp->request)
							 : ENTRY_NONE;
			qp->has_request = found == ENTRY_VALID;
			qp->bytes_done = 0;
			qp->atomic_has_run = false;
			if (qp->has_request)
				queue_count_send(&qp->relay, &qp->request);
		}

		enum ibv_wc_status status = found == ENTRY_NONE	   ? UNFINISHED
					    : found == ENTRY_VALID ? execute_or_fail(turn)
								   : IBV_WC_LOC_QP_OP_ERR;
		if (status == UNFINISHED)
			return;
		finish(qp, status);
		turn->worked = true;
	}
}

static bool serve(struct task *task)
{
	struct local_qp *qp = container_of(task, struct local_qp, relay.task);
	struct relay_qp *relay = &qp->relay;
	struct turn turn = { .qp = qp, .bytes_left = BYTES_PER_TURN };

	if (qp->state == IBV_QPS_ERR) {
		if (party_has_incoming(&qp->party))
			return false;
		turn.worked = queue_flush(relay, &relay->send);
		return receive_flush(qp) || turn.worked;
	}
	if (!party_is_waiting(&qp->party) &&
	    (qp->has_request || queue_has_entry(relay, &relay->send)) &&
	    !span_guard(run_requests, &turn)) {
		if (!datagram_fail_receiver(qp))
			finish(qp, IBV_WC_LOC_PROT_ERR);
		return true;
	}
	turn.worked |= receive_wake_senders(&qp->waiters, relay);
	if (qp->is_draining && !qp->has_request) {
		qp->is_draining = false;
		relay_report(relay->context, IBV_EVENT_SQ_DRAINED, relay->id);
	}
	if (relay->corrupt && qp->state != IBV_QPS_RESET)
		local_set_state(qp, IBV_QPS_ERR);
	return turn.worked;
}

const struct task_ops local_task_ops = { serve, queues_prepare_sleep, queues_awake };
