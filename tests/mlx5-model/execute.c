// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What one work request does, at both ends of its connection. */
#include "engine.h"

/* The engine is one thread, and these are too large for its stack. */
static struct spans local, remote;

/* The responder of UC drops what it cannot take, and goes on. */
static int refuse(struct model_qp *peer, u8 syndrome)
{
	bool is_access = syndrome == SYNDROME(REMOTE_ACCESS_ERR);

	if (peer->ib.qp_type == IB_QPT_RC) {
		peer->attr.qp_state = IB_QPS_ERR;
		raise_qp_event(peer, is_access ? IB_EVENT_QP_ACCESS_ERR : IB_EVENT_QP_REQ_ERR);
	}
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

static int do_send(struct model_qp *peer, struct request *request)
{
	struct outcome outcome = {};
	int result = open_receive(peer, local.length, &remote);

	if (result)
		return result;
	if (request->opcode == MLX5_OPCODE_SEND_INVAL) {
		struct model_key *key = find_key(peer->ib.pd, be32_to_cpu(request->control.imm));

		if (!key || key->qpn != peer->ib.qp_num)
			return refuse(peer, SYNDROME(REMOTE_ACCESS_ERR));
		key->is_free = true;
	}
	deliver(&remote, &local, peer->scatter_responder, peer->ib.recv_cq, &outcome);
	complete_receive(peer, request, local.length, &outcome);
	return 0;
}

static int reach(struct model_qp *peer, struct request *request, int access)
{
	struct mlx5_wqe_raddr_seg *target = (void *)(&request->control + 1);
	u8 *bytes = translate(peer, peer->ib.pd, be32_to_cpu(target->rkey),
			      be64_to_cpu(target->raddr), local.length, access);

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
		complete_receive(peer, request, local.length, &outcome);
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
		if (swaps_atomics)
			cpu_to_be64s(&old);
		set_span(&remote, &old, 8);
	}
	outcome->cqe.byte_cnt = cpu_to_be32(local.length);
	deliver(&local, &remote, qp->scatter_requester, qp->ib.send_cq, outcome);
	return 0;
}

enum action {
	NOTHING,
	BIND,
	SEND,
	WRITE_REMOTE,
	FETCH
};

#define RC_ONLY BIT(IB_QPT_RC)
#define CONNECTED (RC_ONLY | BIT(IB_QPT_UC))
#define ANY_TYPE (CONNECTED | BIT(IB_QPT_UD))

/* The header is what comes before the request's data segments, but for a datagram's address. */
static const struct {
	enum action action;
	u32 header;
	u32 qp_types;
} opcodes[U8_MAX + 1] = {
	[MLX5_OPCODE_NOP] = { NOTHING, 16, ANY_TYPE },
	[MLX5_OPCODE_UMR] = { BIND, 16, CONNECTED },
	[MLX5_OPCODE_SEND] = { SEND, 16, ANY_TYPE },
	[MLX5_OPCODE_SEND_IMM] = { SEND, 16, ANY_TYPE },
	[MLX5_OPCODE_SEND_INVAL] = { SEND, 16, CONNECTED },
	[MLX5_OPCODE_RDMA_WRITE] = { WRITE_REMOTE, 32, CONNECTED },
	[MLX5_OPCODE_RDMA_WRITE_IMM] = { WRITE_REMOTE, 32, CONNECTED },
	[MLX5_OPCODE_RDMA_READ] = { FETCH, 32, RC_ONLY },
	[MLX5_OPCODE_ATOMIC_CS] = { FETCH, 48, RC_ONLY },
	[MLX5_OPCODE_ATOMIC_FA] = { FETCH, 48, RC_ONLY },
};

/* The sequence numbers are compared and never advanced. On UC, a message may begin with any. */
static struct model_qp *connected_peer(struct model_qp *qp)
{
	struct model_qp *peer = xa_load(&model->qps, qp->attr.dest_qp_num);

	if (!peer || !is_receiving(peer) || peer->ib.qp_type != qp->ib.qp_type ||
	    peer->attr.dest_qp_num != qp->ib.qp_num)
		return NULL;
	return qp->ib.qp_type == IB_QPT_UC || peer->attr.rq_psn == qp->attr.sq_psn ? peer : NULL;
}

static int ask_peer(struct model_qp *qp, struct request *request, struct outcome *outcome)
{
	enum action action = opcodes[request->opcode].action;
	struct model_qp *peer = connected_peer(qp);

	if (!peer)
		return WAIT_FOR_PEER;
	if (action == FETCH)
		return do_fetch(qp, peer, request, outcome);
	return action == SEND ? do_send(peer, request) : do_write(qp, peer, request);
}

/* Gives 0, a syndrome, or a reason to wait. */
int execute(struct model_qp *qp, struct request *request, struct outcome *outcome)
{
	enum ib_qp_type type = qp->ib.qp_type;
	enum action action = opcodes[request->opcode].action;
	u32 header = opcodes[request->opcode].header;
	int result;

	if (type == IB_QPT_UD && action == SEND)
		header += sizeof(struct mlx5_av);
	if (!(opcodes[request->opcode].qp_types & BIT(type)) || request->size < header)
		return SYNDROME(LOCAL_QP_OP_ERR);
	if (action == NOTHING)
		return 0;
	if (action == BIND)
		return bind_window(qp, request);
	if (!gather(qp, qp->ib.pd, request->bytes + header, request->bytes + request->size,
		    action == FETCH ? IB_ACCESS_LOCAL_WRITE : 0, &local))
		return SYNDROME(LOCAL_PROT_ERR);
	if (type == IB_QPT_UD)
		return send_datagram(qp, request, &local);
	result = ask_peer(qp, request, outcome);
	/* Only RC hears from its peer. */
	return type == IB_QPT_RC ? result : 0;
}
