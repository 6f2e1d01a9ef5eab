/* Explaining failed completions. */
#include "tests/integration/queue/qp-helpers.h"

#define WRITABLE (IBV_ACCESS_LOCAL_WRITE | REMOTE_READ_WRITE)

/* Two tries of 4 ms each. */
#define IMPATIENT TUNING(.ack_timeout = 10, .retry_count = 1)

static struct rbk_explanation explain(const struct end *end, const struct ibv_wc *wc,
				      const struct rbk_descriptor *remote, enum rbk_code code)
{
	struct rbk_explanation explanation = RBK_INIT(rbk_explanation);

	assert_ok(rbk_wc_explain(end->qp, wc, remote, &explanation));
	if (explanation.code != code)
		fail_test("the code is %d, not %d: %s", explanation.code, code,
			  explanation.message);
	return explanation;
}

static struct ibv_wc fail_with(const struct end *end, struct ibv_send_wr *request,
			       enum ibv_wc_status status)
{
	post(end, request);
	return expect_completion(end->qp->send_cq, status);
}

TEST(a_success_needs_no_explanation)
{
	struct pair pair = make_pair(NULL);

	post(&pair.a, make_request(IBV_WR_RDMA_WRITE, &pair.a, END_BYTES, &pair.b.region));

	struct ibv_wc wc = expect_success(pair.a.qp->send_cq);
	assert_int_equal(explain(&pair.a, &wc, &pair.b.region, RBK_OK).first_status,
			 IBV_WC_SUCCESS);
}

TEST(a_send_with_no_retries_points_at_the_peers_receive_queue)
{
	require_ib_transport("waiting for a receive");

	struct pair pair = pair_by_hand(TUNING(.rnr_retry = RBK_ZERO), NULL);
	struct ibv_wc wc = fail_with(&pair.a, make_request(IBV_WR_SEND, &pair.a, 8, NULL),
				     IBV_WC_RNR_RETRY_EXC_ERR);
	struct rbk_explanation why = explain(&pair.a, &wc, NULL, RBK_E_WC_PEER_NOT_READY);

	assert_contains(why.message, "peer", "receive", "rnr_retry");
}

TEST(a_receive_posted_before_connecting_by_hand_needs_no_retry)
{
	require_ib_transport("connecting by hand");

	struct pair pair = unconnected_pair();

	post_receive(&pair.b, 5, 0, 8);
	join_by_hand(&pair, TUNING(.rnr_retry = RBK_ZERO), NULL);
	assert_int_equal(attempt(IBV_WR_SEND, &pair.a, NULL), IBV_WC_SUCCESS);
	assert_int_equal(expect_success(pair.b.qp->recv_cq).wr_id, 5);
}

TEST(seven_rnr_retries_outlast_six)
{
	require_ib_transport("waiting for a receive");

	const struct rbk_connect_opts *quick = TUNING(.min_rnr_timer = 1);
	struct pair patient = pair_by_hand(TUNING(.rnr_retry = 7), quick);
	struct pair hasty = pair_by_hand(TUNING(.rnr_retry = 6), TUNING(.min_rnr_timer = 20));

	post(&patient.a, make_request(IBV_WR_SEND, &patient.a, 8, NULL));
	assert_int_equal(attempt(IBV_WR_SEND, &hasty.a, NULL), IBV_WC_RNR_RETRY_EXC_ERR);
	post_receive(&patient.b, 0, 0, 8);
	expect_success(patient.a.qp->send_cq);
}

static void assert_names_both_ends(const struct end *end, const struct rbk_explanation *why)
{
	struct rbk_qp_info info = qp_info(end->qp);

	assert_true(*info.local && *info.peer);
	assert_string_equal(why->local, info.local);
	assert_string_equal(why->peer, info.peer);
	assert_contains(why->message, info.local, info.peer, format("%u", info.peer_qpn));
}

TEST(a_wrong_qpn_is_explained_with_both_ends)
{
	require_ib_transport("connecting by hand");

	struct pair pair = unconnected_pair();
	struct rbk_endpoint peer = endpoint_of(pair.b.qp, NULL);

	/* The number of a QP that is gone is sure to be nobody else's. */
	assert_ok(rbk_qp_destroy(pair.b.qp));
	endpoint_of(pair.a.qp, IMPATIENT);
	assert_ok(rbk_qp_connect(pair.a.qp, &peer));

	struct ibv_wc wc = fail_with(&pair.a, make_request(IBV_WR_SEND, &pair.a, 8, NULL),
				     IBV_WC_RETRY_EXC_ERR);
	struct rbk_explanation why = explain(&pair.a, &wc, NULL, RBK_E_WC_PEER_SILENT);
	assert_names_both_ends(&pair.a, &why);
}

TEST(after_a_peer_dies_the_first_error_stands_ahead_of_the_flushes)
{
	require_ib_transport("connecting by hand");

	struct pair pair = { make_end(open_session(), NULL), make_end(open_session(), NULL) };
	struct ibv_send_wr *first = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);

	/* Long enough for the one write that must succeed, on a busy machine too. */
	join_by_hand(&pair, TUNING(.ack_timeout = 13, .retry_count = 5), NULL);
	assert_data_moves(&pair);
	close_session(pair.b.session);
	first->wr_id = 71;
	first->next = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);

	struct ibv_wc failed = fail_with(&pair.a, first, IBV_WC_RETRY_EXC_ERR);
	struct ibv_wc flushed = expect_completion(pair.a.qp->send_cq, IBV_WC_WR_FLUSH_ERR);
	struct rbk_explanation why = explain(&pair.a, &flushed, NULL, RBK_E_WC_FLUSHED);
	assert_int_equal(why.first_status, IBV_WC_RETRY_EXC_ERR);
	assert_int_equal(why.first_wr_id, 71);
	why = explain(&pair.a, &failed, NULL, RBK_E_WC_PEER_SILENT);
	assert_names_both_ends(&pair.a, &why);
}

TEST(a_flush_after_a_disconnect_has_no_first_error)
{
	struct pair pair = connect_pair(NULL);

	post_receive(&pair.a, 1, 0, 8);
	assert_ok(rbk_disconnect(pair.a.qp));

	struct ibv_wc wc = expect_completion(pair.a.qp->recv_cq, IBV_WC_WR_FLUSH_ERR);
	struct rbk_explanation why = explain(&pair.a, &wc, NULL, RBK_E_WC_FLUSHED);
	assert_int_equal(why.first_status, IBV_WC_SUCCESS);
	assert_lacks(why.message, "peer disconnected");
}

TEST(a_flush_after_the_peers_end_says_that_it_disconnected)
{
	struct pair pair = connect_pair(NULL);

	post_receive(&pair.a, 1, 0, 8);
	close_session(pair.b.session);

	struct ibv_wc wc = expect_completion(pair.a.qp->recv_cq, IBV_WC_WR_FLUSH_ERR);
	/* There the kernel flushes before the daemon hears of it. */
	if (device_is_iwarp())
		expect_event(pair.a.session, RBK_EVENT_DISCONNECTED);

	struct rbk_explanation why = explain(&pair.a, &wc, NULL, RBK_E_WC_FLUSHED);
	assert_contains(why.message, "the peer disconnected");
}

TEST(a_wrong_lkey_is_named)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);
	struct ibv_wc wc;

	request->sg_list->lkey ^= 1;
	post(&pair.a, request);
	assert_ok(rbk_cq_wait(pair.a.qp->send_cq, WAIT_LIMIT_MS, &wc));

	/* rxe in Linux 6.12 flushes the request in place of giving its status. */
	enum rbk_code code =
		wc.status == IBV_WC_WR_FLUSH_ERR ? RBK_E_WC_FLUSHED : RBK_E_WC_LOCAL_BUFFER;
	struct rbk_explanation why = explain(&pair.a, &wc, NULL, code);
	assert_contains(why.message, "lkey");
}

TEST(a_receive_that_is_too_small_is_explained_at_both_ends)
{
	struct pair pair = make_pair(NULL);
	struct ibv_wc wc;

	post_receive(&pair.b, 1, 0, 4);
	post(&pair.a, make_request(IBV_WR_SEND, &pair.a, 8, NULL));
	assert_ok(rbk_cq_wait(pair.a.qp->send_cq, WAIT_LIMIT_MS, &wc));
	/* On iWARP a send has succeeded once it is on its way. */
	explain(&pair.a, &wc, NULL, device_is_iwarp() ? RBK_OK : RBK_E_WC_RECEIVE_TOO_SMALL);
	assert_ok(rbk_cq_wait(pair.b.qp->recv_cq, WAIT_LIMIT_MS, &wc));
	explain(&pair.b, &wc, NULL, RBK_E_WC_RECEIVE_TOO_SMALL);
}

/* A write that the peer refuses, and why. */
struct refusal {
	uint32_t qp_access;
	uint32_t region_access;
	bool at_zero;
	uint32_t extra_bytes;
	uint32_t key_change;
	enum rbk_code code;
};

#define TARGET_BYTES 100

static const struct refusal refusals[] = {
	{ REMOTE_READ_WRITE, WRITABLE, .at_zero = true, .code = RBK_E_WC_REMOTE_BOUNDS },
	{ REMOTE_READ_WRITE, WRITABLE, .extra_bytes = 1, .code = RBK_E_WC_REMOTE_BOUNDS },
	{ REMOTE_READ_WRITE, WRITABLE, .key_change = 1, .code = RBK_E_WC_REMOTE_KEY },
	{ REMOTE_READ_WRITE, IBV_ACCESS_REMOTE_READ, .code = RBK_E_WC_REGION_RIGHTS },
	{ IBV_ACCESS_REMOTE_READ, WRITABLE, .code = RBK_E_WC_QP_RIGHTS },
};

static void assert_refusals_explained(struct rbk_session *peer, bool with_descriptor)
{
	require_ib_transport("status for a refused write");

	struct rbk_session *session = open_session();

	for (const struct refusal *row = refusals; row < refusals + ARRAY_SIZE(refusals); row++) {
		struct pair pair = { make_end(session, NULL),
				     { .qp = make_qp(peer, .access = row->qp_access) } };
		struct rbk_descriptor target =
			describe(make_region(peer, TARGET_BYTES, row->region_access));
		struct ibv_send_wr *request = make_request(
			IBV_WR_RDMA_WRITE, &pair.a, TARGET_BYTES + row->extra_bytes, &target);

		request->wr.rdma.rkey ^= row->key_change;
		if (row->at_zero)
			request->wr.rdma.remote_addr = 0;
		join_by_hand(&pair, NULL, NULL);

		struct ibv_wc wc =
			fail_with(&pair.a, request,
				  row->code == RBK_E_WC_QP_RIGHTS ? IBV_WC_REM_INV_REQ_ERR
								  : IBV_WC_REM_ACCESS_ERR);
		explain(&pair.a, &wc, with_descriptor ? &target : NULL, row->code);
	}
}

TEST(a_refusal_by_a_peer_of_the_same_domain_needs_no_descriptor)
{
	assert_refusals_explained(open_session(), false);
}

/* A peer under another daemon says no more than one on another host. */
TEST(a_refusal_by_a_distant_peer_is_worked_out_from_the_descriptor, NEEDS_VERBS)
{
	assert_refusals_explained(open_session(.dir = start_daemon()->dir), true);
}

TEST(on_iwarp_a_flush_points_at_what_a_peer_refuses, NEEDS_VERBS)
{
	if (!device_is_iwarp())
		test_not_applicable("only on iWARP does a refusal show as a flush");

	struct pair pair = make_pair(NULL);
	struct ibv_wc wc;

	pair.b.region.rkey ^= 1;
	post(&pair.a, make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region));
	expect_success(pair.a.qp->send_cq);
	wc = fail_with(&pair.a, make_request(IBV_WR_RDMA_READ, &pair.a, 0, &pair.a.region),
		       IBV_WC_WR_FLUSH_ERR);

	struct rbk_explanation why = explain(&pair.a, &wc, NULL, RBK_E_WC_FLUSHED);
	assert_contains(why.message, "iWARP", "refuses a key");
}

TEST(null_arguments_are_refused, NEEDS_ONCE)
{
	struct ibv_qp *qp = make_qp(open_session());
	struct ibv_wc wc = { .qp_num = qp->qp_num };

	assert_refused(rbk_wc_explain(qp, NULL, NULL, RBK_OPTS(rbk_explanation)), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "wc");
	assert_refused(rbk_wc_explain(qp, &wc, NULL, NULL), EINVAL, RBK_E_INVALID_ARGUMENT,
		       "explanation");
}
