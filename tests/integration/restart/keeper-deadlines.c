/* On a direct path a window outlives the daemon, and the keeper ends it in time. */
#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"

#define LIFETIME_MS 1000
#define LATENESS_MS_MAX 2000

struct rig {
	struct broker *broker;
	struct pair pair;
	struct rbk_window *window;
	struct rbk_descriptor through;
	struct rbk_descriptor lasting; /* of a window with a distant deadline */
	uint64_t deadline_ms;
};

static struct rbk_window *make_window(const struct rig *rig, uint64_t lifetime_ms)
{
	struct rbk_window *window;

	assert_ok(rbk_window_create(rig->pair.b.mr, 0, 8, IBV_ACCESS_REMOTE_WRITE,
				    RBK_OPTS(rbk_window_opts, .lifetime_ms = lifetime_ms),
				    &window));
	return window;
}

static struct rig open_window(uint64_t lifetime_ms)
{
	struct rig rig = { .broker = start_broker() };

	rig.pair = connect_pair(NULL);
	rig.lasting = describe_window(make_window(&rig, HOUR_MS));
	rig.window = make_window(&rig, lifetime_ms);
	rig.deadline_ms = monotonic_ms() + lifetime_ms;
	rig.through = describe_window(rig.window);
	return rig;
}

static void assert_works(const struct rig *rig, const struct rbk_descriptor *window)
{
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &rig->pair.a, window), IBV_WC_SUCCESS);
}

static void assert_ends_in_time(const struct rig *rig)
{
	enum ibv_wc_status status;

	for (uint64_t began_ms = 0;; usleep(20000)) {
		assert_works(rig, &rig->lasting);
		began_ms = monotonic_ms();
		status = attempt(IBV_WR_RDMA_WRITE, &rig->pair.a, &rig->through);
		if (status != IBV_WC_SUCCESS)
			break;
		assert_true(began_ms < rig->deadline_ms + LATENESS_MS_MAX);
	}
	assert_true(is_access_error(status));
	assert_true(monotonic_ms() + LIFETIME_MS / 2 > rig->deadline_ms);
}

static void expect_ended(const struct rig *rig)
{
	for (struct rbk_event *event;; rbk_event_free(event)) {
		assert_ok(rbk_event_next(rig->pair.b.session, WAIT_LIMIT_MS, &event));
		if (event->type != RBK_EVENT_WINDOW_ENDED)
			continue;
		assert_ptr_equal(event->window, rig->window);
		rbk_event_free(event);
		return;
	}
}

TEST(a_window_ends_while_the_daemon_stays_dead, NEEDS_DIRECT)
{
	struct rig rig = open_window(LIFETIME_MS);

	broker_end(rig.broker, SIGKILL);
	assert_ends_in_time(&rig);
	broker_start(rig.broker);
	expect_ended(&rig);
}

static void resume(void *daemon)
{
	daemon_resume(daemon);
}

TEST(a_window_ends_while_the_daemon_is_stopped, NEEDS_DIRECT)
{
	struct rig rig = open_window(LIFETIME_MS);

	daemon_pause(rig.broker->daemon);
	defer(resume, rig.broker->daemon);
	assert_ends_in_time(&rig);
	daemon_resume(rig.broker->daemon);
	expect_ended(&rig);
	assert_lacks(daemon_log(rig.broker->daemon), "warning");
}

TEST(a_later_keeper_and_a_later_daemon_know_the_deadline, NEEDS_DIRECT)
{
	struct rig rig = open_window(3 * LIFETIME_MS);
	pid_t old = await_keeper(rig.broker->daemon);

	broker_restart(rig.broker, SIGKILL);
	signal_and_await(old, SIGKILL);
	wait_until(await_keeper(rig.broker->daemon) != old);
	broker_end(rig.broker, SIGKILL);
	assert_ends_in_time(&rig);
	broker_start(rig.broker);
}

TEST(the_last_to_stop_ends_it_at_once, NEEDS_DIRECT)
{
	struct rig rig = open_window(HOUR_MS);

	broker_end(rig.broker, SIGKILL);
	assert_works(&rig, &rig.through);
	keeper_stop(rig.broker->dir);
	assert_access_fails(IBV_WR_RDMA_WRITE, &rig.pair.a, &rig.through);
}

TEST(only_a_window_that_lives_has_a_deadline_there, NEEDS_DIRECT)
{
	struct rig rig = open_window(HOUR_MS);

	make_window(&rig, 0);
	broker_restart(rig.broker, SIGKILL);
	assert_ok(rbk_window_revoke(rig.window));
	broker_end(rig.broker, SIGUSR2);
	assert_int_equal(keeper_count(rig.broker->dir, STORE_DEADLINE), 1);
	broker_start(rig.broker);
}

/* As if the keeper had not heard of the revoke by the deadline. */
TEST(a_keeper_that_is_behind_spares_the_next_user_of_the_handle, NEEDS_DIRECT)
{
	struct rig rig = open_window(HOUR_MS);
	struct keeper_message stale;

	broker_end(rig.broker, SIGUSR2);
	stale = keeper_newest(rig.broker->dir, STORE_DEADLINE);
	broker_start(rig.broker);
	assert_ok(rbk_window_revoke(rig.window));

	struct ibv_mr *next = make_region(rig.pair.b.session, PAGE, ACCESS_ALL);
	struct rbk_descriptor region = describe(next);
	assert_int_equal(next->handle, stale.deadline.handle);
	broker_end(rig.broker, SIGUSR2);
	stale.deadline.at_ms = 1;
	keeper_tell(rig.broker->dir, &stale, -1);
	wait_until(keeper_count(rig.broker->dir, STORE_DEADLINE) == 1);
	assert_works(&rig, &region);
	broker_start(rig.broker);
}
