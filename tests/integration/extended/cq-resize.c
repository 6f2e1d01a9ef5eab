/* Resizing a CQ. */
#include <pthread.h>

#include "tests/integration/extended/extended-helpers.h"

/* Checks that the one path which cannot says so. */
static bool can_resize(struct ibv_cq *cq)
{
	if (!driver_is("mlx5") || test_datapath() != RBK_DATAPATH_DIRECT)
		return true;
	assert_refused(rbk_cq_resize(cq, 100), EOPNOTSUPP, RBK_E_UNSUPPORTED);
	return false;
}

TEST(keeps_the_completions_and_the_arming)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 3);
	struct ibv_qp *qp = make_failed_qp(session, cq);
	uint64_t posted = 0, polled = 0;
	int fd;

	if (!can_resize(cq))
		return;
	assert_ok(rbk_cq_fd(cq, &fd));
	/* The completions lie across the ring's end. */
	for (; posted < 6; posted++) {
		assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
		complete_one(qp, posted);
		wait_until(rbk_cq_ack(cq) == 0);
		if (posted < 3)
			assert_int_equal(poll_next(cq).wr_id, polled++);
	}
	assert_refused(rbk_cq_resize(cq, 2), EINVAL, RBK_E_INVALID_ARGUMENT, "poll them");
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	assert_ok(rbk_cq_resize(cq, 12));
	assert_true(cq->cqe >= 12);
	while (posted < 15)
		complete_one(qp, posted++);
	assert_true(is_readable(fd, WAIT_LIMIT_MS));
	while (polled < posted)
		assert_int_equal(poll_next(cq).wr_id, polled++);
	assert_ok(rbk_cq_resize(cq, 1));
	assert_in_range(cq->cqe, 1, 3);
}

struct job {
	struct ibv_cq *cq;
	pthread_t thread;
	_Atomic pid_t tid;
	int cqe_after_poll;
};

static void *resize(void *argument)
{
	struct job *job = argument;

	job->tid = gettid();
	assert_ok(rbk_cq_resize(job->cq, 100));
	return NULL;
}

static void *poll_once(void *argument)
{
	struct job *job = argument;
	struct ibv_wc wc;

	job->tid = gettid();
	assert_int_equal(ibv_poll_cq(job->cq, 1, &wc), 0);
	job->cqe_after_poll = job->cq->cqe;
	return NULL;
}

/* A poll of the old ring could miss a completion, or take one that the new ring has too. */
TEST(makes_the_polls_of_other_threads_wait)
{
	struct job resizer = { make_cq(open_session(), 8) }, poller = { resizer.cq };

	if (!can_resize(resizer.cq))
		return;
	daemon_pause(shared_daemon());
	assert_int_equal(pthread_create(&resizer.thread, NULL, resize, &resizer), 0);
	wait_until(thread_is_asleep(resizer.tid));
	assert_int_equal(pthread_create(&poller.thread, NULL, poll_once, &poller), 0);
	wait_until(poller.tid);
	daemon_resume(shared_daemon());
	pthread_join(resizer.thread, NULL);
	pthread_join(poller.thread, NULL);
	assert_true(poller.cqe_after_poll >= 100);
}

TEST(moves_the_charge, NEEDS_LOCAL)
{
	daemon_use(start_daemon(.config = "[default]\nmax-queue-memory = 1M\n"));

	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 1), *other;

	assert_refused(rbk_cq_resize(cq, 0), EINVAL, RBK_E_INVALID_ARGUMENT);
	assert_refused(rbk_cq_resize(cq, 16000), EDQUOT, RBK_E_QUOTA, "max-queue-memory");
	assert_ok(rbk_cq_resize(cq, 8000));
	assert_refused(rbk_cq_create(session, 8000, NULL, &other), EDQUOT, RBK_E_QUOTA);
	assert_ok(rbk_cq_resize(cq, 1));
	make_cq(session, 8000);
}

TEST(is_refused_if_the_client_gives_an_impossible_position, NEEDS_LOCAL)
{
	struct raw *raw = raw_open(NULL, WIRE_BROKER_SOCKET);
	Rbk__CreateCq *create = MESSAGE(CreateCq, create_cq, .entries = 8);
	uint64_t id =
		assert_reply(raw_call(raw, REQUEST(CREATE_CQ, create_cq, create)), CQ)->cq->id;

	/* Its position is now ahead of the daemon's. */
	assert_sys(pwrite(raw->fds.fd[1], &(uint32_t){ 5 }, sizeof(uint32_t), 0));
	assert_error_reply(
		raw_call(raw, REQUEST(RESIZE_CQ, resize_cq,
				      MESSAGE(ResizeCq, resize_cq, .cq = id, .entries = 100))),
		RBK_E_INVALID_ARGUMENT);
}
