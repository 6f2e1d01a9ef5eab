#include "lib/extended/batch.h"

#include <string.h>

#include "lib/queue/datapath.h"
#include "lib/queue/verbs-checks.h"

#define OPERATION "ibv_wr_complete"

/* A request of the batch. The QP's number of SGEs follow it, and then its inline bytes. */
struct slot {
	struct ibv_send_wr wr;
	struct ibv_sge sges[];
};

static struct qp *qp_of_ex(struct ibv_qp_ex *extended)
{
	return qp_of(&extended->qp_base);
}

/* Inline data and an atomic write's value take one SGE. */
static size_t sge_room(const struct qp *qp)
{
	return MAX(qp->cap.max_send_sge, 1);
}

static size_t inline_room(const struct qp *qp)
{
	return MAX(qp->cap.max_inline_data, ATOMIC_SIZE);
}

static size_t slot_size(const struct qp *qp)
{
	return sizeof(struct slot) + sge_room(qp) * sizeof(struct ibv_sge) +
	       round_up(inline_room(qp), _Alignof(struct slot));
}

static struct slot *slot_at(const struct qp *qp, uint32_t index)
{
	return (void *)((char *)qp->batch.slots + index * slot_size(qp));
}

static char *inline_bytes(const struct qp *qp, struct slot *slot)
{
	return (char *)(slot->sges + sge_room(qp));
}

/* Only ibv_wr_complete() can fail, so it reports the first thing that went wrong. */
static void spoil(struct qp *qp, enum batch_fault fault)
{
	if (!qp->batch.fault)
		qp->batch.fault = fault;
}

static enum batch_fault grow(struct qp *qp)
{
	struct batch *batch = &qp->batch;
	uint32_t room = MIN(2 * batch->room + 1, qp->cap.max_send_wr);

	if (room == batch->room)
		return BATCH_TOO_LONG;

	void *slots = reallocarray(batch->slots, room, slot_size(qp));
	if (!slots)
		return BATCH_NO_MEMORY;
	batch->slots = slots;
	batch->room = room;
	return BATCH_GOOD;
}

static void begin(struct ibv_qp_ex *extended, const struct ibv_send_wr *wr)
{
	struct qp *qp = qp_of_ex(extended);
	struct batch *batch = &qp->batch;

	if (!batch->fault && batch->count == batch->room)
		batch->fault = grow(qp);
	if (batch->fault)
		return;

	struct slot *slot = slot_at(qp, batch->count++);
	slot->wr = *wr;
	slot->wr.wr_id = extended->wr_id;
	/* It is the setter that makes a request inline. */
	slot->wr.send_flags = extended->wr_flags & ~(unsigned int)IBV_SEND_INLINE;
}

#define BEGIN(extended, OPCODE, ...)                                                               \
	begin(extended, &(struct ibv_send_wr){ .opcode = IBV_WR_##OPCODE, __VA_ARGS__ })

/* The request that a setter is for, or NULL. */
static struct slot *current(struct qp *qp)
{
	if (!qp->batch.count)
		spoil(qp, BATCH_NO_REQUEST);
	return qp->batch.fault ? NULL : slot_at(qp, qp->batch.count - 1);
}

/* What does not fit is only counted, here and for inline data. check_send() then refuses it. */
static void set_sge_list(struct ibv_qp_ex *extended, size_t count, const struct ibv_sge *list)
{
	struct qp *qp = qp_of_ex(extended);
	struct slot *slot = current(qp);

	if (!slot)
		return;
	slot->wr.send_flags &= ~(unsigned int)IBV_SEND_INLINE;
	slot->wr.num_sge = (int)MIN(count, INT_MAX);
	if (count && count <= qp->cap.max_send_sge)
		memcpy(slot->sges, list, count * sizeof(*list));
}

static void set_sge(struct ibv_qp_ex *extended, uint32_t lkey, uint64_t address, uint32_t length)
{
	set_sge_list(extended, 1, &(struct ibv_sge){ address, length, lkey });
}

static void set_inline_data_list(struct ibv_qp_ex *extended, size_t count,
				 const struct ibv_data_buf *list)
{
	struct qp *qp = qp_of_ex(extended);
	struct slot *slot = current(qp);
	uint64_t total = 0;

	if (!slot)
		return;
	for (size_t i = 0; i < count; i++) {
		uint64_t end = MIN(total + MIN(list[i].length, UINT32_MAX), UINT32_MAX);

		if (end > total && end <= inline_room(qp))
			memcpy(inline_bytes(qp, slot) + total, list[i].addr, list[i].length);
		total = end;
	}
	slot->wr.send_flags |= IBV_SEND_INLINE;
	slot->wr.num_sge = total > 0;
	slot->sges[0] = (struct ibv_sge){ .length = (uint32_t)total };
}

static void set_inline_data(struct ibv_qp_ex *extended, void *address, size_t length)
{
	set_inline_data_list(extended, 1, &(struct ibv_data_buf){ address, length });
}

static void set_ud_addr(struct ibv_qp_ex *extended, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct qp *qp = qp_of_ex(extended);

	if (qp->verbs.qp_type != IBV_QPT_UD)
		spoil(qp, BATCH_NOT_UD);

	struct slot *slot = current(qp);
	if (!slot)
		return;
	slot->wr.wr.ud.ah = ah;
	slot->wr.wr.ud.remote_qpn = qpn;
	slot->wr.wr.ud.remote_qkey = qkey;
}

static void set_xrc_srqn(struct ibv_qp_ex *extended, uint32_t srqn)
{
	spoil(qp_of_ex(extended), BATCH_UNSUPPORTED);
}

static void send_tso(struct ibv_qp_ex *extended, void *header, uint16_t size, uint16_t mss)
{
	spoil(qp_of_ex(extended), BATCH_UNSUPPORTED);
}

static void send_plain(struct ibv_qp_ex *extended)
{
	BEGIN(extended, SEND);
}

static void send_imm(struct ibv_qp_ex *extended, __be32 immediate)
{
	BEGIN(extended, SEND_WITH_IMM, .imm_data = immediate);
}

static void send_inv(struct ibv_qp_ex *extended, uint32_t rkey)
{
	BEGIN(extended, SEND_WITH_INV, .invalidate_rkey = rkey);
}

static void local_inv(struct ibv_qp_ex *extended, uint32_t rkey)
{
	BEGIN(extended, LOCAL_INV, .invalidate_rkey = rkey);
}

static void rdma_read(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address)
{
	BEGIN(extended, RDMA_READ, .wr.rdma = { address, rkey });
}

static void rdma_write(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address)
{
	BEGIN(extended, RDMA_WRITE, .wr.rdma = { address, rkey });
}

static void rdma_write_imm(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address,
			   __be32 immediate)
{
	BEGIN(extended, RDMA_WRITE_WITH_IMM, .imm_data = immediate, .wr.rdma = { address, rkey });
}

static void compare_swap(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address,
			 uint64_t compare, uint64_t swap)
{
	BEGIN(extended, ATOMIC_CMP_AND_SWP, .wr.atomic = { address, compare, swap, rkey });
}

static void fetch_add(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address, uint64_t add)
{
	BEGIN(extended, ATOMIC_FETCH_AND_ADD, .wr.atomic = { address, add, 0, rkey });
}

static void atomic_write(struct ibv_qp_ex *extended, uint32_t rkey, uint64_t address,
			 const void *value)
{
	BEGIN(extended, ATOMIC_WRITE, .wr.rdma = { address, rkey });
	set_inline_data(extended, (void *)value, ATOMIC_SIZE);
}

static void bind_mw(struct ibv_qp_ex *extended, struct ibv_mw *mw, uint32_t rkey,
		    const struct ibv_mw_bind_info *info)
{
	BEGIN(extended, BIND_MW, .bind_mw = { mw, rkey, *info });
}

/* A child of fork() may have inherited the lock held. Posting refuses it. */
static void start(struct ibv_qp_ex *extended)
{
	struct qp *qp = qp_of_ex(extended);

	if (*qp->unforked)
		pthread_mutex_lock(&qp->batch.lock);
	qp->batch.count = 0;
	qp->batch.fault = BATCH_GOOD;
}

static void finish(struct ibv_qp_ex *extended)
{
	struct qp *qp = qp_of_ex(extended);

	if (*qp->unforked)
		pthread_mutex_unlock(&qp->batch.lock);
}

/* Only now do the slots stay where they are. */
static struct ibv_send_wr *link_slots(const struct qp *qp)
{
	struct ibv_send_wr *first = NULL;

	for (uint32_t i = qp->batch.count; i--;) {
		struct slot *slot = slot_at(qp, i);

		if (slot->wr.send_flags & IBV_SEND_INLINE)
			slot->sges[0].addr = (uintptr_t)inline_bytes(qp, slot);
		slot->wr.sg_list = slot->sges;
		slot->wr.next = first;
		first = &slot->wr;
	}
	return first;
}

static COLD int refuse(struct qp *qp, struct ibv_send_wr *first)
{
	struct ibv_send_wr *bad;
	struct error error;

	switch (qp->batch.fault) {
	case BATCH_TOO_LONG:
		return refuse_send(qp, FAULT_FULL, first ? first : &(struct ibv_send_wr){ 0 },
				   &bad);
	case BATCH_NO_MEMORY:
		error_no_memory(&error);
		break;
	case BATCH_NO_REQUEST:
		error_set(&error, RBK_E_BAD_WORK_REQUEST, NULL,
			  "an ibv_wr_set_ call came before any request; begin one first, "
			  "as by ibv_wr_send()");
		break;
	case BATCH_NOT_UD:
		error_set(&error, RBK_E_BAD_WORK_REQUEST, "ah",
			  "ibv_wr_set_ud_addr() is only for a UD QP");
		break;
	default:
		error_set(&error, RBK_E_UNSUPPORTED, "opcode",
			  "a brokered QP has neither TSO nor XRC");
	}
	return -api_fail(OPERATION, &error);
}

/* ibv_post_send() stops at the first request that it refuses, so a list is tried out first. */
static int check_list(struct qp *qp, struct ibv_send_wr *first)
{
	struct ibv_send_wr *bad;
	uint32_t length;

	for (struct ibv_send_wr *wr = first; wr; wr = wr->next) {
		enum fault fault = check_send(qp, wr, &length);

		if (fault)
			return refuse_send(qp, fault, wr, &bad);
	}
	if (*qp->unforked && qp->device->datapath->send_room(qp) < qp->batch.count)
		return refuse_send(qp, FAULT_FULL, first, &bad);
	return 0;
}

static int post(struct qp *qp)
{
	struct ibv_send_wr *first = link_slots(qp);
	struct ibv_send_wr *bad;

	if (qp->batch.fault)
		return refuse(qp, first);
	if (!first)
		return 0;

	int result = first->next ? check_list(qp, first) : 0;
	return result ? result : ibv_post_send(&qp->verbs, first, &bad);
}

static int complete(struct ibv_qp_ex *extended)
{
	int result = post(qp_of_ex(extended));

	finish(extended);
	return result;
}

void batch_enable(struct qp *qp)
{
	struct ibv_qp_ex *slots = &qp->extended.verbs;

	pthread_mutex_init(&qp->batch.lock, NULL);
	slots->wr_start = start;
	slots->wr_complete = complete;
	slots->wr_abort = finish;
	slots->wr_send = send_plain;
	slots->wr_send_imm = send_imm;
	slots->wr_send_inv = send_inv;
	slots->wr_send_tso = send_tso;
	slots->wr_local_inv = local_inv;
	slots->wr_bind_mw = bind_mw;
	slots->wr_rdma_read = rdma_read;
	slots->wr_rdma_write = rdma_write;
	slots->wr_rdma_write_imm = rdma_write_imm;
	slots->wr_atomic_cmp_swp = compare_swap;
	slots->wr_atomic_fetch_add = fetch_add;
	slots->wr_atomic_write = atomic_write;
	slots->wr_set_sge = set_sge;
	slots->wr_set_sge_list = set_sge_list;
	slots->wr_set_inline_data = set_inline_data;
	slots->wr_set_inline_data_list = set_inline_data_list;
	slots->wr_set_ud_addr = set_ud_addr;
	slots->wr_set_xrc_srqn = set_xrc_srqn;
}
