/* A failed QP completes every request, whenever it was posted. */
#include "tests/support/support.h"

static void assert_receive_is_flushed(const struct end *end, uint64_t wr_id)
{
	post_receive(end, wr_id, 0, 8);
	assert_int_equal(expect_completion(end->qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, wr_id);
}

TEST(a_request_posted_after_a_disconnect_is_flushed)
{
	struct pair pair = connect_pair(NULL);

	assert_ok(rbk_disconnect(pair.a.qp));
	expect_event(pair.b.session, RBK_EVENT_DISCONNECTED);
	for (uint64_t wr_id = 1; wr_id <= 3; wr_id++) {
		assert_receive_is_flushed(&pair.a, wr_id);
		assert_receive_is_flushed(&pair.b, wr_id);
		assert_int_equal(attempt(IBV_WR_SEND, &pair.b, NULL), IBV_WC_WR_FLUSH_ERR);
	}
}

TEST(a_receive_posted_before_the_event_is_read_is_flushed)
{
	struct pair pair = connect_pair(NULL);
	int events;

	assert_ok(rbk_event_fd(pair.b.session, &events));
	assert_ok(rbk_disconnect(pair.a.qp));
	assert_true(is_readable(events, WAIT_LIMIT_MS));
	await_quiet(shared_daemon()->process->pid);
	post_receive(&pair.b, 1, 0, 8);
	expect_event(pair.b.session, RBK_EVENT_DISCONNECTED);
	assert_int_equal(expect_completion(pair.b.qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
}

TEST(a_receive_posted_after_a_failed_completion_is_flushed)
{
	struct pair pair = make_pair(NULL);

	post_receive(&pair.a, 1, 0, 8);
	pair.b.region.rkey ^= 1;
	post(&pair.a, make_request(IBV_WR_RDMA_READ, &pair.a, 8, &pair.b.region));
	for (int i = 0; i < 2; i++) {
		struct ibv_wc wc;

		assert_ok(rbk_cq_wait(pair.a.qp->send_cq, WAIT_LIMIT_MS, &wc));
		assert_int_not_equal(wc.status, IBV_WC_SUCCESS);
	}
	assert_receive_is_flushed(&pair.a, 2);
	assert_receive_is_flushed(&pair.a, 3);
}

/* The relay passes it to a QP that the kernel has failed already, which siw then overlooks. */
TEST(a_send_that_crosses_a_disconnect_completes, NEEDS_VERBS | NEEDS_RELAY)
{
	if (!device_is_iwarp())
		test_not_applicable("only on iWARP does the kernel fail a QP as its peer leaves");

	struct daemon *daemon = start_daemon();
	struct rbk_session *near = open_session(.dir = daemon->dir), *far = open_session();

	for (uint64_t wr_id = 0; wr_id < 3; wr_id++) {
		struct pair pair = { make_end(near, NULL), make_end(far, NULL) };

		connect_ends(&pair.a, &pair.b);
		assert_data_moves(&pair);
		daemon_pause(daemon);
		assert_ok(rbk_qp_destroy(pair.b.qp));
		wait_until(!strstr(run_ok("rdma", "resource", "show", "qp", "link", test_device(),
					  "lqpn", format("%u", pair.a.qp->qp_num))
					   ->out,
				   "RTS"));
		assert_ok(rbk_post_send(pair.a.qp, wr_id, pair.a.mr, pair.a.bytes, 8));
		daemon_resume(daemon);
		assert_int_equal(expect_completion(pair.a.qp->send_cq, IBV_WC_WR_FLUSH_ERR).wr_id,
				 wr_id);
		expect_event(near, RBK_EVENT_DISCONNECTED);
	}
}
