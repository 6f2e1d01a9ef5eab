/* A client forks, and the child outlives it. */
#include <pthread.h>
#include <sys/wait.h>

#include "tests/integration/server/bystander.h"

enum stage {
	STARTING,
	FORKED,
	WRITTEN,
	PARENT_GONE,
	CHILD_DONE
};

struct family {
	const char *address;
	struct rbk_descriptor region;
	_Atomic enum stage stage;
	_Atomic unsigned readers;
};

#define assert_forked(call) assert_refused(call, EPERM, RBK_E_FORKED)

static void assert_calls_fail(const struct end *end)
{
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, end, 8, &end->region), *bad;
	struct ibv_recv_wr receive = { 0 }, *bad_receive;
	struct rbk_listener *listener;
	struct rbk_window *window;
	struct rbk_event *event;
	struct ibv_qp *qp;
	struct ibv_wc wc;

	assert_forked(rbk_ping(end->session));
	assert_forked(rbk_event_next(end->session, -1, &event));
	assert_forked(rbk_qp_create(end->session, NULL, &qp));
	assert_forked(rbk_listen(end->session, "127.0.0.1:0", NULL, &listener));
	assert_forked(rbk_window_create(end->mr, 0, 8, 0, NULL, &window));
	assert_forked(rbk_post_send(end->qp, 0, end->mr, end->bytes, 8));
	assert_forked(rbk_cq_wait(end->qp->send_cq, -1, &wc));
	assert_forked(rbk_disconnect(end->qp));
	assert_forked(rbk_qp_destroy(end->qp));
	assert_forked(rbk_region_release(end->mr));
	assert_int_equal(ibv_post_send(end->qp, request, &bad), EPERM);
	assert_int_equal(ibv_post_recv(end->qp, &receive, &bad_receive), EPERM);
	assert_int_equal(ibv_req_notify_cq(end->qp->send_cq, 0), EPERM);
	assert_true(ibv_poll_cq(end->qp->send_cq, 1, &wc) < 0);
}

static void see_the_write(struct family *family, const struct end *end)
{
	wait_until(family->stage == WRITTEN);
	assert_pattern(end->bytes, 8, 9);
	family->readers++;
}

static _Noreturn void be_the_child(struct family *family, const struct end *end)
{
	defer_forget();
	assert_calls_fail(end);
	family->stage = FORKED;
	see_the_write(family, end);
	wait_until(family->stage == PARENT_GONE);
	assert_calls_fail(end);
	rbk_close(end->session);

	struct pair own = make_pair(NULL);
	assert_data_moves(&own);
	close_session(own.a.session);
	family->stage = CHILD_DONE;
	_exit(0);
}

static void be_the_parent(void *argument)
{
	struct family *family = argument;
	struct end end = make_end(open_session(), NULL);

	family->region = end.region;
	assert_ok(rbk_connect(end.qp, family->address, NULL, NULL));
	if (assert_sys(fork()) == 0)
		be_the_child(family, &end);
	see_the_write(family, &end);
	pause();
}

TEST(both_see_a_peers_write_and_the_session_ends_with_the_parent)
{
	struct family *family = allocate_shared(sizeof(*family));
	struct pair witness = make_pair(NULL);
	struct end peer = make_end(open_other_domain(OTHER_UID), NULL);
	struct rbk_listener *listener = make_listener(peer.session);
	struct footprint before = take_footprint(shared_daemon());

	family->address = rbk_listener_address(listener);

	struct process *parent = start_with(.function = be_the_parent, .argument = family);
	assert_ok(rbk_accept(next_request(listener), peer.qp, NULL));
	wait_until(family->stage == FORKED);
	fill_pattern(peer.bytes, 8, 9);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &peer, &family->region), IBV_WC_SUCCESS);
	family->stage = WRITTEN;
	wait_until(family->readers == 2);

	/* The child still holds the socket, the rings and the region. */
	assert_status(process_stop(parent, SIGKILL), 128 + SIGKILL);
	expect_event(peer.session, RBK_EVENT_DISCONNECTED);
	await_footprint(&before);
	assert_access_fails(IBV_WR_RDMA_READ, &witness.a, &family->region);
	family->stage = PARENT_GONE;
	wait_until(family->stage == CHILD_DONE);
}

struct churn {
	struct rbk_session *session;
	struct rbk_pool *pool;
	_Atomic bool stop;
};

static void *churn_objects(void *argument)
{
	struct churn *churn = argument;
	struct rbk_buffer *buffer;

	while (!churn->stop) {
		assert_ok(rbk_qp_destroy(make_qp(churn->session)));
		assert_ok(rbk_region_release(make_region(churn->session, 4096, 0)));
		assert_ok(rbk_pool_get(churn->pool, 64, &buffer));
		assert_ok(rbk_pool_put(churn->pool, buffer));
	}
	return NULL;
}

static _Noreturn void close_and_start_afresh(struct rbk_session *inherited)
{
	struct rbk_session *own;
	struct ibv_mr *mr;

	rbk_close(inherited);
	if (rbk_open(NULL, &own) < 0 || rbk_region_create(own, 4096, 0, NULL, &mr) < 0)
		_exit(1);
	rbk_close(own);
	_exit(0);
}

TEST(a_child_can_close_what_other_threads_were_changing, NEEDS_ONCE)
{
	struct churn churn = { .session = open_session() };
	unsigned int children = test_offers() & NEEDS_LOCAL ? 200 : 20;
	pthread_t threads[4];
	int status;

	assert_ok(rbk_pool_create(churn.session, 0, NULL, &churn.pool));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, churn_objects, &churn), 0);
	while (children--) {
		pid_t child = assert_sys(fork());

		if (!child)
			close_and_start_afresh(churn.session);
		assert_sys(waitpid(child, &status, 0));
		assert_int_equal(status, 0);
	}
	churn.stop = true;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}
