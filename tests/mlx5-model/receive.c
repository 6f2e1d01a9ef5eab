// SPDX-License-Identifier: GPL-2.0 OR MIT
/* How the adapter takes receives, from a QP's own ring or from its SRQ. */
#include "engine.h"

static u16 waiting_in(struct model_srq *srq)
{
	return be32_to_cpu(smp_load_acquire(&srq->record[0])) - srq->taken;
}

/* An SRQ's slots are a linked list, as they complete in any order. */
static struct mlx5_wqe_srq_next_seg *head_of(struct model_srq *srq)
{
	return (void *)(srq->ring.bytes + (srq->head << srq->shift));
}

bool has_receive(struct model_qp *qp)
{
	if (qp->ib.srq)
		return waiting_in(to_model(srq, qp->ib.srq));
	return qp->recv_count &&
	       qp->recv_next != (u16)be32_to_cpu(smp_load_acquire(&qp->record[0]));
}

static bool gather_shared(struct model_qp *qp, struct model_srq *srq, struct spans *spans)
{
	u8 *slot = (u8 *)head_of(srq);

	return gather(qp, srq->ib.pd, slot + sizeof(struct mlx5_wqe_srq_next_seg),
		      slot + (1 << srq->shift), IB_ACCESS_LOCAL_WRITE, spans);
}

static bool gather_own(struct model_qp *qp, struct spans *spans)
{
	u8 *slot = qp->ring.bytes + ((qp->recv_next & (qp->recv_count - 1)) << qp->recv_shift);

	return gather(qp, qp->ib.pd, slot, slot + (1 << qp->recv_shift), IB_ACCESS_LOCAL_WRITE,
		      spans);
}

static u16 take_shared(struct model_srq *srq)
{
	struct ib_event event = { &model->ib, { .srq = &srq->ib }, IB_EVENT_SRQ_LIMIT_REACHED };
	u16 position = srq->head;

	srq->head = be16_to_cpu(head_of(srq)->next_wqe_index) & (srq->count - 1);
	srq->taken++;
	if (waiting_in(srq) < srq->limit) {
		srq->limit = 0;
		if (srq->ib.event_handler)
			srq->ib.event_handler(&event, srq->ib.srq_context);
	}
	return position;
}

/* Gives the position by which a CQE names the receive. */
static u16 take_receive(struct model_qp *qp)
{
	return qp->ib.srq ? take_shared(to_model(srq, qp->ib.srq)) : qp->recv_next++;
}

static void fail_receive(struct model_qp *qp, u8 syndrome)
{
	qp->attr.qp_state = IB_QPS_ERR;
	complete_with_error(qp->ib.recv_cq, qp, MLX5_CQE_RESP_ERR, take_receive(qp), syndrome);
}

int open_receive(struct model_qp *qp, u64 length, struct spans *spans)
{
	if (!has_receive(qp))
		return WAIT_FOR_RECEIVE;
	if (qp->ib.srq ? !gather_shared(qp, to_model(srq, qp->ib.srq), spans)
		       : !gather_own(qp, spans)) {
		fail_receive(qp, SYNDROME(LOCAL_PROT_ERR));
		return SYNDROME(REMOTE_OP_ERR);
	}
	if (length > spans->length) {
		fail_receive(qp, SYNDROME(LOCAL_LENGTH_ERR));
		return SYNDROME(REMOTE_INVAL_REQ_ERR);
	}
	return 0;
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

void complete_receive(struct model_qp *qp, const struct request *request, u32 length,
		      struct outcome *outcome)
{
	const struct mlx5_wqe_ctrl_seg *control = &request->control;
	u8 kind = receive_kind(request->opcode);

	outcome->cqe.byte_cnt = cpu_to_be32(length);
	outcome->cqe.immediate = kind == MLX5_CQE_RESP_SEND ? 0 : control->imm;
	outcome->cqe.flags_rqpn |= cpu_to_be32(be32_to_cpu(control->qpn_ds) >> 8);
	outcome->cqe.wqe_counter = cpu_to_be16(take_receive(qp));
	outcome->solicited = control->fm_ce_se & MLX5_WQE_CTRL_SOLICITED;
	complete_on(qp->ib.recv_cq, qp, outcome, kind);
}

/* An SRQ's receives stay for its other QPs. The failed one only says that it will take no more. */
bool flush_receive(struct model_qp *qp)
{
	if (qp->ib.srq && !qp->has_left_srq) {
		qp->has_left_srq = true;
		raise_qp_event(qp, IB_EVENT_QP_LAST_WQE_REACHED);
	}
	if (qp->ib.srq || !has_receive(qp))
		return false;
	fail_receive(qp, SYNDROME(WR_FLUSH_ERR));
	return true;
}
