/* Many threads on one session. */
#include <pthread.h>

#include "tests/support/support.h"

#define THREADS 6
#define ROUNDS 4
#define ADDITIONS 40

struct worker {
	pthread_t thread;
	unsigned index;
	void *shared;
};

static void run_workers(void *(*body)(void *), void *shared)
{
	struct worker workers[THREADS];

	for (unsigned i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ .index = i, .shared = shared };
		assert_int_equal(pthread_create(&workers[i].thread, NULL, body, &workers[i]), 0);
	}
	for (unsigned i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
}

static void *make_use_and_destroy(void *argument)
{
	const struct worker *worker = argument;
	struct rbk_session *session = worker->shared;
	size_t length = 4096 + worker->index;

	for (unsigned round = 0; round < ROUNDS; round++) {
		struct ibv_mr *from = make_region(session, length, ACCESS_ALL);
		struct ibv_mr *to = make_region(session, length, ACCESS_ALL);
		struct rbk_descriptor remote = describe(to);
		struct ibv_qp *a, *b;

		assert_int_equal(from->length, length);
		assert_ok(
			rbk_qp_pair(session, RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL), &a, &b));
		fill_pattern(from->addr, length, worker->index);
		assert_ok(rbk_post_write(a, round, from, from->addr, length, &remote, 0));
		assert_int_equal(expect_success(a->send_cq).wr_id, round);
		assert_int_equal(await_delivery(a), IBV_WC_SUCCESS);
		assert_pattern(to->addr, length, worker->index);
		assert_ok(rbk_qp_destroy(a));
		assert_ok(rbk_qp_destroy(b));
		assert_ok(rbk_region_release(from));
		assert_ok(rbk_region_release(to));
	}
	return NULL;
}

TEST(each_gets_the_answer_to_its_own_call)
{
	run_workers(make_use_and_destroy, open_session());
}

static void *add_to_the_counter(void *argument)
{
	const struct worker *worker = argument;
	const struct pair *pair = worker->shared;
	struct ibv_send_wr *request =
		make_request(IBV_WR_ATOMIC_FETCH_AND_ADD, &pair->a, 8, &pair->b.region);

	request->wr.atomic.compare_add = 1;
	for (unsigned i = 0; i < ADDITIONS; i++) {
		*request->sg_list =
			sge_at(&pair->a, 8 * ((size_t)worker->index * ADDITIONS + i), 8);
		post(&pair->a, request);
		expect_success(pair->a.qp->send_cq);
	}
	return NULL;
}

TEST(share_one_qp_and_cq_and_lose_nothing)
{
	require_access(IBV_ACCESS_REMOTE_ATOMIC);

	struct pair pair = make_pair(NULL);
	const uint64_t *fetched = pair.a.mr->addr;
	bool seen[THREADS * ADDITIONS] = { false };

	run_workers(add_to_the_counter, &pair);
	assert_int_equal(*(uint64_t *)pair.b.mr->addr, ARRAY_SIZE(seen));
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++) {
		assert_in_range(fetched[i], 0, ARRAY_SIZE(seen) - 1);
		assert_false(seen[fetched[i]]);
		seen[fetched[i]] = true;
	}
}

static void *fail_in_its_own_way(void *argument)
{
	const struct worker *worker = argument;
	const char *name = format("absent-%u", worker->index);

	assert_int_equal(rbk_last_error()->code, RBK_OK);
	for (unsigned round = 0; round < 20; round++)
		assert_refused(rbk_region_delete(worker->shared, name), ENOENT,
			       RBK_E_NO_SUCH_REGION, name);
	return NULL;
}

TEST(each_has_its_own_last_error)
{
	struct rbk_session *session = open_session();
	uint32_t access;

	assert_refused(rbk_access_parse("mine", &access), EINVAL, RBK_E_ACCESS_UNKNOWN);
	run_workers(fail_in_its_own_way, session);
	assert_contains(rbk_last_error()->message, "mine");
}

static void *take_an_event_and_cause_one(void *argument)
{
	const struct worker *worker = argument;

	for (unsigned round = 0; round < ROUNDS; round++) {
		assert_ok(rbk_region_create_async(worker->shared, 4096, ACCESS_ALL, NULL, NULL));
		assert_ok(rbk_region_release(
			expect_event(worker->shared, RBK_EVENT_REGION_READY)->mr));
	}
	return NULL;
}

TEST(each_event_goes_to_one_of_them)
{
	struct rbk_session *session = open_session();
	struct rbk_event *event;

	run_workers(take_an_event_and_cause_one, session);
	assert_refused(rbk_event_next(session, 0, &event), EAGAIN, RBK_E_NOT_READY);
	assert_int_equal(daemon_status(shared_daemon())->regions, 0);
}

struct server {
	struct rbk_session *session;
	struct rbk_listener *listener;
};

static void *connect_or_accept(void *argument)
{
	const struct worker *worker = argument;
	const struct server *server = worker->shared;
	struct ibv_qp *qp = make_qp(server->session);

	if (worker->index % 2)
		assert_ok(rbk_accept(next_request(server->listener), qp, NULL));
	else
		assert_ok(rbk_connect(qp, rbk_listener_address(server->listener), NULL, NULL));
	assert_int_equal(qp_info(qp).state, IBV_QPS_RTS);
	return NULL;
}

TEST(one_that_blocks_holds_up_no_other)
{
	struct server server = { .session = open_session() };

	server.listener = make_listener(server.session);
	run_workers(connect_or_accept, &server);
}
