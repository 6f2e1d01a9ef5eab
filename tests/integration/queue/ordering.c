/* Requests take effect and complete in the order of their posts. */
#include "lib/queue/relay.h"
#include "tests/support/faulty.h"
#include "tests/support/support.h"

#define LONG_READ (300 * KIB)

TEST(a_send_never_overtakes_the_receive_posted_before_it)
{
	struct pair pair = make_pair(NULL);

	for (uint64_t turn = 0; turn < 50; turn++) {
		const struct end *from = turn % 2 ? &pair.b : &pair.a;
		const struct end *to = turn % 2 ? &pair.a : &pair.b;

		if (turn % 10 == 0)
			await_quiet(shared_daemon()->process->pid);
		post_receive(to, turn, 0, 8);
		assert_int_equal(attempt(IBV_WR_SEND, from, NULL), IBV_WC_SUCCESS);
		assert_int_equal(expect_success(to->qp->recv_cq).wr_id, turn);
	}
}

/* Or else a post that follows a completion could return before the daemon has asked for it. */
TEST(on_iwarp_posts_stay_awaited_while_the_queue_is_full, NEEDS_VERBS)
{
	if (!device_is_iwarp())
		test_not_applicable("only on iWARP does a send not wait for a receive");

	struct pair pair = make_pair(RBK_OPTS(rbk_qp_opts, .recv_depth = 1));

	post_receive(&pair.b, 0, 0, 8);
	await_quiet(shared_daemon()->process->pid);
	assert_true(container_of(qp_of(pair.b.qp), struct relay_qp, base)->recv.receipt->awaited);
}

/* The sender stands for another host, which hears of the receive by other means. */
TEST(on_iwarp_the_device_has_a_receive_once_its_post_returns, NEEDS_VERBS)
{
	if (!device_is_iwarp())
		test_not_applicable("only on iWARP does a send not wait for a receive");

	struct daemon *receiver = start_daemon();
	struct pair pair = { make_end(open_session(), NULL),
			     make_end(open_session(.dir = receiver->dir), NULL) };

	connect_ends(&pair.a, &pair.b);
	for (uint64_t turn = 0; turn < 10; turn++) {
		for (int i = 0; i < 40; i++)
			post_receive(&pair.b, turn, 0, 8);
		daemon_pause(receiver);
		for (int i = 0; i < 40; i++)
			assert_int_equal(attempt(IBV_WR_SEND, &pair.a, NULL), IBV_WC_SUCCESS);
		assert_int_equal(await_delivery(pair.a.qp), IBV_WC_SUCCESS);
		daemon_resume(receiver);
		for (int i = 0; i < 40; i++)
			assert_int_equal(expect_success(pair.b.qp->recv_cq).wr_id, turn);
	}
}

TEST(reads_and_writes_complete_in_order_and_a_fence_holds)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		unsigned flags;
	} chain[] = {
		{ IBV_WR_RDMA_READ, 0 },
		{ IBV_WR_RDMA_WRITE, 0 },
		{ IBV_WR_RDMA_READ, 0 },
		{ IBV_WR_RDMA_READ, IBV_SEND_FENCE },
		{ IBV_WR_RDMA_WRITE, IBV_SEND_FENCE },
	};
	struct pair pair = make_pair(NULL);
	struct ibv_mr *source = make_region(pair.b.session, LONG_READ, ACCESS_ALL);
	struct ibv_mr *sink = make_region(pair.a.session, LONG_READ, ACCESS_ALL);
	struct end reader = { .qp = pair.a.qp, .mr = sink, .bytes = sink->addr };
	struct rbk_descriptor remote = describe(source);
	struct ibv_send_wr *first = NULL, **last = &first;

	fill_pattern(source->addr, LONG_READ, 1);
	for (size_t i = 0; i < ARRAY_SIZE(chain); last = &(*last)->next, i++) {
		*last = chain[i].opcode == IBV_WR_RDMA_READ
				? make_request(IBV_WR_RDMA_READ, &reader, LONG_READ, &remote)
				: make_request(IBV_WR_RDMA_WRITE, &reader, 100, &pair.b.region);
		(*last)->wr_id = i;
		(*last)->send_flags |= chain[i].flags;
	}
	post(&reader, first);
	for (size_t i = 0; i < ARRAY_SIZE(chain); i++)
		assert_int_equal(expect_success(reader.qp->send_cq).wr_id, i);
	assert_int_equal(await_delivery(reader.qp), IBV_WC_SUCCESS);
	assert_pattern(sink->addr, LONG_READ, 1);
	assert_pattern(pair.b.bytes, 100, 1);
}

/* Signalled, unsignalled, refused and signalled, all in one batch of the relay. */
static void assert_refusal_loses_nothing(const struct daemon *daemon)
{
	struct pair pair = make_pair(NULL);
	struct ibv_cq *cq = pair.a.qp->send_cq;
	struct ibv_wc surplus;

	fill_pattern(pair.b.bytes, 200, 1);
	daemon_pause(daemon);
	for (uint32_t i = 0; i < 4; i++) {
		struct ibv_send_wr *request =
			make_request(i == 2 ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
				     &pair.a, 100, &pair.b.region);

		request->wr_id = i;
		request->wr.rdma.remote_addr += 100ULL * i;
		request->send_flags = i == 1 ? 0 : IBV_SEND_SIGNALED;
		post(&pair.a, request);
	}
	daemon_resume(daemon);
	assert_int_equal(expect_success(cq).wr_id, 0);
	assert_int_equal(expect_completion(cq, IBV_WC_LOC_QP_OP_ERR).wr_id, 2);
	assert_int_equal(expect_completion(cq, IBV_WC_WR_FLUSH_ERR).wr_id, 3);
	await_quiet(daemon->process->pid);
	assert_int_equal(ibv_poll_cq(cq, 1, &surplus), 0);
	wait_until(is_zero(pair.b.bytes, 200));
}

TEST(a_request_that_the_provider_refuses_costs_no_other_its_completion, NEEDS_RELAY | NEEDS_VERBS)
{
	/* Its provider refuses immediates by itself, and yet returns 0. */
	if (driver_is("siw"))
		assert_refusal_loses_nothing(shared_daemon());
	assert_refusal_loses_nothing(use_faulty_daemon("no-immediates"));
}
