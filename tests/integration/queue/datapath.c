/* ibv_post_send(), ibv_post_recv() and ibv_poll_cq() on brokered objects. */
#include <arpa/inet.h>

#include "tests/support/support.h"

#define QP_OPTS(...) RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, __VA_ARGS__)

/* More than one packet at any MTU, and no multiple of one. */
#define LENGTH 9001

static struct ibv_wc complete(const struct end *end, struct ibv_send_wr *request,
			      enum ibv_wc_opcode opcode)
{
	request->wr_id = 0xfedcba9876543210;
	post(end, request);

	struct ibv_wc wc = expect_success(end->qp->send_cq);
	assert_int_equal(wc.wr_id, 0xfedcba9876543210);
	assert_int_equal(wc.opcode, opcode);
	assert_int_equal(wc.qp_num, end->qp->qp_num);
	assert_int_equal(await_delivery(end->qp), IBV_WC_SUCCESS);
	return wc;
}

static struct ibv_wc expect_received(const struct end *end, uint64_t wr_id, uint32_t length)
{
	struct ibv_wc wc = expect_success(end->qp->recv_cq);

	assert_int_equal(wc.wr_id, wr_id);
	assert_int_equal(wc.byte_len, length);
	assert_int_equal(wc.qp_num, end->qp->qp_num);
	return wc;
}

static void assert_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	assert_int_equal(ibv_poll_cq(cq, 1, &wc), 0);
}

TEST(send_fills_a_receive)
{
	struct pair pair = make_pair(NULL);

	fill_pattern(pair.a.bytes, END_BYTES, 1);
	post_receive(&pair.b, 7, 3, END_BYTES - 3);
	complete(&pair.a, make_request(IBV_WR_SEND, &pair.a, LENGTH, NULL), IBV_WC_SEND);

	struct ibv_wc wc = expect_received(&pair.b, 7, LENGTH);
	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_false(wc.wc_flags & IBV_WC_WITH_IMM);
	assert_pattern(pair.b.bytes + 3, LENGTH, 1);
	assert_true(is_zero(pair.b.bytes + 3 + LENGTH, END_BYTES - 3 - LENGTH));
}

TEST(send_carries_an_immediate)
{
	require_ib_transport("immediate data");

	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request = make_request(IBV_WR_SEND_WITH_IMM, &pair.a, 100, NULL);

	fill_pattern(pair.a.bytes, 100, 2);
	request->imm_data = htonl(0x01020304);
	post_receive(&pair.b, 7, 0, 100);
	complete(&pair.a, request, IBV_WC_SEND);

	struct ibv_wc wc = expect_received(&pair.b, 7, 100);
	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_true(wc.wc_flags & IBV_WC_WITH_IMM);
	assert_int_equal(ntohl(wc.imm_data), 0x01020304);
	assert_pattern(pair.b.bytes, 100, 2);
}

TEST(write_changes_only_its_range)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request =
		make_request(IBV_WR_RDMA_WRITE, &pair.a, LENGTH, &pair.b.region);

	fill_pattern(pair.a.bytes, END_BYTES, 3);
	request->wr.rdma.remote_addr += 101;
	complete(&pair.a, request, IBV_WC_RDMA_WRITE);
	assert_true(is_zero(pair.b.bytes, 101));
	assert_pattern(pair.b.bytes + 101, LENGTH, 3);
	assert_true(is_zero(pair.b.bytes + 101 + LENGTH, END_BYTES - 101 - LENGTH));
	assert_empty(pair.b.qp->recv_cq);
}

TEST(write_with_an_immediate_uses_a_receive)
{
	require_ib_transport("immediate data");

	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request =
		make_request(IBV_WR_RDMA_WRITE_WITH_IMM, &pair.a, 100, &pair.b.region);

	fill_pattern(pair.a.bytes, 100, 4);
	request->imm_data = htonl(0xa1b2c3d4);
	post_receive(&pair.b, 9, 4096, 100);
	complete(&pair.a, request, IBV_WC_RDMA_WRITE);

	struct ibv_wc wc = expect_received(&pair.b, 9, 100);
	assert_int_equal(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
	assert_true(wc.wc_flags & IBV_WC_WITH_IMM);
	assert_int_equal(ntohl(wc.imm_data), 0xa1b2c3d4);
	assert_pattern(pair.b.bytes, 100, 4);
	assert_true(is_zero(pair.b.bytes + 4096, 100));
}

TEST(read_fetches_remote_bytes)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request =
		make_request(IBV_WR_RDMA_READ, &pair.a, LENGTH, &pair.b.region);

	fill_pattern(pair.b.bytes + 55, LENGTH + 10, 5);
	request->wr.rdma.remote_addr += 55;
	assert_int_equal(complete(&pair.a, request, IBV_WC_RDMA_READ).byte_len, LENGTH);
	assert_pattern(pair.a.bytes, LENGTH, 5);
	assert_true(is_zero(pair.a.bytes + LENGTH, 10));
}

TEST(fetch_and_add_returns_the_old_value)
{
	require_access(IBV_ACCESS_REMOTE_ATOMIC);

	struct pair pair = make_pair(NULL);
	uint64_t *old = pair.a.mr->addr, *counter = pair.b.mr->addr;
	struct ibv_send_wr *request =
		make_request(IBV_WR_ATOMIC_FETCH_AND_ADD, &pair.a, 8, &pair.b.region);

	*counter = 0xffffffff;
	request->wr.atomic.compare_add = 0x100000002;
	complete(&pair.a, request, IBV_WC_FETCH_ADD);
	assert_int_equal(*old, 0xffffffff);
	assert_int_equal(*counter, 0x200000001);
}

TEST(compare_and_swap_changes_only_a_match)
{
	require_access(IBV_ACCESS_REMOTE_ATOMIC);

	struct pair pair = make_pair(NULL);
	uint64_t *old = pair.a.mr->addr, *word = pair.b.mr->addr;
	struct ibv_send_wr *request =
		make_request(IBV_WR_ATOMIC_CMP_AND_SWP, &pair.a, 8, &pair.b.region);

	*word = 5;
	request->wr.atomic.compare_add = 4;
	request->wr.atomic.swap = 0x1122334455667788;
	complete(&pair.a, request, IBV_WC_COMP_SWAP);
	assert_int_equal(*old, 5);
	assert_int_equal(*word, 5);

	*old = 0;
	request->wr.atomic.compare_add = 5;
	complete(&pair.a, request, IBV_WC_COMP_SWAP);
	assert_int_equal(*old, 5);
	assert_int_equal(*word, 0x1122334455667788);
}

TEST(inline_data_is_copied_at_the_post_and_needs_no_key)
{
	struct pair pair = make_pair(QP_OPTS(.max_inline = 64, .send_sge = 2));
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, &pair.a, 0, NULL);
	uint8_t bytes[64];

	fill_pattern(bytes, sizeof(bytes), 6);
	request->sg_list =
		(struct ibv_sge[]){ { (uintptr_t)bytes, 13, 0 }, { (uintptr_t)bytes + 13, 51, 0 } };
	request->num_sge = 2;
	request->send_flags |= IBV_SEND_INLINE;
	post_receive(&pair.b, 1, 0, 64);
	post(&pair.a, request);
	memset(bytes, 0, sizeof(bytes));
	expect_success(pair.a.qp->send_cq);
	expect_received(&pair.b, 1, 64);
	assert_pattern(pair.b.bytes, 64, 6);
}

TEST(a_message_is_gathered_and_scattered)
{
	struct pair pair = make_pair(QP_OPTS(.send_sge = 3, .recv_sge = 2));
	struct ibv_sge from[] = { sge_at(&pair.a, 900, 2), sge_at(&pair.a, 0, 3),
				  sge_at(&pair.a, 5000, 4) };
	struct ibv_sge to[] = { sge_at(&pair.b, 6000, 4), sge_at(&pair.b, 10, 50) };
	struct ibv_recv_wr receive = { .wr_id = 1, .sg_list = to, .num_sge = 2 }, *bad;
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, &pair.a, 0, NULL);

	memcpy(pair.a.bytes + 900, "ab-", 4);
	memcpy(pair.a.bytes, "cde-", 5);
	memcpy(pair.a.bytes + 5000, "fghi-", 6);
	request->sg_list = from;
	request->num_sge = 3;
	assert_int_equal(ibv_post_recv(pair.b.qp, &receive, &bad), 0);
	complete(&pair.a, request, IBV_WC_SEND);
	expect_received(&pair.b, 1, 9);
	assert_string_equal((char *)pair.b.bytes + 6000, "abcd");
	assert_string_equal((char *)pair.b.bytes + 10, "efghi");
}

TEST(a_message_may_have_no_sge)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, &pair.a, 0, NULL);

	request->num_sge = 0;
	request->sg_list = NULL;
	post_receive(&pair.b, 1, 0, 16);
	complete(&pair.a, request, IBV_WC_SEND);
	expect_received(&pair.b, 1, 0);
}

TEST(chained_requests_complete_in_order)
{
	struct pair pair = make_pair(NULL);
	struct ibv_recv_wr receives[4], *bad;
	struct ibv_send_wr sends[4];
	struct ibv_sge from[4], to[4];

	fill_pattern(pair.a.bytes, 40, 7);
	for (size_t i = 0; i < 4; i++) {
		from[i] = sge_at(&pair.a, 10 * i, 10);
		to[i] = sge_at(&pair.b, 10 * i, 10);
		receives[i] = (struct ibv_recv_wr){ i, i < 3 ? &receives[i + 1] : NULL, &to[i], 1 };
		sends[i] = *make_request(IBV_WR_SEND, &pair.a, 0, NULL);
		sends[i].wr_id = i;
		sends[i].sg_list = &from[i];
		sends[i].next = i < 3 ? &sends[i + 1] : NULL;
	}
	assert_int_equal(ibv_post_recv(pair.b.qp, receives, &bad), 0);
	post(&pair.a, sends);
	for (size_t i = 0; i < 4; i++) {
		assert_int_equal(expect_success(pair.a.qp->send_cq).wr_id, i);
		expect_received(&pair.b, i, 10);
	}
	assert_pattern(pair.b.bytes, 40, 7);
}

TEST(a_chain_is_posted_up_to_its_bad_request)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *good = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);
	struct ibv_send_wr wide = *good, *bad = NULL;

	wide.num_sge = (int)qp_info(pair.a.qp).cap.max_send_sge + 1;
	wide.sg_list = allocate((size_t)wide.num_sge * sizeof(struct ibv_sge));
	good->wr_id = 1;
	good->next = &wide;
	assert_int_equal(ibv_post_send(pair.a.qp, good, &bad), EINVAL);
	assert_ptr_equal(bad, &wide);
	assert_int_equal(expect_success(pair.a.qp->send_cq).wr_id, 1);
	assert_data_moves(&pair);
}

TEST(too_much_inline_data_is_refused_at_the_post)
{
	struct pair pair = make_pair(QP_OPTS(.max_inline = 32));
	uint32_t length = qp_info(pair.a.qp).cap.max_inline_data + 1;
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, &pair.a, length, NULL), *bad;

	request->send_flags |= IBV_SEND_INLINE;
	assert_int_equal(ibv_post_send(pair.a.qp, request, &bad), EINVAL);
	assert_ptr_equal(bad, request);
}

TEST(an_unsignalled_request_works_and_leaves_no_completion)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *quiet = make_request(IBV_WR_RDMA_WRITE, &pair.a, 500, &pair.b.region);

	fill_pattern(pair.a.bytes, 500, 8);
	quiet->send_flags = 0;
	post(&pair.a, quiet);
	complete(&pair.a, make_request(IBV_WR_RDMA_WRITE, &pair.a, 1, &pair.b.region),
		 IBV_WC_RDMA_WRITE);
	assert_empty(pair.a.qp->send_cq);
	assert_pattern(pair.b.bytes, 500, 8);
}

TEST(signal_all_completes_an_unsignalled_request)
{
	struct pair pair = make_pair(QP_OPTS(.signal_all = 1));
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);

	request->send_flags = 0;
	complete(&pair.a, request, IBV_WC_RDMA_WRITE);
}

TEST(small_queues_wrap_around)
{
	struct pair pair = make_pair(QP_OPTS(.send_depth = 2, .recv_depth = 2));

	for (unsigned i = 0; i < 100; i++) {
		fill_pattern(pair.a.bytes, 16, i);
		post_receive(&pair.b, i, 0, 16);
		complete(&pair.a, make_request(IBV_WR_SEND, &pair.a, 16, NULL), IBV_WC_SEND);
		expect_received(&pair.b, i, 16);
		assert_pattern(pair.b.bytes, 16, i);
	}
}

TEST(a_full_receive_queue_is_enomem_to_verbs_and_ebusy_to_the_helper)
{
	struct end end = make_end(open_session(), QP_OPTS(.recv_depth = 4));
	uint32_t depth = qp_info(end.qp).cap.max_recv_wr;
	struct ibv_sge sge = sge_at(&end, 0, 8);
	struct ibv_recv_wr request = { .sg_list = &sge, .num_sge = 1 }, *bad = NULL;

	for (uint32_t i = 0; i < depth; i++)
		post_receive(&end, i, 0, 8);
	assert_int_equal(ibv_post_recv(end.qp, &request, &bad), ENOMEM);
	assert_ptr_equal(bad, &request);
	assert_refused(rbk_post_recv(end.qp, 0, end.mr, end.bytes, 8), EBUSY, RBK_E_QUEUE_FULL);
}

TEST(a_full_send_queue_is_enomem_to_verbs_and_ebusy_to_the_helper)
{
	struct pair pair = make_pair(QP_OPTS(.send_depth = 4));
	uint32_t depth = qp_info(pair.a.qp).cap.max_send_wr;
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, &pair.a, 8, NULL), *bad = NULL;

	stall_sends();
	for (uint32_t i = 0; i < depth; i++)
		post(&pair.a, request);
	assert_int_equal(ibv_post_send(pair.a.qp, request, &bad), ENOMEM);
	assert_ptr_equal(bad, request);
	assert_refused(rbk_post_send(pair.a.qp, 0, pair.a.mr, pair.a.bytes, 8), EBUSY,
		       RBK_E_QUEUE_FULL);
}

TEST(a_send_waits_for_a_late_receive)
{
	require_ib_transport("waiting for a receive");

	struct pair pair = make_pair(NULL);

	fill_pattern(pair.a.bytes, 8, 9);
	post(&pair.a, make_request(IBV_WR_SEND, &pair.a, 8, NULL));
	assert_int_equal(qp_info(pair.a.qp).state, IBV_QPS_RTS);
	assert_empty(pair.a.qp->send_cq);
	post_receive(&pair.b, 1, 0, 8);
	expect_success(pair.a.qp->send_cq);
	assert_pattern(pair.b.bytes, 8, 9);
}

TEST(the_one_line_helpers_move_data)
{
	struct pair pair = make_pair(NULL);
	struct end *a = &pair.a, *b = &pair.b;

	fill_pattern(a->bytes, 300, 10);
	assert_ok(rbk_post_write(a->qp, 1, a->mr, a->bytes, 300, &b->region, 1000));
	assert_int_equal(expect_success(a->qp->send_cq).wr_id, 1);
	assert_int_equal(await_delivery(a->qp), IBV_WC_SUCCESS);
	assert_pattern(b->bytes + 1000, 300, 10);
	assert_ok(rbk_post_read(a->qp, 2, a->mr, a->bytes + 2000, 300, &b->region, 1000));
	assert_int_equal(expect_success(a->qp->send_cq).wr_id, 2);
	assert_ok(rbk_post_recv(b->qp, 3, b->mr, b->bytes + 3000, 400));
	assert_ok(rbk_post_send(a->qp, 4, a->mr, a->bytes + 2000, 300));
	assert_int_equal(expect_success(a->qp->send_cq).wr_id, 4);
	expect_received(b, 3, 300);
	assert_pattern(b->bytes + 3000, 300, 10);
}
