/* Programs that never block in the library. */
#include <sys/epoll.h>

#include "tests/support/broker.h"
#include "tests/support/support.h"

static void await_message(const struct end *end, uint64_t wr_id)
{
	struct ibv_wc wc;

	do
		wait_until(ibv_poll_cq(end->qp->recv_cq, 1, &wc) == 1);
	while (wc.status == IBV_WC_SUCCESS && wc.wr_id != wr_id);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

TEST(a_reply_can_be_sent_before_the_connected_event_is_read)
{
	struct rbk_session *serving = open_session(), *calling = open_session();
	struct rbk_listener *listener = make_listener(serving);
	struct end server = make_end(serving, NULL), client = make_end(calling, NULL);

	post_receive(&server, 1, 64, 8);
	post_receive(&client, 2, 64, 8);
	assert_ok(rbk_connect_async(client.qp, rbk_listener_address(listener), NULL, NULL));

	/* While nobody has answered, it is refused as ever. */
	struct rbk_request *request = next_request(listener);
	assert_refused(rbk_post_send(client.qp, 0, client.mr, client.bytes, 8), EINVAL,
		       RBK_E_QP_STATE);
	assert_ok(rbk_accept_async(request, server.qp, NULL, NULL));
	expect_event(calling, RBK_EVENT_CONNECTED);
	assert_ok(rbk_post_send(client.qp, 0, client.mr, client.bytes, 8));
	await_message(&server, 1);
	fill_pattern(server.bytes, 8, 5);
	assert_ok(rbk_post_send(server.qp, 0, server.mr, server.bytes, 8));
	await_message(&client, 2);
	assert_pattern(client.bytes + 64, 8, 5);
	expect_event(serving, RBK_EVENT_CONNECTED);
}

TEST(so_can_one_from_the_side_that_connects)
{
	struct rbk_session *serving = open_session(), *calling = open_session();
	struct rbk_listener *listener = make_listener(serving);
	struct end server = make_end(serving, NULL), client = make_end(calling, NULL);

	require_ib_transport("first message from the side that accepts");
	post_receive(&server, 1, 64, 8);
	post_receive(&client, 2, 64, 8);
	assert_ok(rbk_connect_async(client.qp, rbk_listener_address(listener), NULL, NULL));
	assert_ok(rbk_accept(next_request(listener), server.qp, NULL));
	assert_ok(rbk_post_send(server.qp, 0, server.mr, server.bytes, 8));
	await_message(&client, 2);
	assert_ok(rbk_post_send(client.qp, 0, client.mr, client.bytes, 8));
	await_message(&server, 1);
	expect_event(calling, RBK_EVENT_CONNECTED);
}

/* One turn of the manual's loop, which must find the one receive flushed, and then rest. */
static void assert_one_wake_up(int loop, struct ibv_cq *cq, uint64_t wr_id)
{
	struct epoll_event ready;
	struct ibv_wc wc[2];

	assert_int_equal(epoll_wait(loop, &ready, 1, WAIT_LIMIT_MS), 1);
	assert_ok(rbk_cq_ack(cq));
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	assert_int_equal(ibv_poll_cq(cq, 2, wc), 1);
	assert_int_equal(wc[0].status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(wc[0].wr_id, wr_id);
	assert_int_equal(epoll_wait(loop, &ready, 1, 0), 0);
}

TEST(a_restart_wakes_it_once, NEEDS_RELAY)
{
	struct broker *broker = start_broker();
	struct end end = make_end(open_session(), NULL);
	int loop = assert_sys(epoll_create1(EPOLL_CLOEXEC));
	struct ibv_cq *cq = end.qp->recv_cq;
	int fd;

	assert_ok(rbk_cq_fd(cq, &fd));
	assert_sys(epoll_ctl(loop, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }));
	post_receive(&end, 1, 0, 8);
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	broker_end(broker, SIGKILL);
	assert_one_wake_up(loop, cq, 1);
	broker_start(broker);
	expect_event(end.session, RBK_EVENT_RESTARTED);
	assert_false(is_readable(loop, 0));
	post_receive(&end, 2, 0, 8);
	assert_one_wake_up(loop, cq, 2);
	assert_sys(epoll_ctl(loop, EPOLL_CTL_DEL, fd, NULL));
}
