/* The ibv_wr_ calls, and the extended CQ. */
#include "tests/integration/extended/extended-helpers.h"
#include "tests/integration/queue/qp-helpers.h"

#define DEPTH 7

struct rig {
	struct pair pair;
	struct ibv_qp_ex *qp; /* that of `a` */
	struct ibv_cq *cq;
	struct ibv_qp_cap cap;
};

static struct rig make_rig(void)
{
	struct rbk_session *session = open_session();
	struct ibv_qp_init_attr_ex attr = extended_qp_attr(session, DEPTH);
	struct ibv_mr *mr = make_region(session, END_BYTES, ACCESS_ALL, .pd = attr.pd);
	struct ibv_qp *qp = ibv_create_qp_ex(context_of(session), &attr);

	assert_non_null(qp);
	assert_int_equal(qp->state, IBV_QPS_RESET);
	assert_ok(rbk_qp_modify(qp,
				&(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
				TO_INIT, NULL));

	struct rig rig = { { { session, qp, mr, mr->addr, describe(mr) },
			     make_end(open_session(), NULL) },
			   rbk_qp_extended(qp),
			   attr.send_cq,
			   attr.cap };
	/* That of libibverbs. */
	assert_ptr_equal(ibv_qp_to_qp_ex(qp), rig.qp);
	connect_ends(&rig.pair.a, &rig.pair.b);
	fill_pattern(rig.pair.a.bytes, 64, 1);
	rig.qp->wr_flags = IBV_SEND_SIGNALED;
	return rig;
}

static void add_write(const struct rig *rig, uint64_t wr_id, uint64_t offset)
{
	rig->qp->wr_id = wr_id;
	ibv_wr_rdma_write(rig->qp, rig->pair.b.region.rkey, rig->pair.b.region.address + offset);
}

static void use_bytes(const struct rig *rig, size_t offset, uint32_t length)
{
	ibv_wr_set_sge(rig->qp, rig->pair.a.mr->lkey, (uintptr_t)rig->pair.a.bytes + offset,
		       length);
}

static void complete(const struct rig *rig, int count)
{
	assert_int_equal(ibv_wr_complete(rig->qp), 0);
	while (count--)
		expect_success(rig->cq);
}

static void check_transfers(const struct rig *rig)
{
	const struct end *a = &rig->pair.a, *b = &rig->pair.b;
	char head[] = "in", tail[] = "line";

	post_receive(b, 1, 128, 16);
	ibv_wr_start(rig->qp);
	add_write(rig, 10, 0);
	ibv_wr_set_sge_list(rig->qp, 2, (struct ibv_sge[]){ sge_at(a, 0, 24), sge_at(a, 24, 40) });
	rig->qp->wr_id = 11;
	ibv_wr_rdma_read(rig->qp, b->region.rkey, b->region.address);
	use_bytes(rig, 256, 64);
	rig->qp->wr_id = 12;
	ibv_wr_send(rig->qp);
	ibv_wr_set_inline_data_list(rig->qp, 2,
				    (struct ibv_data_buf[]){ { head, 2 }, { tail, 5 } });
	head[0] = tail[0] = '?';
	assert_int_equal(ibv_wr_complete(rig->qp), 0);
	for (uint64_t wr_id = 10; wr_id <= 12; wr_id++)
		assert_int_equal(expect_success(rig->cq).wr_id, wr_id);
	assert_int_equal(expect_success(b->qp->recv_cq).byte_len, 7);
	assert_pattern(a->bytes + 256, 64, 1);
	assert_string_equal((char *)b->bytes + 128, "inline");
}

static void check_immediates(const struct rig *rig)
{
	const struct end *b = &rig->pair.b;

	post_receive(b, 1, 0, 8);
	post_receive(b, 2, 0, 8);
	ibv_wr_start(rig->qp);
	ibv_wr_send_imm(rig->qp, 71);
	use_bytes(rig, 0, 8);
	ibv_wr_rdma_write_imm(rig->qp, b->region.rkey, b->region.address + 512, 72);
	use_bytes(rig, 0, 8);
	complete(rig, 2);
	assert_int_equal(expect_success(b->qp->recv_cq).imm_data, 71);
	assert_int_equal(expect_success(b->qp->recv_cq).imm_data, 72);
	assert_pattern(b->bytes + 512, 8, 1);
}

static void check_atomics(const struct rig *rig)
{
	const struct end *b = &rig->pair.b;
	uint64_t *word = (uint64_t *)b->bytes, *old = (uint64_t *)(rig->pair.a.bytes + 1024);

	*word = 5;
	ibv_wr_start(rig->qp);
	ibv_wr_atomic_fetch_add(rig->qp, b->region.rkey, b->region.address, 2);
	use_bytes(rig, 1024, 8);
	ibv_wr_atomic_cmp_swp(rig->qp, b->region.rkey, b->region.address, 7, 40);
	use_bytes(rig, 1032, 8);
	complete(rig, 2);
	assert_true(old[0] == 5 && old[1] == 7 && *word == 40);
}

static void check_atomic_write(const struct rig *rig)
{
	const struct end *b = &rig->pair.b;
	uint64_t value = 0x1122334455667788;

	ibv_wr_start(rig->qp);
	ibv_wr_atomic_write(rig->qp, b->region.rkey, b->region.address, &value);
	value = 0;
	complete(rig, 1);
	assert_int_equal(*(uint64_t *)b->bytes, 0x1122334455667788);
}

TEST(carry_out_each_operation)
{
	struct rig rig = make_rig();

	check_transfers(&rig);
	if (!device_is_iwarp())
		check_immediates(&rig);
	if (device_has(IBV_ACCESS_REMOTE_ATOMIC))
		check_atomics(&rig);
	if (device_info(rig.pair.a.session).features & RBK_FEATURE_ATOMIC_WRITE)
		check_atomic_write(&rig);
}

TEST(bind_and_invalidate_a_window, NEEDS_LOCAL)
{
	struct rig rig = make_rig();
	const struct end *a = &rig.pair.a;
	struct ibv_mr *mr =
		make_region(a->session, 4096, ACCESS_ALL | IBV_ACCESS_MW_BIND, .pd = a->qp->pd);
	struct ibv_mw *mw = ibv_alloc_mw(a->qp->pd, IBV_MW_TYPE_2);
	struct rbk_descriptor window = { .address = (uintptr_t)mr->addr,
					 .rkey = ibv_inc_rkey(mw->rkey) };

	assert_ok(rbk_qp_modify(a->qp,
				&(struct ibv_qp_attr){ .qp_access_flags = REMOTE_READ_WRITE },
				IBV_QP_ACCESS_FLAGS, NULL));
	ibv_wr_start(rig.qp);
	ibv_wr_bind_mw(rig.qp, mw, window.rkey,
		       &(struct ibv_mw_bind_info){ mr, window.address, 64, REMOTE_READ_WRITE });
	complete(&rig, 1);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &rig.pair.b, &window), IBV_WC_SUCCESS);
	ibv_wr_start(rig.qp);
	ibv_wr_local_inv(rig.qp, window.rkey);
	complete(&rig, 1);
	assert_access_fails(IBV_WR_RDMA_READ, &rig.pair.b, &window);
}

/* Each batch begins with a good request, which must not be carried out. */
static void start_with_write(const struct rig *rig)
{
	ibv_wr_start(rig->qp);
	add_write(rig, 1, 0);
	use_bytes(rig, 0, 8);
}

TEST(are_posted_all_or_none)
{
	struct rig rig = make_rig();

	start_with_write(&rig);
	ibv_wr_abort(rig.qp);

	start_with_write(&rig);
	add_write(&rig, 2, 0);
	ibv_wr_set_inline_data(rig.qp, rig.pair.a.bytes, rig.cap.max_inline_data + 1);
	assert_int_equal(ibv_wr_complete(rig.qp), EINVAL);
	assert_contains(rbk_last_error()->message, "inline");

	start_with_write(&rig);
	add_write(&rig, 2, 0);
	ibv_wr_set_sge_list(rig.qp, 64, (struct ibv_sge[64]){ 0 });
	assert_int_equal(ibv_wr_complete(rig.qp), EINVAL);

	start_with_write(&rig);
	ibv_wr_set_ud_addr(rig.qp, NULL, 1, 1);
	assert_int_equal(ibv_wr_complete(rig.qp), EINVAL);

	start_with_write(&rig);
	for (uint32_t i = 0; i < rig.cap.max_send_wr; i++)
		add_write(&rig, 2, 0);
	assert_int_equal(ibv_wr_complete(rig.qp), ENOMEM);

	/* A send that waits for its receive leaves room for one request less than a whole queue. */
	stall_sends();
	ibv_wr_start(rig.qp);
	rig.qp->wr_id = 3;
	ibv_wr_send(rig.qp);
	assert_int_equal(ibv_wr_complete(rig.qp), 0);
	start_with_write(&rig);
	for (uint32_t i = 1; i < rig.cap.max_send_wr; i++)
		add_write(&rig, 2, 0);
	assert_int_equal(ibv_wr_complete(rig.qp), ENOMEM);
	if (device_is_iwarp())
		return;

	post_receive(&rig.pair.b, 1, 0, 8);
	ibv_wr_start(rig.qp);
	add_write(&rig, 4, 0);
	assert_int_equal(ibv_wr_complete(rig.qp), 0);
	assert_int_equal(expect_success(rig.cq).wr_id, 3);
	assert_int_equal(expect_success(rig.cq).wr_id, 4);
	assert_true(is_zero(rig.pair.b.bytes, 8));
}

TEST(an_extended_cq_reads_a_datagram_that_they_have_addressed, NEEDS_LOCAL)
{
	struct rbk_session *session = open_session();
	struct ibv_qp_init_attr_ex attr = extended_qp_attr(session, DEPTH);
	struct ibv_cq_ex *cq = ibv_create_cq_ex(
		context_of(session),
		&(struct ibv_cq_init_attr_ex){
			.cqe = 4, .cq_context = &attr, .wc_flags = IBV_WC_STANDARD_FLAGS });
	struct end peer = make_end(session, RBK_OPTS(rbk_qp_opts, .type = IBV_QPT_UD, .qkey = 9,
						     .recv_cq = ibv_cq_ex_to_cq(cq)));
	struct ibv_poll_cq_attr how = { 0 };
	struct ibv_qp *qp;
	struct ibv_ah *ah;

	attr.qp_type = IBV_QPT_UD;
	attr.send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM;
	assert_ok(rbk_qp_create_ex(context_of(session), &attr, &qp));
	assert_ok(
		rbk_qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, NULL));
	assert_ok(rbk_qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, IBV_QP_STATE,
				NULL));
	assert_ok(rbk_qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
				IBV_QP_STATE | IBV_QP_SQ_PSN, NULL));
	assert_ok(rbk_ah_create(attr.pd, &(struct ibv_ah_attr){ .dlid = 1, .port_num = 1 }, &ah));
	assert_ptr_equal(cq->cq_context, &attr);
	assert_int_equal(ibv_start_poll(cq, &how), ENOENT);

	struct ibv_qp_ex *sender = rbk_qp_extended(qp);
	sender->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_start(sender);
	for (uint32_t i = 1; i <= 2; i++) {
		post_receive(&peer, i, 0, 64);
		ibv_wr_send_imm(sender, 70 + i);
		ibv_wr_set_ud_addr(sender, ah, peer.qp->qp_num, 9);
		ibv_wr_set_inline_data(sender, "ab", i);
	}
	assert_int_equal(ibv_wr_complete(sender), 0);
	expect_success(attr.send_cq);
	expect_success(attr.send_cq);

	wait_until(ibv_start_poll(cq, &how) == 0);
	for (uint32_t i = 1; i <= 2; i++) {
		assert_true(cq->wr_id == i && cq->status == IBV_WC_SUCCESS);
		assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
		assert_int_equal(ibv_wc_read_byte_len(cq), sizeof(struct ibv_grh) + i);
		assert_int_equal(ibv_wc_read_imm_data(cq), 70 + i);
		assert_int_equal(ibv_wc_read_qp_num(cq), peer.qp->qp_num);
		assert_int_equal(ibv_wc_read_src_qp(cq), qp->qp_num);
		assert_true(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM);
		if (i == 1)
			wait_until(ibv_next_poll(cq) == 0);
	}
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}
