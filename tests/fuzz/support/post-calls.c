/* The calls of libibverbs that post and poll, in the target `verbs`. */
#include <string.h>

#include "proto/work-request.h"
#include "tests/fuzz/support/verbs-objects.h"

#define SGES_MAX 40
#define CHAIN_MAX 5
#define POSTS_MAX 1024

/* By wr_id. */
static bool is_outstanding[POSTS_MAX];
static size_t posts;

void posts_reset(void)
{
	posts = 0;
}

/* A key below 8 is that of an MR, and an address is an offset in the memory. */
static uint32_t key_of(uint32_t number, bool is_remote)
{
	const struct ibv_mr *mr = number < 8 ? pick(MR, number) : NULL;
	const struct ibv_mw *mw = number >= 8 && number < 16 ? pick(MW, number) : NULL;

	return mr ? (is_remote ? mr->rkey : mr->lkey) : mw ? ibv_inc_rkey(mw->rkey) : number;
}

static int fill_list(struct ibv_sge *list, Fuzz__Sge *const *given, size_t count, uint32_t more,
		     bool is_inline)
{
	size_t total = count ? MIN(count + more % SGES_MAX, SGES_MAX) : 0;

	for (size_t i = 0; i < total; i++) {
		const Fuzz__Sge *sge = given[MIN(i, count - 1)];

		list[i] = (struct ibv_sge){ (uintptr_t)memory +
						    (is_inline ? sge->address % KIB : sge->address),
					    sge->length, key_of(sge->key, false) };
	}
	return (int)total;
}

static uint64_t next_wr_id(void)
{
	is_outstanding[posts] = true;
	return posts++;
}

/* From the request that was refused on, none may complete. */
static void withdraw(uint64_t wr_id)
{
	require(wr_id < posts);
	memset(is_outstanding + wr_id, false, posts - wr_id);
}

static void start_request(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	uint64_t address = wr->wr.rdma.remote_addr;
	uint32_t rkey = opcode_is_atomic(wr->opcode) ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;

	switch (wr->opcode) {
	case IBV_WR_RDMA_WRITE:
		return ibv_wr_rdma_write(qp, rkey, address);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return ibv_wr_rdma_write_imm(qp, rkey, address, wr->imm_data);
	case IBV_WR_SEND_WITH_IMM:
		return ibv_wr_send_imm(qp, wr->imm_data);
	case IBV_WR_RDMA_READ:
		return ibv_wr_rdma_read(qp, rkey, address);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return ibv_wr_atomic_cmp_swp(qp, rkey, address, wr->wr.atomic.compare_add,
					     wr->wr.atomic.swap);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return ibv_wr_atomic_fetch_add(qp, rkey, address, wr->wr.atomic.compare_add);
	case IBV_WR_LOCAL_INV:
		return ibv_wr_local_inv(qp, wr->invalidate_rkey);
	case IBV_WR_BIND_MW:
		return ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
	case IBV_WR_SEND_WITH_INV:
		return ibv_wr_send_inv(qp, wr->invalidate_rkey);
	case IBV_WR_ATOMIC_WRITE:
		return ibv_wr_atomic_write(qp, rkey, address, memory);
	default:
		return ibv_wr_send(qp);
	}
}

static void set_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;
	struct ibv_data_buf pieces[SGES_MAX];

	if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_BIND_MW ||
	    wr->opcode == IBV_WR_ATOMIC_WRITE)
		return;
	for (int i = 0; i < wr->num_sge; i++)
		pieces[i] = (struct ibv_data_buf){ memory, sge[i].length };
	if (wr->send_flags & IBV_SEND_INLINE && wr->num_sge == 1)
		ibv_wr_set_inline_data(qp, memory, sge->length);
	else if (wr->send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data_list(qp, (size_t)wr->num_sge, pieces);
	else if (wr->num_sge == 1)
		ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
	else
		ibv_wr_set_sge_list(qp, (size_t)wr->num_sge, sge);
}

static void post_extended(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	uint64_t first = wr->wr_id;

	for (ibv_wr_start(qp); wr; wr = wr->next) {
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags;
		start_request(qp, wr);
		if (qp->qp_base.qp_type == IBV_QPT_UD)
			ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, 0);
		set_data(qp, wr);
	}
	if (!gives_zero(ibv_wr_complete(qp)))
		withdraw(first);
}

static void post_send(const Fuzz__Arguments *arguments)
{
	static const Fuzz__Send usual = FUZZ__SEND__INIT;
	const Fuzz__Send *send = arguments->send ? arguments->send : &usual;
	struct ibv_qp *qp = pick(QP, arguments->object);
	struct ibv_send_wr chain[CHAIN_MAX], *bad = NULL;
	size_t count = 1 + arguments->number % CHAIN_MAX;
	uint64_t address = (uintptr_t)memory + send->address;
	struct ibv_sge list[SGES_MAX];
	struct ibv_send_wr wr = {
		.sg_list = list,
		.num_sge = fill_list(list, send->sge, send->n_sge, send->more,
				     send->flags & IBV_SEND_INLINE),
		.opcode = send->opcode,
		.send_flags = send->flags,
		.invalidate_rkey = key_of(send->old_key, true),
		.wr.rdma = { address, key_of(send->key, true) },
	};

	if (!qp || posts + count > POSTS_MAX)
		return;
	if (opcode_is_atomic(wr.opcode))
		wr.wr.atomic = (__typeof__(wr.wr.atomic)){ address, send->compare_add, send->swap,
							   key_of(send->key, true) };
	if (qp->qp_type == IBV_QPT_UD)
		wr.wr.ud = (__typeof__(wr.wr.ud)){ pick(AH, arguments->other),
						   ((struct ibv_qp *)pick(QP, send->key))->qp_num,
						   (uint32_t)send->address };
	if (send->bind)
		wr.bind_mw = (__typeof__(wr.bind_mw)){
			pick(MW, 0),
			key_of(8, true),
			{ pick(MR, send->bind->key), address, send->bind->length,
			  (unsigned int)send->bind->address },
		};
	for (size_t i = 0; i < count; i++) {
		chain[i] = wr;
		chain[i].wr_id = next_wr_id();
		chain[i].next = i + 1 < count ? &chain[i + 1] : NULL;
	}
	if (arguments->extended && ibv_qp_to_qp_ex(qp)) {
		post_extended(ibv_qp_to_qp_ex(qp), chain);
	} else if (!gives_zero(ibv_post_send(qp, chain, &bad))) {
		require(bad >= chain && bad < chain + count);
		withdraw(bad->wr_id);
	}
}

static void post_receive(const Fuzz__Arguments *arguments)
{
	const Fuzz__Send *given = arguments->send;
	struct ibv_qp *qp = pick(QP, arguments->object);
	struct ibv_sge list[SGES_MAX];
	struct ibv_recv_wr *bad = NULL, wr = {
		.sg_list = list,
		.num_sge = given ? fill_list(list, given->sge, given->n_sge, given->more, false)
				 : -(int)(arguments->number % 2),
	};

	if (!qp || posts == POSTS_MAX)
		return;
	wr.wr_id = next_wr_id();
	if (gives_zero(qp->srq && !arguments->flags ? ibv_post_srq_recv(qp->srq, &wr, &bad)
						    : ibv_post_recv(qp, &wr, &bad)))
		return;
	require(bad == &wr);
	withdraw(wr.wr_id);
}

static void complete(uint64_t wr_id, enum ibv_wc_status status)
{
	require(wr_id < posts && is_outstanding[wr_id] && status <= IBV_WC_GENERAL_ERR);
	is_outstanding[wr_id] = false;
}

static void poll_extended(struct ibv_cq_ex *cq)
{
	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return;
	do {
		complete(cq->wr_id, cq->status);
		require(ibv_wc_read_qp_num(cq));
		if (!cq->status && ibv_wc_read_wc_flags(cq) & IBV_WC_GRH)
			require(ibv_wc_read_opcode(cq) & IBV_WC_RECV);
	} while (ibv_next_poll(cq) == 0);
	ibv_end_poll(cq);
}

static void poll_cq(struct ibv_cq *cq, int capacity)
{
	CLEANUP(free_pointer) struct ibv_wc *wc = calloc((size_t)MAX(capacity, 0), sizeof(*wc));
	int count = ibv_poll_cq(cq, capacity, wc);

	require(count <= MAX(capacity, 0));
	for (int i = 0; i < count; i++) {
		if (fuzz_tracing)
			dprintf(STDERR_FILENO, "  %d: %s\n", (int)wc[i].wr_id,
				ibv_wc_status_str(wc[i].status));
		complete(wc[i].wr_id, wc[i].status);
	}
}

static void poll_qp(const Fuzz__Arguments *arguments)
{
	struct ibv_qp *qp = pick(QP, arguments->object);
	const struct made *cq = pick_made(CQ, arguments->other);

	if (cq && cq->is_extended)
		poll_extended(cq->handle);
	if (qp) {
		poll_cq(qp->send_cq, 8 - (int)(arguments->number % 10));
		poll_cq(qp->recv_cq, 8);
	}
}

verbs_call *post_call(Fuzz__VerbsStep__StepCase step)
{
	return step == STEP(SEND)      ? post_send
	       : step == STEP(RECEIVE) ? post_receive
	       : step == STEP(POLL)    ? poll_qp
				       : NULL;
}
