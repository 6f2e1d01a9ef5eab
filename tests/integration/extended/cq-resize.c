/* Resizing a CQ. */
#include <pthread.h>

#include "tests/integration/extended/extended-helpers.h"

#define ROUNDS 10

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

struct resizer {
	struct ibv_cq *cq;
	_Atomic bool done;
};

static void *resize_often(void *argument)
{
	struct resizer *resizer = argument;

	for (uint32_t round = 0; round < ROUNDS; round++)
		assert_ok(rbk_cq_resize(resizer->cq, round % 2 ? 8 : 200));
	resizer->done = true;
	return NULL;
}

TEST(loses_nothing_that_another_thread_polls)
{
	struct rbk_session *session = open_session();
	struct resizer resizer = { make_cq(session, 8) };
	struct ibv_qp *qp = make_failed_qp(session, resizer.cq);
	pthread_t thread;

	if (!can_resize(resizer.cq))
		return;
	assert_int_equal(pthread_create(&thread, NULL, resize_often, &resizer), 0);
	for (uint64_t wr_id = 0; !resizer.done; wr_id++) {
		complete_one(qp, wr_id);
		assert_int_equal(expect_completion(resizer.cq, IBV_WC_WR_FLUSH_ERR).wr_id, wr_id);
	}
	pthread_join(thread, NULL);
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
