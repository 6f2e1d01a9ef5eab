// SPDX-License-Identifier: GPL-2.0 OR MIT
/* How the adapter writes CQEs and raises their events. */
#include "engine.h"

#define SCATTER_32 4 /* in op_own */
#define SCATTER_64 8

COUNTER(scattered);
COUNTER(stale_arms); /* had the wrong sequence number */

static void notify(struct model_cq *cq)
{
	cq->armed = false;
	cq->events++;
	if (cq->ib.comp_handler && !has_fault(cq->is_raw, FAULT_NO_EVENTS))
		cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
}

static u32 unpolled(struct model_cq *cq)
{
	return (cq->produced - be32_to_cpu(smp_load_acquire(&cq->record[0]))) & 0xffffff;
}

static u8 *next_slot(struct model_cq *cq)
{
	return cq->ring.bytes + (size_t)(cq->produced & (cq->entries - 1)) * cq->cqe_size;
}

/* A CQ that has once been too full takes nothing more. */
static bool has_room(struct model_cq *cq)
{
	struct ib_event event = { &model->ib, { .cq = &cq->ib }, IB_EVENT_CQ_ERR };

	if (!cq->overrun && unpolled(cq) >= cq->entries) {
		cq->overrun = true;
		if (cq->ib.event_handler)
			cq->ib.event_handler(&event, cq->ib.cq_context);
	}
	return !cq->overrun;
}

void complete_on(struct ib_cq *ib_cq, struct model_qp *qp, struct outcome *outcome, u8 kind)
{
	struct model_cq *cq = to_model(cq, ib_cq);
	u8 *slot = next_slot(cq);
	u8 *cqe = slot + cq->cqe_size - 64;
	u8 op_own = kind << 4 | !!(cq->produced & cq->entries);

	if (!has_room(cq))
		return;
	outcome->cqe.srqn = cpu_to_be32(qp->user_index);
	outcome->cqe.sop_drop_qpn |= cpu_to_be32(qp->ib.qp_num);
	memcpy(cqe, &outcome->cqe, 63);
	if (outcome->payload_length) {
		bool small = outcome->payload_length <= 32;

		memcpy(small ? cqe : slot, outcome->payload, outcome->payload_length);
		op_own |= small ? SCATTER_32 : SCATTER_64;
		scattered++;
	}
	smp_store_release(&cqe[63], op_own | outcome->solicited << 1);
	cq->produced++;
	if (outcome->solicited || kind >= MLX5_CQE_REQ_ERR)
		cq->solicited_at = cq->produced;
	if (cq->armed && (!cq->solicited_only || cq->solicited_at == cq->produced))
		notify(cq);
}

void complete_with_error(struct ib_cq *cq, struct model_qp *qp, u8 kind, u16 position, u8 syndrome)
{
	struct outcome outcome = { .cqe.wqe_counter = cpu_to_be16(position) };

	((struct mlx5_err_cqe *)&outcome.cqe)->syndrome = syndrome;
	complete_on(cq, qp, &outcome, kind);
}

void raise_qp_event(struct model_qp *qp, enum ib_event_type type)
{
	struct ib_event event = { &model->ib, { .qp = &qp->ib }, type };

	if (qp->ib.event_handler)
		qp->ib.event_handler(&event, qp->ib.qp_context);
}

/*
 * A last CQE in the old ring tells software how many to copy to the new. On success, `ring` is the
 * old one.
 */
int switch_ring(struct model_cq *cq, struct pinned *ring, u32 entries)
{
	if (cq->overrun || unpolled(cq) >= min(entries, cq->entries))
		return -EINVAL;
	smp_store_release(&next_slot(cq)[cq->cqe_size - 1],
			  MLX5_CQE_RESIZE_CQ << 4 | !!(cq->produced & cq->entries));
	cq->produced++;
	cq->entries = entries;
	swap(cq->ring, *ring);
	return 0;
}

void take_arming(struct model_cq *cq)
{
	struct model_uar *uar = xa_load(&model->uars, cq->uar);
	__be32 word = uar && uar->arm_rung ? xchg(&cq->record[1], ARM_TAKEN) : ARM_TAKEN;
	u32 arm = be32_to_cpu(word), unseen = (cq->produced - arm) & 0xffffff;

	if (word == ARM_TAKEN)
		return;
	if ((arm >> 28 & 3) != (cq->events & 3)) {
		stale_arms++;
		return;
	}
	cq->solicited_only = arm & MLX5_CQ_DB_REQ_NOT_SOL && (!cq->armed || cq->solicited_only);
	cq->armed = true;
	/* Completions past the index in the doorbell raise the event at once. */
	if (cq->solicited_only ? cq->produced - cq->solicited_at < unseen : unseen)
		notify(cq);
}
