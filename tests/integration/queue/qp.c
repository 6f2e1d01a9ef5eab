/* Making and destroying queue pairs. */
#include "tests/support/faulty.h"
#include "tests/support/support.h"

TEST(starts_in_init_with_at_least_what_was_asked)
{
	int token;
	struct ibv_qp *qp =
		make_qp(open_session(), .qp_context = &token, .send_depth = 100, .recv_depth = 10,
			.send_sge = 3, .recv_sge = 2, .max_inline = 48);
	struct rbk_qp_info info = qp_info(qp);

	assert_ptr_equal(qp->qp_context, &token);
	assert_int_equal(qp->qp_type, IBV_QPT_RC);
	assert_int_equal(info.state, IBV_QPS_INIT);
	assert_int_equal(info.datapath, test_datapath());
	assert_true(info.cap.max_send_wr >= 100);
	assert_true(info.cap.max_recv_wr >= 10);
	assert_true(info.cap.max_send_sge >= 3);
	assert_true(info.cap.max_recv_sge >= 2);
	assert_true(info.cap.max_inline_data >= 48);
}

TEST(a_pair_is_ready_in_both_directions)
{
	struct pair pair = make_pair(NULL);

	assert_int_equal(qp_info(pair.a.qp).state, IBV_QPS_RTS);
	assert_int_equal(qp_info(pair.a.qp).peer_qpn, known_qpn(pair.b.qp));
	assert_int_equal(qp_info(pair.b.qp).peer_qpn, known_qpn(pair.a.qp));
	assert_data_moves(&pair);
	assert_data_moves(&(struct pair){ pair.b, pair.a });
}

TEST(a_pair_is_made_where_only_rdma_cm_connects)
{
	struct daemon *daemon = use_faulty_daemon("rdma-cm-only");
	struct pair pair = make_pair(NULL);
	struct rbk_endpoint endpoint;
	struct rbk_event *event;

	assert_refused(rbk_qp_endpoint(make_qp(pair.a.session), NULL, &endpoint), EOPNOTSUPP,
		       RBK_E_UNSUPPORTED, "iWARP");
	assert_int_equal(qp_info(pair.a.qp).peer_qpn, known_qpn(pair.b.qp));
	assert_int_equal(qp_info(pair.b.qp).peer_qpn, known_qpn(pair.a.qp));
	assert_data_moves(&pair);
	assert_data_moves(&(struct pair){ pair.b, pair.a });
	assert_int_equal(daemon_status(daemon)->listeners, 0);
	assert_true(rbk_event_next(pair.a.session, 0, &event) < 0);
}

TEST(its_own_cq_ends_with_it)
{
	struct ibv_qp *qp = make_qp(open_session());

	assert_int_equal(daemon_status(shared_daemon())->cqs, 1);
	assert_ok(rbk_qp_destroy(qp));
	assert_int_equal(daemon_status(shared_daemon())->cqs, 0);
	assert_int_equal(daemon_status(shared_daemon())->qps, 0);
}

TEST(its_own_cq_ends_with_the_last_qp_that_shares_it, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct ibv_qp *first = make_qp(session), *second = make_qp(session);
	struct ibv_qp *last =
		make_qp(session, .send_cq = first->send_cq, .recv_cq = second->send_cq);

	assert_ok(rbk_qp_destroy(first));
	assert_ok(rbk_qp_destroy(second));
	assert_int_equal(daemon_status(shared_daemon())->cqs, 2);
	assert_ok(rbk_qp_destroy(last));
	assert_int_equal(daemon_status(shared_daemon())->cqs, 0);
}

TEST(too_deep_a_queue_is_refused_and_leaves_nothing)
{
	struct rbk_session *session = open_session();
	uint32_t most = device_info(session).max_queue_depth;
	struct ibv_qp *qp;

	assert_refused(rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .send_depth = most + 1), &qp),
		       EINVAL, RBK_E_DEVICE_LIMIT);
	assert_int_equal(rbk_last_error()->limit, most);
	assert_int_equal(daemon_status(shared_daemon())->cqs, 0);
}

TEST(a_flag_for_regions_only_is_refused)
{
	struct ibv_qp *qp;

	assert_refused(rbk_qp_create(open_session(),
				     RBK_OPTS(rbk_qp_opts, .access = IBV_ACCESS_MW_BIND), &qp),
		       EINVAL, RBK_E_ACCESS_UNKNOWN, "mw-bind");
}

TEST(another_sessions_cq_is_refused)
{
	struct ibv_cq *cq = make_cq(open_session(), 8);
	struct ibv_qp *qp;

	assert_refused(rbk_qp_create(open_session(), RBK_OPTS(rbk_qp_opts, .send_cq = cq), &qp),
		       EINVAL, RBK_E_BAD_HANDLE);
}

TEST(cannot_send_before_it_is_connected)
{
	struct end end = make_end(open_session(), NULL);
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, &end, 8, NULL), *bad = NULL;

	assert_int_equal(ibv_post_send(end.qp, request, &bad), EINVAL);
	assert_ptr_equal(bad, request);
}

TEST(no_peer_reaches_memory_through_a_destroyed_one)
{
	struct pair pair = connect_pair(NULL);

	fill_pattern(pair.a.bytes, 8, 1);
	assert_ok(rbk_qp_destroy(pair.b.qp));
	assert_int_not_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region), IBV_WC_SUCCESS);
	assert_true(is_zero(pair.b.bytes, 8));
	assert_ptr_equal(expect_event(pair.a.session, RBK_EVENT_DISCONNECTED)->qp, pair.a.qp);
}

/* siw's provider stumbles over one of the offsets that their rings get. */
TEST(a_domain_can_have_many_of_any_size)
{
	for (uint32_t depth = 1; depth <= 64; depth *= 8) {
		struct rbk_session *session = open_session();
		struct ibv_cq *cq = make_cq(session, 4);

		for (int i = 0; i < 60; i++)
			make_qp(session, .send_cq = cq, .send_depth = depth, .recv_depth = depth);
		close_session(session);
	}
}
