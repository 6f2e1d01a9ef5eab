/* Requests that are sent together, and the smallest one. */
#include "tests/integration/config/policy-helpers.h"

/* More than the daemon takes from a session at a time. */
#define MANY 80

static const uint64_t small[] = { 1, 2, 3, 4 };

static uint64_t regions_of(const struct daemon *daemon)
{
	return daemon_status(daemon)->regions;
}

TEST(each_entry_gets_its_own_region)
{
	struct pair pair = make_pair(NULL);
	struct ibv_mr *mrs[MANY];
	uint64_t lengths[MANY];

	for (unsigned i = 0; i < MANY; i++)
		lengths[i] = 100 + i;
	assert_ok(rbk_region_create_batch(pair.a.session, MANY, lengths, ACCESS_ALL, NULL, mrs));
	for (unsigned i = 0; i < MANY; i++)
		assert_int_equal(mrs[i]->length, lengths[i]);

	struct rbk_descriptor last = describe(mrs[MANY - 1]);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &last), IBV_WC_SUCCESS);
	assert_ok(rbk_region_release_batch(mrs, MANY));
	assert_true(is_zero(mrs, sizeof(mrs)));
	assert_int_equal(regions_of(shared_daemon()), 2);
	assert_access_fails(IBV_WR_RDMA_WRITE, &pair.a, &last);
}

TEST(one_bad_length_leaves_nothing, NEEDS_ONCE)
{
	const uint64_t lengths[] = { 1, 2, 0, 4 };
	struct ibv_mr *mrs[4] = { 0 };

	assert_int_equal(rbk_region_create_batch(open_session(), 4, lengths, 0, NULL, mrs),
			 -EINVAL);
	assert_string_equal(rbk_last_error()->field, "length");
	assert_true(is_zero(mrs, sizeof(mrs)));
	assert_int_equal(regions_of(shared_daemon()), 0);
}

TEST(one_past_the_quota_leaves_the_quota_whole, NEEDS_ONCE)
{
	use_policy("[default]\nmax-regions = 3");
	struct rbk_session *session = open_session();
	struct ibv_mr *mrs[4];

	assert_refused(rbk_region_create_batch(session, 4, small, 0, NULL, mrs), EDQUOT,
		       RBK_E_QUOTA, "max-regions");
	assert_ok(rbk_region_create_batch(session, 3, small, 0, NULL, mrs));
}

TEST(one_that_times_out_leaves_nothing, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("");
	struct rbk_session *session = open_session(.timeout_ms = 1000);
	struct ibv_mr *mrs[4];

	daemon_pause(daemon);
	assert_refused(rbk_region_create_batch(session, 4, small, 0, NULL, mrs), ETIMEDOUT,
		       RBK_E_TIMEOUT);
	daemon_resume(daemon);
	wait_until(rbk_ping(session) == 0 && regions_of(daemon) == 0);
}

TEST(a_release_goes_on_past_a_refusal_and_can_be_repeated, NEEDS_ONCE)
{
	struct rbk_window *window;
	struct ibv_mr *mrs[4];

	assert_ok(rbk_region_create_batch(open_session(), 4, small, ACCESS_ALL, NULL, mrs));
	assert_ok(rbk_window_create(mrs[1], 0, 1, IBV_ACCESS_REMOTE_READ, NULL, &window));
	assert_refused(rbk_region_release_batch(mrs, 4), EBUSY, RBK_E_IN_USE, "window");
	assert_true(!mrs[0] && mrs[1] && !mrs[2] && !mrs[3]);
	assert_ok(rbk_window_revoke(window));
	assert_ok(rbk_region_release_batch(mrs, 4));
	assert_int_equal(regions_of(shared_daemon()), 0);
}

TEST(a_bad_list_releases_nothing, NEEDS_ONCE)
{
	struct ibv_mr *mine = make_region(open_session(), 1, 0), copy = *mine;
	struct ibv_mr *twice[] = { mine, mine }, *foreign[] = { mine, &copy };
	struct ibv_mr *mixed[] = { mine, make_region(open_session(), 1, 0) };

	assert_refused(rbk_region_release_batch(twice, 2), EINVAL, RBK_E_INVALID_ARGUMENT, "twice");
	assert_refused(rbk_region_release_batch(foreign, 2), EINVAL, RBK_E_BAD_HANDLE, "mrs");
	assert_refused(rbk_region_release_batch(mixed, 2), EINVAL, RBK_E_BAD_HANDLE,
		       "another session");
	assert_int_equal(regions_of(shared_daemon()), 2);
	assert_ok(rbk_region_release_batch(twice, 1));
}

TEST(bad_arguments_are_named, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mrs[4];

	assert_ok(rbk_region_create_batch(session, 0, NULL, 0, NULL, NULL));
	assert_ok(rbk_region_release_batch(NULL, 0));
	assert_refused(rbk_region_create_batch(session, RBK_BATCH_MAX + 1, small, 0, NULL, mrs),
		       EINVAL, RBK_E_INVALID_ARGUMENT, "4096");
	assert_refused(rbk_region_create_batch(session, 4, NULL, 0, NULL, mrs), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "lengths");
	assert_refused(rbk_region_create_batch(session, 4, small, 0,
					       RBK_OPTS(rbk_region_opts, .name = "a"), mrs),
		       EINVAL, RBK_E_INVALID_ARGUMENT, "anonymous");
}

TEST(ping_tells_whether_the_daemon_answers, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("");
	struct rbk_session *session = open_session();

	assert_ok(rbk_ping(session));
	kill_daemon_and_keeper(daemon);
	process_wait(daemon->process);
	assert_refused(rbk_ping(session), ECONNRESET, RBK_E_SESSION_LOST);
}
