// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What one work request does, at both ends of its connection. */
#include "engine.h"

/* The engine is one thread, and these are too large for its stack. */
static struct spans local, remote;

static int refuse(struct model_qp *peer, u8 syndrome)
{
	bool is_access = syndrome == SYNDROME(REMOTE_ACCESS_ERR);
	struct ib_event event = { &model->ib,
				  { .qp = &peer->ib },
				  is_access ? IB_EVENT_QP_ACCESS_ERR : IB_EVENT_QP_REQ_ERR };

	peer->attr.qp_state = IB_QPS_ERR;
	if (peer->ib.event_handler)
		peer->ib.event_handler(&event, peer->ib.qp_context);
	return syndrome;
}

/* Small data goes into the completion and nowhere else, if the QP was made that way. */
static void deliver(struct spans *to, struct spans *from, bool scatter, struct ib_cq *cq,
		    struct outcome *outcome)
{
	if (scatter && from->length <= to_model(cq, cq)->cqe_size / 2) {
		outcome->payload_length = from->length;
		set_span(to, outcome->payload, from->length);
	}
	copy_spans(to, from);
}

bool has_receive(struct model_qp *qp)
{
	return qp->recv_count &&
	       qp->recv_next != (u16)be32_to_cpu(smp_load_acquire(&qp->record[0]));
}

static u8 receive_kind(u8 opcode)
{
	switch (opcode) {
	case MLX5_OPCODE_SEND:
		return MLX5_CQE_RESP_SEND;
	case MLX5_OPCODE_SEND_IMM:
		return MLX5_CQE_RESP_SEND_IMM;
	case MLX5_OPCODE_SEND_INVAL:
		return MLX5_CQE_RESP_SEND_INV;
	default:
		return MLX5_CQE_RESP_WR_IMM;
	}
}

static void complete_receive(struct model_qp *peer, struct request *request,
			     struct outcome *outcome)
{
	struct mlx5_wqe_ctrl_seg *control = &request->control;
	u8 kind = receive_kind(request->opcode);

	outcome->cqe.byte_cnt = cpu_to_be32(local.length);
	outcome->cqe.immediate = kind == MLX5_CQE_RESP_SEND ? 0 : control->imm;
	outcome->cqe.flags_rqpn = cpu_to_be32(peer->attr.dest_qp_num);
	outcome->cqe.wqe_counter = cpu_to_be16(peer->recv_next++);
	outcome->solicited = control->fm_ce_se & MLX5_WQE_CTRL_SOLICITED;
	complete_on(peer->ib.recv_cq, peer, outcome, kind);
}

static int do_send(struct model_qp *peer, struct request *request)
{
	u8 *slot =
		peer->ring.bytes + ((peer->recv_next & (peer->recv_count - 1)) << peer->recv_shift);
	struct outcome outcome = {};

	if (!has_receive(peer))
		return WAIT_FOR_RECEIVE;
	if (!gather(peer, slot, slot + (1 << peer->recv_shift), IB_ACCESS_LOCAL_WRITE, &remote)) {
		fail_receive(peer, SYNDROME(LOCAL_PROT_ERR));
		return SYNDROME(REMOTE_OP_ERR);
	}
	if (local.length > remote.length) {
		fail_receive(peer, SYNDROME(LOCAL_LENGTH_ERR));
		return SYNDROME(REMOTE_INVAL_REQ_ERR);
	}
	if (request->opcode == MLX5_OPCODE_SEND_INVAL) {
		struct model_key *key = find_key(peer, be32_to_cpu(request->control.imm));

		if (!key || key->qpn != peer->ib.qp_num)
			return refuse(peer, SYNDROME(REMOTE_ACCESS_ERR));
		key->is_free = true;
	}
	deliver(&remote, &local, peer->scatter_responder, peer->ib.recv_cq, &outcome);
	complete_receive(peer, request, &outcome);
	return 0;
}

static int reach(struct model_qp *peer, struct request *request, int access)
{
	struct mlx5_wqe_raddr_seg *target = (void *)(&request->control + 1);
	u8 *bytes = translate(peer, be32_to_cpu(target->rkey), be64_to_cpu(target->raddr),
			      local.length, access);

	if (!(peer->attr.qp_access_flags & access))
		return refuse(peer, SYNDROME(REMOTE_INVAL_REQ_ERR));
	if (!bytes && local.length)
		return refuse(peer, SYNDROME(REMOTE_ACCESS_ERR));
	set_span(&remote, bytes, local.length);
	return 0;
}

static int do_write(struct model_qp *qp, struct model_qp *peer, struct request *request)
{
	bool immediate = request->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
	struct outcome outcome = {};
	int result = immediate && !has_receive(peer) ? WAIT_FOR_RECEIVE
						     : reach(peer, request, IB_ACCESS_REMOTE_WRITE);

	if (result)
		return result;
	copy_spans(&remote, &local);
	if (local.length && has_fault(qp->is_raw, FAULT_CORRUPT_WRITE))
		remote.list[0].bytes[local.length / 2] ^= 0xff;
	if (immediate)
		complete_receive(peer, request, &outcome);
	return 0;
}

static int do_fetch(struct model_qp *qp, struct model_qp *peer, struct request *request,
		    struct outcome *outcome)
{
	struct mlx5_wqe_atomic_seg *operands = (void *)(request->bytes + 32);
	bool atomic = request->opcode != MLX5_OPCODE_RDMA_READ;
	int result = reach(peer, request, atomic ? IB_ACCESS_REMOTE_ATOMIC : IB_ACCESS_REMOTE_READ);
	u64 *word = (u64 *)remote.list[0].bytes, old;

	if (result)
		return result;
	if (atomic) {
		if (local.length != 8 || !IS_ALIGNED((unsigned long)word, 8))
			return refuse(peer, SYNDROME(REMOTE_INVAL_REQ_ERR));
		if (request->opcode == MLX5_OPCODE_ATOMIC_FA)
			old = atomic64_fetch_add(be64_to_cpu(operands->swap_add),
						 (atomic64_t *)word);
		else
			old = cmpxchg(word, be64_to_cpu(operands->compare),
				      be64_to_cpu(operands->swap_add));
		set_span(&remote, &old, 8);
	}
	outcome->cqe.byte_cnt = cpu_to_be32(local.length);
	deliver(&local, &remote, qp->scatter_requester, qp->ib.send_cq, outcome);
	return 0;
}

enum action {
	UNKNOWN,
	SEND,
	WRITE_REMOTE,
	FETCH
};

/* The header is what comes before the request's data segments. */
static const struct {
	enum action action;
	u32 header;
} opcodes[U8_MAX + 1] = {
	[MLX5_OPCODE_SEND] = { SEND, 16 },
	[MLX5_OPCODE_SEND_IMM] = { SEND, 16 },
	[MLX5_OPCODE_SEND_INVAL] = { SEND, 16 },
	[MLX5_OPCODE_RDMA_WRITE] = { WRITE_REMOTE, 32 },
	[MLX5_OPCODE_RDMA_WRITE_IMM] = { WRITE_REMOTE, 32 },
	[MLX5_OPCODE_RDMA_READ] = { FETCH, 32 },
	[MLX5_OPCODE_ATOMIC_CS] = { FETCH, 48 },
	[MLX5_OPCODE_ATOMIC_FA] = { FETCH, 48 },
};

/* The sequence numbers are compared and never advanced. */
static struct model_qp *connected_peer(struct model_qp *qp)
{
	struct model_qp *peer = xa_load(&model->qps, qp->attr.dest_qp_num);

	if (!peer || (peer->attr.qp_state != IB_QPS_RTR && peer->attr.qp_state != IB_QPS_RTS) ||
	    peer->attr.dest_qp_num != qp->ib.qp_num || peer->attr.rq_psn != qp->attr.sq_psn)
		return NULL;
	return peer;
}

/* Gives 0, a syndrome, or a reason to wait. */
int execute(struct model_qp *qp, struct request *request, struct outcome *outcome)
{
	enum action action = opcodes[request->opcode].action;
	u32 header = opcodes[request->opcode].header;
	struct model_qp *peer = connected_peer(qp);

	if (request->opcode == MLX5_OPCODE_NOP)
		return 0;
	if (request->opcode == MLX5_OPCODE_UMR)
		return bind_window(qp, request);
	if (action == UNKNOWN || request->size < header)
		return SYNDROME(LOCAL_QP_OP_ERR);
	if (!gather(qp, request->bytes + header, request->bytes + request->size,
		    action == FETCH ? IB_ACCESS_LOCAL_WRITE : 0, &local))
		return SYNDROME(LOCAL_PROT_ERR);
	if (!peer)
		return WAIT_FOR_PEER;
	if (action == FETCH)
		return do_fetch(qp, peer, request, outcome);
	return action == SEND ? do_send(peer, request) : do_write(qp, peer, request);
}
