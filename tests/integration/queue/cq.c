/* Completion queues, and waiting on them. */
#include <pthread.h>

#include "tests/support/support.h"

static void post_write(const struct pair *pair, uint64_t wr_id)
{
	assert_ok(rbk_post_write(pair->a.qp, wr_id, pair->a.mr, pair->a.bytes, 8, &pair->b.region,
				 0));
}

TEST(keeps_its_context_and_has_the_size_asked)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	int token;

	assert_ok(rbk_cq_create(open_session(), 100, RBK_OPTS(rbk_cq_opts, .cq_context = &token),
				&cq));
	assert_ptr_equal(cq->cq_context, &token);
	assert_true(cq->cqe >= 100);
	assert_int_equal(ibv_poll_cq(cq, 1, &wc), 0);
	assert_ok(rbk_cq_destroy(cq));
}

TEST(more_entries_than_the_device_has_are_refused)
{
	struct rbk_session *session = open_session();
	uint32_t most = device_info(session).max_cq_entries;
	struct ibv_cq *cq;

	assert_refused(rbk_cq_create(session, most + 1, NULL, &cq), EINVAL, RBK_E_DEVICE_LIMIT);
	assert_int_equal(rbk_last_error()->value, most + 1);
	assert_int_equal(rbk_last_error()->limit, most);
}

TEST(serves_several_qps)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 32);
	struct ibv_mr *mr = make_region(session, 4096, ACCESS_ALL);
	struct ibv_qp *qps[4];
	struct ibv_wc wc[8];
	unsigned seen = 0;
	int count = 0;

	for (size_t i = 0; i < 4; i += 2) {
		assert_ok(rbk_qp_pair(session, RBK_OPTS(rbk_qp_opts, .send_cq = cq), &qps[i],
				      &qps[i + 1]));
		assert_ok(rbk_post_recv(qps[i + 1], i + 1, mr, (char *)mr->addr + 8 + 8 * i, 8));
		assert_ok(rbk_post_send(qps[i], i, mr, mr->addr, 8));
	}
	wait_until((count += assert_sys(ibv_poll_cq(cq, 8 - count, wc + count))) >= 4);
	assert_int_equal(count, 4);
	for (int i = 0; i < count; i++) {
		assert_int_equal(wc[i].status, IBV_WC_SUCCESS);
		assert_in_range(wc[i].wr_id, 0, 3);
		assert_int_equal(wc[i].qp_num, qps[wc[i].wr_id]->qp_num);
		seen |= 1U << wc[i].wr_id;
	}
	assert_int_equal(seen, 0xf);
}

TEST(sends_and_receives_can_complete_on_different_cqs)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *sends = make_cq(session, 8), *receives = make_cq(session, 8);
	struct ibv_mr *mr = make_region(session, 4096, ACCESS_ALL);
	struct ibv_qp *a, *b;

	assert_ok(rbk_qp_pair(session, RBK_OPTS(rbk_qp_opts, .send_cq = sends, .recv_cq = receives),
			      &a, &b));
	assert_ok(rbk_post_recv(b, 1, mr, (char *)mr->addr + 8, 8));
	assert_ok(rbk_post_send(a, 2, mr, mr->addr, 8));
	assert_int_equal(expect_success(receives).wr_id, 1);
	assert_int_equal(expect_success(sends).wr_id, 2);
}

TEST(cannot_be_destroyed_while_a_qp_uses_it)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 8);
	struct ibv_qp *qp = make_qp(session, .recv_cq = cq);

	assert_ptr_equal(qp->send_cq, cq);
	assert_refused(rbk_cq_destroy(cq), EBUSY, RBK_E_IN_USE);
	assert_ok(rbk_qp_destroy(qp));
	assert_ok(rbk_cq_destroy(cq));
}

TEST(its_fd_announces_one_completion_for_each_arming)
{
	struct pair pair = make_pair(NULL);
	struct ibv_cq *cq = pair.a.qp->send_cq;
	struct ibv_wc wc;
	int fd;

	assert_ok(rbk_cq_fd(cq, &fd));
	for (uint64_t round = 0; round < 3; round++) {
		assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
		assert_false(is_readable(fd, 0));
		post_write(&pair, round);
		assert_true(is_readable(fd, WAIT_LIMIT_MS));
		assert_ok(rbk_cq_ack(cq));
		assert_int_equal(ibv_poll_cq(cq, 1, &wc), 1);
		assert_int_equal(wc.wr_id, round);

		post_write(&pair, round);
		wait_until(ibv_poll_cq(cq, 1, &wc) == 1);
		assert_refused(rbk_cq_ack(cq), EAGAIN, RBK_E_NOT_READY);
	}
}

TEST(can_be_armed_for_solicited_messages_only)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request = make_request(IBV_WR_SEND, &pair.a, 8, NULL);
	struct ibv_cq *cq = pair.b.qp->recv_cq;
	struct ibv_wc wc;
	int fd;

	assert_ok(rbk_cq_fd(cq, &fd));
	assert_int_equal(ibv_req_notify_cq(cq, 1), 0);
	post_receive(&pair.b, 1, 0, 8);
	post_receive(&pair.b, 2, 0, 8);
	post(&pair.a, request);
	wait_until(ibv_poll_cq(cq, 1, &wc) == 1);
	expect_success(pair.a.qp->send_cq);
	if (test_datapath() == RBK_DATAPATH_RELAY && test_offers() & NEEDS_VERBS) {
		/* A device does not tell the relay which messages were solicited, so all notify. */
		assert_true(is_readable(fd, WAIT_LIMIT_MS));
		assert_ok(rbk_cq_ack(cq));
		assert_int_equal(ibv_req_notify_cq(cq, 1), 0);
	}
	assert_false(is_readable(fd, 0));
	request->send_flags |= IBV_SEND_SOLICITED;
	post(&pair.a, request);
	assert_true(is_readable(fd, WAIT_LIMIT_MS));
}

TEST(a_notification_reaches_only_its_own_cq)
{
	struct pair pair = make_pair(NULL);
	int busy, idle;

	assert_ok(rbk_cq_fd(pair.a.qp->send_cq, &busy));
	assert_ok(rbk_cq_fd(pair.b.qp->send_cq, &idle));
	assert_int_equal(ibv_req_notify_cq(pair.a.qp->send_cq, 0), 0);
	assert_int_equal(ibv_req_notify_cq(pair.b.qp->send_cq, 0), 0);
	post_write(&pair, 1);
	assert_true(is_readable(busy, WAIT_LIMIT_MS));
	assert_false(is_readable(idle, 0));
	/* Unlike ibv_destroy_cq(), this must not wait for the acknowledgement. */
	assert_ok(rbk_qp_destroy(pair.a.qp));
}

TEST(waiting_on_an_empty_one_times_out)
{
	struct ibv_cq *cq = make_cq(open_session(), 4);
	uint64_t since = monotonic_ms();
	struct ibv_wc wc;

	assert_refused(rbk_cq_wait(cq, 30, &wc), ETIMEDOUT, RBK_E_TIMEOUT);
	assert_true(monotonic_ms() - since >= 29);
}

struct waiter {
	struct ibv_cq *cq;
	_Atomic pid_t thread;
	struct ibv_wc wc;
};

static void *wait_for_ever(void *argument)
{
	struct waiter *waiter = argument;

	waiter->thread = gettid();
	assert_ok(rbk_cq_wait(waiter->cq, -1, &waiter->wc));
	return NULL;
}

static bool is_asleep(pid_t thread)
{
	return thread && strstr(read_file(format("/proc/self/task/%d/stat", thread), NULL), ") S ");
}

TEST(each_sleeping_waiter_wakes_for_a_completion)
{
	struct pair pair = make_pair(NULL);
	struct waiter waiters[2] = { { .cq = pair.a.qp->send_cq }, { .cq = pair.a.qp->send_cq } };
	pthread_t threads[2];

	for (size_t i = 0; i < 2; i++) {
		assert_int_equal(pthread_create(&threads[i], NULL, wait_for_ever, &waiters[i]), 0);
		wait_until(is_asleep(waiters[i].thread));
	}
	post_write(&pair, 1);
	post_write(&pair, 2);
	for (size_t i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(waiters[0].wc.wr_id + waiters[1].wc.wr_id, 3);
}
