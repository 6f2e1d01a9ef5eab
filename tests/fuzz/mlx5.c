/*
 * The driver for mlx5, over an adapter that completes requests when and how a script says. Each
 * completion must come once, in order, and say what the adapter meant. After a scribble the adapter
 * is broken, and the driver need only stay within its memory.
 */
#include "proto/driver/mlx5.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "proto/qp.h"
#include "tests/fuzz/support/files.h"
#include "tests/fuzz/support/script.h"

const struct script_language script_language = {
	.step = &fuzz__mlx5_step__descriptor,
	.words = (const char *const[]){ "", "\x01", "\x20", "\xd0", "\xe1", "\xf0", NULL },
};

#ifdef HAVE_MLX5
#define STEP(NAME) FUZZ__MLX5_STEP__STEP_##NAME
#define DEPTH 4
#define SGES 4
#define INLINE_MAX 156
#define SEND_BLOCKS 16
#define SLOT_SHIFT 7
#define CQ_SLOTS 8
#define RECORD_OFFSET 4096
#define FIRST_QPN 0xfffffd

/* Requests are numbered from 0, and that is their wr_id. */
struct counts {
	uint32_t posted;
	uint32_t executed;
	uint32_t retired;
};

static struct cq {
	struct mlx5_cq driver;
	uint32_t produced;
	size_t count;
	struct completion {
		struct qp *qp; /* NULL if nobody is to see it */
		bool is_send;
		struct ibv_wc wc;
	} due[CQ_SLOTS];
} cqs[2];

static struct qp {
	const enum ibv_qp_type type;
	struct cq *const send_cq;
	struct cq *const recv_cq;
	const bool has_srq;

	struct mlx5_qp driver;
	bool exists;
	bool has_failed;
	bool is_gone;
	uint32_t user_index;
	uint16_t block; /* the adapter's next */
	struct counts sends;
	struct counts receives;
	struct ibv_send_wr sent[DEPTH];
	uint32_t lengths[DEPTH];
} qps[] = {
	{ IBV_QPT_RC, &cqs[0], &cqs[0], .has_srq = false },
	{ IBV_QPT_UD, &cqs[0], &cqs[1], .has_srq = true },
	{ IBV_QPT_RC, &cqs[1], &cqs[0], .has_srq = true },
};

static struct {
	struct mlx5_srq driver;
	struct counts receives;
	uint16_t slot; /* the adapter's next */
} srq;

static const struct driver *const driver = &mlx5_driver;
static _Alignas(uint64_t) uint8_t doorbells[4096];
static struct qp *current;
static uint32_t last_user_index;
static bool is_broken;

/* By enum ibv_wr_opcode. */
static const struct {
	uint8_t in_wqe;
	enum ibv_wc_opcode in_wc;
} opcodes[] = {
	{ MLX5_OPCODE_RDMA_WRITE, IBV_WC_RDMA_WRITE },
	{ MLX5_OPCODE_RDMA_WRITE_IMM, IBV_WC_RDMA_WRITE },
	{ MLX5_OPCODE_SEND, IBV_WC_SEND },
	{ MLX5_OPCODE_SEND_IMM, IBV_WC_SEND },
	{ MLX5_OPCODE_RDMA_READ, IBV_WC_RDMA_READ },
	{ MLX5_OPCODE_ATOMIC_CS, IBV_WC_COMP_SWAP },
	{ MLX5_OPCODE_ATOMIC_FA, IBV_WC_FETCH_ADD },
	{ MLX5_OPCODE_UMR, IBV_WC_LOCAL_INV },
	{ MLX5_OPCODE_UMR, IBV_WC_BIND_MW },
	{ MLX5_OPCODE_SEND_INVAL, IBV_WC_SEND },
};

static enum ibv_wc_status status_of(uint8_t syndrome)
{
	static const uint8_t statuses[UINT8_MAX + 1] = {
		[0x01] = IBV_WC_LOC_LEN_ERR,	[0x02] = IBV_WC_LOC_QP_OP_ERR,
		[0x04] = IBV_WC_LOC_PROT_ERR,	[0x05] = IBV_WC_WR_FLUSH_ERR,
		[0x06] = IBV_WC_MW_BIND_ERR,	[0x10] = IBV_WC_BAD_RESP_ERR,
		[0x11] = IBV_WC_LOC_ACCESS_ERR, [0x12] = IBV_WC_REM_INV_REQ_ERR,
		[0x13] = IBV_WC_REM_ACCESS_ERR, [0x14] = IBV_WC_REM_OP_ERR,
		[0x15] = IBV_WC_RETRY_EXC_ERR,	[0x16] = IBV_WC_RNR_RETRY_EXC_ERR,
		[0x22] = IBV_WC_REM_ABORT_ERR,
	};

	return statuses[syndrome] || !syndrome ? statuses[syndrome] : IBV_WC_GENERAL_ERR;
}

#define check(condition) (is_broken ? (void)0 : require(condition))
#define INFO(info) ((ProtobufCBinaryData){ sizeof(info), (uint8_t *)&(info) })
#define SOURCE(fd) (&(struct queue_source){ -1, fd, doorbells })

static uint32_t qpn_of(const struct qp *qp)
{
	return FIRST_QPN + (uint32_t)(qp - qps);
}

static void create_cq(struct cq *cq)
{
	struct mlx5_cq_info info = { 1, RECORD_OFFSET };
	CLEANUP(close_fd) int fd = file_open(NULL);
	Rbk__Cq wire = { .entries = CQ_SLOTS - 1, .driver = INFO(info) };

	*cq = (struct cq){ 0 };
	require(driver->attach_cq(&cq->driver, &wire, SOURCE(fd), &(struct error){ 0 }) == 0);
	for (size_t i = 0; i < CQ_SLOTS; i++)
		cq->driver.entries[i].op_own = MLX5_CQE_INVALID << 4;
}

static void create_srq(void)
{
	struct mlx5_srq_info info = { SLOT_SHIFT, RECORD_OFFSET };
	CLEANUP(close_fd) int fd = file_open(NULL);
	Rbk__Srq wire = { .depth = DEPTH - 1, .sge = SGES, .driver = INFO(info) };

	memset(&srq, 0, sizeof(srq));
	require(driver->attach_srq(&srq.driver, &wire, SOURCE(fd), &(struct error){ 0 }) == 0);
	mlx5_link_slots(srq.driver.ring, SLOT_SHIFT, wire.depth);
}

/* Its completions that have not been polled are dropped, and give their slots back to the SRQ. */
static void start_again(struct qp *qp)
{
	for (struct cq *cq = cqs; cq < cqs + ARRAY_SIZE(cqs); cq++) {
		size_t kept = 0;

		for (size_t i = 0; i < cq->count; i++)
			if (cq->due[i].qp != qp)
				cq->due[kept++] = cq->due[i];
			else
				srq.receives.retired += qp->has_srq && !cq->due[i].is_send;
		cq->count = kept;
	}
	qp->sends = qp->receives = (struct counts){ 0 };
	qp->has_failed = qp->block = 0;
}

static void destroy_qp(struct qp *qp)
{
	driver->detach_qp(&qp->driver, false);
	memset(&qp->driver, 0, sizeof(qp->driver));
	qp->exists = qp->is_gone = false;
	start_again(qp);
}

/* The driver must refuse a damaged layout, or else stay within it. */
static void create_qp(struct qp *qp, struct damage damage)
{
	struct mlx5_qp_info info = { .recv_slots = qp->has_srq ? 0 : DEPTH,
				     .recv_shift = qp->has_srq ? 0 : SLOT_SHIFT,
				     .send_blocks = SEND_BLOCKS,
				     .record_offset = RECORD_OFFSET,
				     .user_index = qp->user_index = ++last_user_index };
	Rbk__QpCaps caps = { .send_depth = DEPTH,
			     .recv_depth = DEPTH,
			     .send_sge = SGES,
			     .recv_sge = SGES,
			     .max_inline = INLINE_MAX };
	Rbk__Qp wire = { .qpn = qpn_of(qp), .caps = &caps, .driver = INFO(info) };
	struct qp_parts parts = { qp->type, &qp->send_cq->driver, &qp->recv_cq->driver,
				  qp->has_srq ? &srq.driver : NULL };
	CLEANUP(close_fd) int fd = file_open(NULL);

	wire.driver.len = damage_apply(damage, wire.driver.data, sizeof(info), sizeof(info));
	is_broken |= damage.count || damage.length;
	qp->exists = driver->attach_qp(&qp->driver, &parts, &wire, SOURCE(fd),
				       &(struct error){ 0 }) == 0;
	check(qp->exists);
	if (!qp->exists)
		destroy_qp(qp);
}

static bool is_plain(const struct ibv_send_wr *wr, uint32_t length)
{
	return (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_READ ||
		wr->opcode == IBV_WR_SEND) &&
	       wr->num_sge == 1 && length &&
	       (!(wr->send_flags & IBV_SEND_INLINE) || length <= PLAIN_INLINE_MAX);
}

/* The script's request, made into one that the library's checks would pass. */
static void post_send(struct qp *qp, const Fuzz__Send *send)
{
	static const uint8_t payload[INLINE_MAX];
	static struct ibv_mw mw = { .type = IBV_MW_TYPE_2 };
	static const struct mlx5_wqe_av address;
	static struct ibv_mr mr;
	struct ibv_send_wr *wr = &qp->sent[qp->sends.posted % DEPTH];
	uint32_t room = DEPTH - (qp->sends.posted - qp->sends.retired);
	bool is_datagram = qp->type == IBV_QPT_UD;
	struct ibv_sge list[SGES];
	uint32_t length = 0;

	check(driver->send_room(&qp->driver) == room);
	check(driver->send_has_room(&qp->driver) == (room > 0));
	if (!driver->send_has_room(&qp->driver))
		return;
	*wr = (struct ibv_send_wr){
		.wr_id = qp->sends.posted,
		.sg_list = list,
		.num_sge = (int)MIN(send->n_sge, SGES),
		.opcode = is_datagram ? IBV_WR_SEND + send->opcode % 2
				      : send->opcode % ARRAY_SIZE(opcodes),
		.send_flags = send->flags % (2 * IBV_SEND_INLINE),
		.wr.rdma = { send->address, send->key },
	};
	if (wr->opcode > IBV_WR_SEND_WITH_IMM && wr->opcode != IBV_WR_SEND_WITH_INV)
		wr->send_flags &= ~(unsigned int)IBV_SEND_INLINE;
	if (wr->opcode == IBV_WR_BIND_MW) {
		wr->bind_mw.mw = &mw;
		wr->bind_mw.bind_info = (struct ibv_mw_bind_info){ &mr, .length = send->more };
	}
	for (int i = 0; i < wr->num_sge; i++) {
		list[i] =
			(struct ibv_sge){ (uintptr_t)payload, .length = send->sge[i]->length %
									(INLINE_MAX + 1 - length) };
		length += list[i].length;
	}
	qp->lengths[qp->sends.posted++ % DEPTH] = length;
	if (!is_datagram && is_plain(wr, length))
		driver->write_plain(&qp->driver, wr, length, wr->send_flags & IBV_SEND_INLINE);
	else
		driver->write_send(&qp->driver, wr, length, is_datagram ? &address : NULL);
	driver->commit_sends(&qp->driver);
}

/* The address in its list tells the adapter which receive a slot holds. */
static void post_receive(struct qp *qp)
{
	struct counts *counts = qp->has_srq ? &srq.receives : &qp->receives;
	struct ibv_sge sge = { counts->posted, .length = 1 };
	struct ibv_recv_wr wr = { counts->posted, .sg_list = &sge, .num_sge = 1 };
	bool has_room = qp->has_srq ? driver->srq_has_room(&srq.driver)
				    : driver->recv_has_room(&qp->driver);

	check(has_room == (counts->posted - counts->retired + qp->has_srq < DEPTH));
	if (!has_room)
		return;
	counts->posted++;
	if (qp->has_srq) {
		driver->write_srq_recv(&srq.driver, &wr, 1);
		driver->commit_srq_recvs(&srq.driver);
	} else {
		driver->write_recv(&qp->driver, &wr, 1);
		driver->commit_recvs(&qp->driver);
	}
}

static bool has_room(const struct cq *cq)
{
	check(cq->produced - be32toh(cq->driver.record->words[0]) == cq->count);
	return cq->count < CQ_SLOTS;
}

/* The fields that mean nothing in an entry hold whatever the script likes. */
static struct mlx5_cqe64 *write_entry(struct cq *cq, const struct qp *qp, unsigned int kind,
				      uint16_t counter, const Fuzz__Completion *how)
{
	struct mlx5_cqe64 *cqe = &cq->driver.entries[cq->produced % CQ_SLOTS];

	memset(cqe, (int)how->filling, sizeof(*cqe));
	cqe->srqn_uidx = htobe32(how->filling << 24 | qp->user_index);
	cqe->sop_drop_qpn = htobe32(how->filling << 24 | qpn_of(qp));
	cqe->wqe_counter = htobe16(counter);
	cqe->op_own = (uint8_t)(kind << 4 | (cq->produced++ / CQ_SLOTS & 1));
	return cqe;
}

static uint8_t syndrome_of(struct qp *qp, const Fuzz__Completion *how)
{
	uint8_t syndrome = qp->has_failed ? MLX5_CQE_SYNDROME_WR_FLUSH_ERR : (uint8_t)how->syndrome;

	qp->has_failed = syndrome;
	return syndrome;
}

static void complete_send(struct qp *qp, const Fuzz__Completion *how)
{
	const struct mlx5_wqe_ctrl_seg *control =
		(void *)(qp->driver.send.ring + (qp->block & qp->driver.send.mask) * MLX5_BLOCK);
	const struct ibv_send_wr *wr = &qp->sent[qp->sends.executed % DEPTH];
	bool is_rung = be32toh(qp->driver.record->words[MLX5_SND_DBR]) != qp->block;
	uint32_t segments = be32toh(control->qpn_ds) & 0x3f;
	uint16_t block = qp->block;
	struct cq *cq = qp->send_cq;

	check(is_rung == (qp->sends.executed != qp->sends.posted));
	if (!is_rung || !has_room(cq))
		return;
	check(be32toh(control->opmod_idx_opcode) ==
	      ((uint32_t)block << 8 | opcodes[wr->opcode].in_wqe));
	check(be32toh(control->qpn_ds) >> 8 == qpn_of(qp) && segments);
	check(!(control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) ==
	      !(wr->send_flags & IBV_SEND_SIGNALED));
	qp->block += (segments * MLX5_SEGMENT + MLX5_BLOCK - 1) / MLX5_BLOCK;

	uint8_t syndrome = syndrome_of(qp, how);
	uint32_t length = qp->lengths[qp->sends.executed++ % DEPTH];
	if (!syndrome && !(control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE))
		return;

	struct mlx5_cqe64 *cqe =
		write_entry(cq, qp, syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ, block, how);
	cqe->byte_cnt = htobe32(length);
	if (syndrome)
		((struct mlx5_err_cqe *)cqe)->syndrome = syndrome;
	cq->due[cq->count++] = (struct completion){
		qp,
		true,
		{ wr->wr_id, status_of(syndrome), opcodes[wr->opcode].in_wc, .byte_len = length },
	};
}

static void complete_receive(struct qp *qp, const Fuzz__Completion *how)
{
	struct counts *counts = qp->has_srq ? &srq.receives : &qp->receives;
	const struct mlx5_record *record = qp->has_srq ? srq.driver.record : qp->driver.record;
	uint16_t counter = qp->has_srq ? srq.slot : (uint16_t)counts->executed;
	unsigned int kind = MLX5_CQE_RESP_WR_IMM + how->kind % 4;
	struct cq *cq = qp->recv_cq;

	check(be32toh(record->words[MLX5_RCV_DBR]) == counts->posted);
	if (counts->executed == counts->posted || !has_room(cq))
		return;

	const struct mlx5_wqe_srq_next_seg *link =
		mlx5_srq_slot(srq.driver.ring, SLOT_SHIFT, srq.slot % DEPTH);
	const struct mlx5_wqe_data_seg *sge =
		qp->has_srq ? (const void *)(link + 1)
			    : qp->driver.recv.ring + (counter % DEPTH << SLOT_SHIFT);
	check(be64toh(sge[0].addr) == counts->executed);
	check(be32toh(sge[1].lkey) == MLX5_INVALID_LKEY);
	if (qp->has_srq)
		srq.slot = be16toh(link->next_wqe_index);

	uint8_t syndrome = syndrome_of(qp, how);
	struct mlx5_cqe64 *cqe =
		write_entry(cq, qp, syndrome ? MLX5_CQE_RESP_ERR : kind, counter, how);
	cqe->byte_cnt = htobe32(how->length);
	cqe->imm_inval_pkey = htobe32(how->immediate);
	cqe->flags_rqpn = htobe32(how->source);
	if (syndrome)
		((struct mlx5_err_cqe *)cqe)->syndrome = syndrome;
	cq->due[cq->count++] = (struct completion){
		.qp = qp,
		.wc = { counts->executed++, status_of(syndrome),
			kind == MLX5_CQE_RESP_WR_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
			.byte_len = how->length,
			.imm_data = kind == MLX5_CQE_RESP_SEND_INV ? how->immediate
								   : htobe32(how->immediate),
			.src_qp = how->source & 0xffffff,
			.wc_flags = (how->source & 3 << 28 ? IBV_WC_GRH : 0) |
				    (kind == MLX5_CQE_RESP_SEND_INV ? IBV_WC_WITH_INV
				     : kind == MLX5_CQE_RESP_SEND   ? 0
								    : IBV_WC_WITH_IMM) },
	};
}

/* One of a QP that had this number before. */
static void complete_stale(const struct qp *qp, const Fuzz__Completion *how)
{
	struct cq *cq = qp->send_cq;

	if (!has_room(cq))
		return;
	write_entry(cq, qp, how->kind % 5, (uint16_t)how->length, how)->srqn_uidx = 0;
	cq->due[cq->count++] = (struct completion){ 0 };
}

static struct completion take_due(struct cq *cq)
{
	struct completion first = cq->due[0];

	memmove(cq->due, cq->due + 1, --cq->count * sizeof(first));
	return first;
}

static void check_completion(const struct completion *due, const struct ibv_wc *wc)
{
	struct qp *qp = due->qp;
	struct sent_request failed;

	require(wc->qp_num == qpn_of(qp) && wc->wr_id == due->wc.wr_id);
	require(wc->status == due->wc.status && (wc->status || wc->opcode == due->wc.opcode));
	if (due->is_send) {
		const struct ibv_send_wr *wr = &qp->sent[wc->wr_id % DEPTH];

		qp->sends.retired = (uint32_t)wc->wr_id + 1;
		if (!wc->status && wc->opcode == IBV_WC_RDMA_READ)
			require(wc->byte_len == due->wc.byte_len);
		if (!wc->status || wc->status == IBV_WC_WR_FLUSH_ERR)
			return;
		require(driver->find_failed_send(&qp->driver, wc, &failed));
		require(failed.opcode == wr->opcode);
		if (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_READ)
			require(failed.rkey == wr->wr.rdma.rkey &&
				failed.length == due->wc.byte_len &&
				failed.address == wr->wr.rdma.remote_addr);
		return;
	}
	(qp->has_srq ? &srq.receives : &qp->receives)->retired++;
	if (wc->status)
		return;
	require(wc->byte_len == due->wc.byte_len && wc->src_qp == due->wc.src_qp);
	require(wc->wc_flags == due->wc.wc_flags);
	require(!(wc->wc_flags & ~(unsigned int)IBV_WC_GRH) || wc->imm_data == due->wc.imm_data);
}

/* The requests of one of a QP's queues, if they are to be flushed on this CQ. */
static struct counts *unflushed(struct qp *qp, const struct cq *cq, bool is_send)
{
	struct counts *counts = is_send ? &qp->sends : &qp->receives;

	return qp->is_gone && cq == (is_send ? qp->send_cq : qp->recv_cq) &&
			       counts->retired != counts->posted
		       ? counts
		       : NULL;
}

static void check_flush(const struct cq *cq, const struct ibv_wc *wc)
{
	struct counts *counts =
		unflushed(&qps[wc->qp_num - FIRST_QPN], cq, !(wc->opcode & IBV_WC_RECV));

	require(wc->status == IBV_WC_WR_FLUSH_ERR && counts && wc->wr_id == counts->retired++);
}

static void poll_cq(struct cq *cq, int capacity)
{
	CLEANUP(free_pointer) struct ibv_wc *wc = calloc((size_t)capacity, sizeof(*wc));
	int count = driver->poll(&cq->driver, capacity, wc);

	require(count >= 0 && count <= capacity);
	for (int i = 0; i < count; i++) {
		struct completion due = { 0 };

		if (fuzz_tracing)
			dprintf(STDERR_FILENO, "  QP %u completes %" PRIu64 " with status %d\n",
				wc[i].qp_num - FIRST_QPN, wc[i].wr_id, wc[i].status);
		require(wc[i].qp_num - FIRST_QPN < ARRAY_SIZE(qps));
		require(qps[wc[i].qp_num - FIRST_QPN].exists && wc[i].status <= IBV_WC_GENERAL_ERR);
		while (cq->count && !due.qp)
			due = take_due(cq);
		if (!is_broken)
			due.qp ? check_completion(&due, &wc[i]) : check_flush(cq, &wc[i]);
	}
	while (count < capacity && cq->count)
		require(!take_due(cq).qp || is_broken);
	for (size_t i = 0; !count && capacity && i < ARRAY_SIZE(qps); i++)
		check(!unflushed(&qps[i], cq, true) && !unflushed(&qps[i], cq, false));
}

static void arm(struct cq *cq, bool solicited_only)
{
	uint32_t doorbell[2];

	require(driver->arm(&cq->driver, solicited_only) == 0);
	memcpy(doorbell, doorbells + MLX5_CQ_DOORBELL, sizeof(doorbell));
	require(doorbell[0] == cq->driver.record->words[1]);
	check((be32toh(doorbell[0]) & 0xffffff) == cq->produced - cq->count);
	driver->count_event(&cq->driver);
}

static void use_qp(struct qp *qp, const Fuzz__Mlx5Step *step)
{
	if (step->step_case == STEP(SEND))
		post_send(qp, step->send);
	if (step->step_case == STEP(RECEIVE))
		post_receive(qp);
	if (qp->is_gone)
		return;
	if (step->step_case == STEP(COMPLETE_SEND))
		complete_send(qp, step->complete_send);
	if (step->step_case == STEP(COMPLETE_RECEIVE))
		complete_receive(qp, step->complete_receive);
	if (step->step_case == STEP(COMPLETE_STALE))
		complete_stale(qp, step->complete_stale);
	if (step->step_case == STEP(RESET)) {
		driver->reset_qp(&qp->driver);
		start_again(qp);
	}
	if (step->step_case == STEP(GONE))
		qp->is_gone = qp->driver.record->gone = qp->send_cq->driver.record->gone =
			qp->recv_cq->driver.record->gone = true;
}

static void run_step(const struct item *item, const void *message)
{
	const Fuzz__Mlx5Step *step = message;

	switch (step->step_case) {
	case STEP(QP):
		current = &qps[step->qp % ARRAY_SIZE(qps)];
		break;
	case STEP(POLL):
		poll_cq(&cqs[step->poll % 2], step->poll / 2 % (CQ_SLOTS + 2));
		break;
	case STEP(ARM):
		arm(&cqs[step->arm % 2], step->arm & 2);
		break;
	case STEP(RECREATE):
		destroy_qp(current);
		create_qp(current, damage_from_step(step->recreate));
		break;
	case STEP(SCRIBBLE):
		is_broken = true;
		damage_apply(damage_from_step(step->scribble),
			     (uint8_t *)current->send_cq->driver.entries,
			     CQ_SLOTS * sizeof(struct mlx5_cqe64),
			     CQ_SLOTS * sizeof(struct mlx5_cqe64));
		break;
	default:
		if (current->exists)
			use_qp(current, step);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct holdings before = holdings_now();

	current = qps;
	is_broken = last_user_index = 0;
	create_srq();
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++)
		create_cq(&cqs[i]);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		create_qp(&qps[i], (struct damage){ 0 });
	script_run(data, size, run_step);
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++)
		poll_cq(&cqs[i], CQ_SLOTS + 1);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		destroy_qp(&qps[i]);
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++)
		driver->detach_cq(&cqs[i].driver);
	driver->detach_srq(&srq.driver);
	require_holdings(before);
	return 0;
}
#else
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return 0;
}
#endif
