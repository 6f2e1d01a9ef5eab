/* A session's events in the form of verbs. device-changes.c has those of ports. */
#include "tests/integration/extended/extended-helpers.h"

static const struct ibv_async_event *
expect_async(struct rbk_session *session, enum rbk_event_type type, enum ibv_event_type as_verbs)
{
	const struct ibv_async_event *async = expect_event(session, type)->async;

	assert_non_null(async);
	assert_int_equal(async->event_type, as_verbs);
	return async;
}

TEST(tell_of_an_overrun_and_of_a_lost_session, NEEDS_LOCAL)
{
	struct daemon *daemon = start_daemon();
	struct rbk_session *session = open_session(.dir = daemon->dir);
	struct ibv_cq *cq = make_cq(session, 1);
	struct ibv_qp *qp = make_failed_qp(session, cq);

	complete_one(qp, 1);
	complete_one(qp, 2);
	assert_ptr_equal(expect_async(session, RBK_EVENT_CQ_ERROR, IBV_EVENT_CQ_ERR)->element.cq,
			 cq);
	daemon_stop(daemon);
	expect_async(session, RBK_EVENT_SESSION_LOST, IBV_EVENT_DEVICE_FATAL);
}

TEST(tell_of_an_srq_that_runs_low)
{
	struct rbk_session *session = open_session();
	struct ibv_recv_wr *bad;
	struct ibv_srq *srq;

	require_ib_transport("SRQ that is sure to raise its limit event");
	assert_ok(rbk_srq_create(session, RBK_OPTS(rbk_srq_opts, .depth = 4), &srq));

	struct pair pair = { make_end(open_session(), NULL),
			     make_end(session, RBK_OPTS(rbk_qp_opts, .srq = srq)) };
	connect_ends(&pair.a, &pair.b);
	for (int i = 0; i < 2; i++)
		assert_int_equal(ibv_post_srq_recv(srq, &(struct ibv_recv_wr){ 0 }, &bad), 0);
	assert_ok(rbk_srq_modify(srq, &(struct ibv_srq_attr){ .srq_limit = 2 }, IBV_SRQ_LIMIT));
	assert_ok(rbk_post_send(pair.a.qp, 1, pair.a.mr, pair.a.bytes, 0));
	assert_ptr_equal(
		expect_async(session, RBK_EVENT_ASYNC, IBV_EVENT_SRQ_LIMIT_REACHED)->element.srq,
		srq);
}

TEST(tell_that_a_failed_qp_takes_no_more_from_its_srq, NEEDS_LOCAL)
{
	struct rbk_session *session = open_session();
	struct ibv_srq *srq;

	assert_ok(rbk_srq_create(session, NULL, &srq));

	struct ibv_qp *qp = make_qp(session, .srq = srq);
	assert_ok(rbk_qp_modify(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE,
				NULL));
	assert_ptr_equal(
		expect_async(session, RBK_EVENT_ASYNC, IBV_EVENT_QP_LAST_WQE_REACHED)->element.qp,
		qp);
}

/* Soft-RoCE and `local` fail the QP, and raise no event. */
TEST(tell_why_the_device_failed_a_qp, NEEDS_VERBS)
{
	require_driver("mlx5");

	struct pair pair = make_pair(NULL);
	struct rbk_descriptor wrong = pair.b.region;

	wrong.rkey ^= 0x5500;
	assert_access_fails(IBV_WR_RDMA_WRITE, &pair.a, &wrong);
	assert_ptr_equal(expect_async(pair.b.session, RBK_EVENT_QP_ERROR, IBV_EVENT_QP_ACCESS_ERR)
				 ->element.qp,
			 pair.b.qp);
}
