/* Peers that flood a listener, stop halfway through connecting, or vanish. */
#include "tests/integration/cm/peer-helpers.h"
#include "tests/integration/server/bystander.h"

#define BACKLOG 4
#define FLOOD 32

static struct rbk_listener *listen_with_backlog(struct rbk_session *session)
{
	struct rbk_listener *listener;

	assert_ok(rbk_listen(session, "127.0.0.1:0", RBK_OPTS(rbk_listen_opts, .backlog = BACKLOG),
			     &listener));
	return listener;
}

static void assert_takes_a_peer(struct rbk_session *session, struct rbk_listener *listener)
{
	struct pair pair = { make_end(open_session(), NULL), make_end(session, NULL) };

	assert_ok(rbk_connect_async(pair.a.qp, rbk_listener_address(listener), NULL, NULL));
	assert_ok(rbk_accept(next_request(listener), pair.b.qp, NULL));
	expect_event(pair.a.session, RBK_EVENT_CONNECTED);
	assert_data_moves(&pair);
}

TEST(a_flood_costs_a_listener_no_more_than_its_backlog)
{
	const struct pair *bystander = add_bystander(shared_daemon());
	struct rbk_session *session = open_session(), *peers = open_other_domain(THIRD_UID);
	struct rbk_listener *listener = listen_with_backlog(session);
	uint64_t fds = quota_used(shared_daemon(), "max-fds");
	struct rbk_request *request;

	start_connecting(peers, rbk_listener_address(listener), FLOOD);
	assert_served(bystander);
	for (int i = BACKLOG; i < FLOOD; i++)
		assert_int_equal(expect_event(peers, RBK_EVENT_CONNECT_FAILED)->error->code,
				 RBK_E_REJECTED);
	close_session(peers);
	wait_until(quota_used(shared_daemon(), "max-fds") == fds + BACKLOG);

	await_quiet(shared_daemon()->process->pid);
	for (int i = 0; i < BACKLOG; i++)
		assert_refused(rbk_accept(next_request(listener), make_qp(session), NULL), ENOLINK,
			       RBK_E_CONNECTION_LOST, "gave up");
	assert_refused(rbk_listener_next(listener, 0, &request), EAGAIN, RBK_E_NOT_READY);
	assert_takes_a_peer(session, listener);
}

TEST(a_listener_that_ends_under_a_flood_leaves_nothing)
{
	add_bystander(shared_daemon());

	struct rbk_session *session = open_session(), *peers = open_other_domain(THIRD_UID);
	const char *address = format("%s", rbk_listener_address(listen_with_backlog(session)));
	struct ibv_cq *cq = make_cq(peers, 1);
	struct ibv_qp *qps[FLOOD / 2];

	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		qps[i] = make_qp(peers, .send_cq = cq, .send_depth = 1, .recv_depth = 1);
	daemon_pause(shared_daemon());
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		assert_ok(rbk_connect_async(qps[i], address, NULL, NULL));
	daemon_resume(shared_daemon());
	expect_event(session, RBK_EVENT_CONNECT_REQUEST);
	close_session(session);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		assert_int_not_equal(expect_event(peers, RBK_EVENT_CONNECT_FAILED)->error->code,
				     RBK_E_NO_ANSWER);
}

static void accept_unfinished_handshakes(void *unused)
{
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = listen_with_backlog(session);
	struct rdma_cm_id *silent = start_handshake(session, rbk_listener_address(listener));
	struct ibv_qp *qp = make_qp(session);

	(void)unused;
	assert_refused(rbk_accept(next_request(listener), qp,
				  RBK_OPTS(rbk_connect_opts, .timeout_ms = 200)),
		       ETIMEDOUT, RBK_E_NO_ANSWER, "200 ms");
	assert_int_equal(qp_info(qp).state, IBV_QPS_ERR);
	abandon_handshake(silent);

	struct rdma_cm_id *fickle = start_handshake(session, rbk_listener_address(listener));
	qp = make_qp(session);
	assert_ok(rbk_accept_async(next_request(listener), qp, NULL, NULL));
	await_cm_event(fickle, RDMA_CM_EVENT_CONNECT_RESPONSE);
	assert_takes_a_peer(session, listener);
	abandon_handshake(fickle);
	assert_ptr_equal(expect_event(session, RBK_EVENT_CONNECT_FAILED)->qp, qp);
	assert_int_equal(qp_info(qp).state, IBV_QPS_ERR);
}

TEST(one_that_never_finishes_the_handshake_fails_only_its_accept, NEEDS_VERBS)
{
	require_ib_transport("a third step in the handshake");
	run_as(0, accept_unfinished_handshakes, NULL);
}

struct writer {
	const char *address;
	struct rbk_descriptor target;
};

static void write_without_end(void *argument)
{
	const struct writer *writer = argument;
	struct end end = make_end(open_other_domain(THIRD_UID), NULL);
	struct ibv_send_wr *request =
		make_request(IBV_WR_RDMA_WRITE, &end, END_BYTES, &writer->target);

	memset(end.bytes, 1, END_BYTES);
	assert_ok(rbk_connect(end.qp, writer->address, NULL, NULL));
	for (post(&end, request);; expect_success(end.qp->send_cq))
		post(&end, request);
}

/* The device writes it, which ThreadSanitizer cannot see. */
static bool has_arrived(const volatile uint8_t *byte)
{
	return *byte;
}

TEST(one_that_is_killed_in_mid_stream_flushes_only_its_connection)
{
	const struct pair *bystander = add_bystander(shared_daemon());
	struct end end = make_end(open_session(), NULL);
	struct rbk_listener *listener = make_listener(end.session);
	struct writer writer = { rbk_listener_address(listener), end.region };
	struct process *peer = start_with(.function = write_without_end, .argument = &writer);

	post_receive(&end, 7, 0, 8);
	assert_ok(rbk_accept(next_request(listener), end.qp, NULL));
	wait_until(has_arrived(end.bytes + END_BYTES - 1));
	assert_served(bystander);
	assert_status(process_stop(peer, SIGKILL), 128 + SIGKILL);
	assert_ptr_equal(expect_event(end.session, RBK_EVENT_DISCONNECTED)->qp, end.qp);
	assert_int_equal(expect_completion(end.qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 7);
	assert_takes_a_peer(end.session, listener);
}
