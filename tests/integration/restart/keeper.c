/* The keeper: what it holds through a stop, and what happens when it is the one that ends. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"

/* Several times what a socket's buffer holds. */
#define BACKLOG 1000

static void assert_kept(const char *name)
{
	struct rbk_session *session = open_session();

	assert_pattern(open_region(session, name)->addr, KEPT_BYTES, 1);
	close_session(session);
}

static int try_numbered(struct rbk_session *session, unsigned number)
{
	struct ibv_mr *mr;
	char name[16];

	snprintf(name, sizeof(name), "r%u", number);

	int result = rbk_region_open_or_create(session, name, sizeof(number),
					       IBV_ACCESS_LOCAL_WRITE, NULL, &mr);
	if (result < 0)
		return result;
	*(unsigned *)mr->addr = ~number;
	return rbk_region_release(mr);
}

static void leave_numbered(unsigned count)
{
	struct rbk_session *session = open_session();

	for (unsigned i = 0; i < count; i++)
		assert_ok(try_numbered(session, i));
	close_session(session);
}

/* Looks at each `step`th, and so at the first and, if the step fits, the last. */
static void assert_numbered(unsigned count, unsigned step)
{
	struct rbk_session *session = open_session();

	for (unsigned i = 0; i < count; i += step) {
		struct ibv_mr *mr = open_region(session, format("r%u", i));

		assert_int_equal(*(unsigned *)mr->addr, ~i);
		assert_ok(rbk_region_release(mr));
	}
	close_session(session);
}

TEST(a_stop_ends_the_sessions_and_keeps_the_kept_regions)
{
	struct broker *broker = start_broker(.config = three_domains());
	struct pair pair = connect_pair(NULL);
	struct rbk_descriptor before = leave_kept(pair.a.session, "cache");

	fill_pattern(keep(pair.a.session, "held")->addr, KEPT_BYTES, 1);
	make_region(pair.a.session, PAGE, ACCESS_ALL, .name = "named");
	assert_ok(rbk_region_share(pair.a.session, "cache", "guest", RBK_SHARE_READ_ONLY));
	broker_end(broker, SIGTERM);
	assert_refused(rbk_ping(pair.a.session), ECONNRESET, RBK_E_SESSION_LOST);
	assert_int_equal(keeper_count(broker->dir, STORE_KEPT), 2);
	/* The third is the record. */
	assert_int_equal(keeper_count(broker->dir, 0), 3);

	broker_start(broker);
	assert_lacks(daemon_log(broker->daemon), "warning");
	assert_int_equal(daemon_status(broker->daemon)->regions, 2);

	struct rbk_session *session = open_session();
	struct ibv_mr *mr = keep(session, "cache");
	struct rbk_descriptor after = describe(mr);
	assert_pattern(mr->addr, KEPT_BYTES, 1);
	assert_int_equal(after.address, before.address);
	assert_false(has_flag(mr, RBK_REGION_CREATED | RBK_REGION_UNCLEAN));
	assert_true(has_flag(keep(session, "held"), RBK_REGION_UNCLEAN));
	assert_pattern(open_shared(open_session(.domain = "guest"), "cache")->addr, KEPT_BYTES, 1);
	pair = pair_in(session);
	assert_write_lands(&pair, &after, 0, mr->addr);
}

TEST(a_stop_ends_the_access_of_peers_to_a_kept_region, NEEDS_VERBS)
{
	struct end peer = make_end(open_session(), NULL);
	struct broker *broker = start_broker();
	struct end owner = make_end(open_session(), NULL);
	struct ibv_mr *mr = keep(owner.session, "cache");
	struct rbk_descriptor cache = describe(mr);

	connect_ends(&peer, &owner);
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &peer, &cache), IBV_WC_SUCCESS);
	fill_pattern(mr->addr, KEPT_BYTES, 1);
	broker_end(broker, SIGTERM);
	expect_event(peer.session, RBK_EVENT_DISCONNECTED);
	assert_int_not_equal(attempt(IBV_WR_RDMA_WRITE, &peer, &cache), IBV_WC_SUCCESS);
	broker_start(broker);
	assert_kept("cache");
}

TEST(a_loaded_file_comes_back_after_a_stop, NEEDS_ONCE)
{
	struct broker *broker = start_broker();

	run_ok("rdmabrokerctl", "create", "notes", "--size=64K");
	run_ok("rdmabrokerctl", "load", "notes", scratch_file("notes", "hello", 5));
	broker_restart(broker, SIGTERM);
	assert_int_equal(run_ok("rdmabrokerctl", "dump", "notes")->out_length, 5);
}

TEST(a_linger_time_counts_on_through_a_stop, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();

	keep(session, "brief", .linger_ms = 300);
	leave_kept(session, "cache");
	broker_restart(broker, SIGTERM);
	wait_until(daemon_status(broker->daemon)->regions == 1);
	assert_kept("cache");
}

TEST(stopping_it_too_gives_the_memory_back_and_says_how_much, NEEDS_ONCE)
{
	struct broker *broker = make_broker();
	struct process *keeper = start_keeper(broker->dir);

	broker_start(broker);
	assert_int_equal(await_keeper(broker->daemon), keeper->pid);
	run_ok("rdmabrokerctl", "create", "a", "--size=1M");
	run_ok("rdmabrokerctl", "create", "b", "--size=2M");
	broker_end(broker, SIGTERM);
	assert_contains(assert_status(process_stop(keeper, SIGTERM), 0)->err,
			"3 MiB of 2 kept regions");
	assert_int_equal(daemon_status(broker_start(broker)->daemon)->regions, 0);
}

TEST(the_daemons_own_ends_with_nothing_to_hold, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	pid_t keeper = await_keeper(broker->daemon);
	struct rbk_session *session = open_session();

	leave_kept(session, "cache");
	make_region(session, PAGE, ACCESS_ALL);
	assert_ok(rbk_region_delete(session, "cache"));
	broker_end(broker, SIGTERM);
	signal_and_await(keeper, 0);
	assert_false(file_exists(format("%s/" KEEPER_SOCKET, broker->dir)));
}

TEST(the_daemons_own_ends_when_the_directory_is_removed, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	pid_t keeper = await_keeper(broker->daemon);

	leave_kept(open_session(), "cache");
	broker_end(broker, SIGTERM);
	run_ok("rm", "-r", broker->dir);
	signal_and_await(keeper, 0);
	assert_contains(daemon_log(broker->daemon), "8 KiB of 1 kept region");
}

TEST(the_daemons_own_holds_no_pipe_open, NEEDS_ONCE)
{
	int log[2];
	char text[4096];

	assert_sys(pipe2(log, O_CLOEXEC));

	struct daemon *daemon = start_daemon(.launch.stdio = { 0, log[1], log[1] });
	close(log[1]);
	leave_kept(open_session(.dir = daemon->dir), "cache");
	daemon_stop(daemon);
	wait_until(is_readable(log[0], 0) && read(log[0], text, sizeof(text)) == 0);
	assert_int_equal(keeper_count(daemon->dir, STORE_KEPT), 1);
}

TEST(a_new_one_is_given_everything)
{
	struct broker *broker = start_broker();
	struct pair pair = connect_pair(NULL);

	leave_kept(pair.a.session, "cache");
	leave_kept(pair.a.session, "deleted");
	for (int i = 0; i < 2; i++) {
		pid_t old = await_keeper(broker->daemon);

		signal_and_await(old, i ? SIGTERM : SIGKILL);
		if (!i)
			assert_ok(rbk_region_delete(pair.a.session, "deleted"));
		wait_until(await_keeper(broker->daemon) != old);
		broker_restart(broker, SIGKILL);
		assert_ok(rbk_ping(pair.a.session));
		assert_int_equal(daemon_status(broker->daemon)->regions, 3);
		assert_kept("cache");
		if (test_datapath() == RBK_DATAPATH_DIRECT)
			assert_data_moves(&pair);
	}
}

TEST(a_daemon_that_exits_first_waits_for_one, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	const char *socket = format("%s/" KEEPER_SOCKET, broker->dir);

	leave_kept(open_session(), "cache");
	for (int i = 0; i < 2; i++) {
		pid_t keeper = await_keeper(broker->daemon);

		/* The keeper ends when it loses its socket, and none can start until this is gone.
		 */
		assert_sys(rename(scratch_file("file", "", 0), socket));
		signal_and_await(keeper, 0);
		process_await_output(broker->daemon->process, "there is no keeper");
		assert_sys(kill(broker->daemon->process->pid, i ? SIGTERM : SIGUSR2));
		assert_sys(unlink(socket));
		assert_status(broker->daemon->process, 0);
		broker_start(broker);
		assert_kept("cache");
	}
}

static struct daemon *spawn_as_in_a_pod(const char *dir)
{
	return spawn_daemon(.dir = dir, .args = LIST("--wait-for-keeper", "--term-restarts"));
}

TEST(one_that_runs_elsewhere_is_awaited_and_sigterm_can_restart, NEEDS_ONCE)
{
	const char *dir = scratch_path("node");
	struct daemon *daemon = spawn_as_in_a_pod(dir);

	process_await_output(daemon->process, "waiting for a keeper");

	struct process *keeper = start_keeper(dir);
	daemon_use(daemon_await(daemon));

	struct rbk_session *session = open_session();
	leave_kept(session, "cache");
	assert_status(process_stop(keeper, SIGTERM), 0);
	process_await_output(daemon->process, "there is no keeper");
	keeper = start_keeper(dir);
	assert_int_equal(await_keeper(daemon), keeper->pid);

	daemon_stop(daemon);
	daemon = daemon_await(spawn_as_in_a_pod(dir));
	assert_ok(rbk_ping(session));
	assert_kept("cache");
	assert_status(process_stop(daemon->process, SIGINT), 0);
	assert_refused(rbk_ping(session), ECONNRESET, RBK_E_SESSION_LOST);
}

TEST(the_pid_of_one_in_a_namespace_is_the_hosts, NEEDS_LOCAL | NEEDS_ROOT | NEEDS_ONCE)
{
	const char *dir = scratch_path("node");
	struct daemon *daemon = spawn_as_in_a_pod(dir);

	if (run("unshare", "--pid", "--fork", "true")->status)
		test_skip("cannot make a pid namespace");
	process_await_output(daemon->process, "waiting for a keeper");

	pid_t parent =
		start("unshare", "--pid", "--kill-child", KEEPER_PROGRAM, "--runtime-dir", dir)
			->pid;
	pid_t keeper = await_keeper(daemon_await(daemon));

	assert_contains(read_file(format("/proc/%d/status", keeper), NULL),
			format("PPid:\t%d\n", parent));
	daemon_stop(daemon);
	signal_and_await(keeper, SIGTERM);
}

TEST(while_there_is_none_a_kept_region_is_refused, NEEDS_ONCE)
{
	struct broker *broker = make_broker();
	struct process *keeper = start_keeper(broker->dir);
	const char *socket = format("%s/" KEEPER_SOCKET, broker->dir);
	struct ibv_mr *mr;

	broker_start(broker);

	struct rbk_session *session = open_session();
	struct ibv_mr *named = make_region(session, KEPT_BYTES, ACCESS_ALL, .name = "named");
	leave_kept(session, "cache");
	/* With this in the way, the daemon cannot start one. */
	assert_sys(rename(scratch_file("file", "", 0), socket));
	process_stop(keeper, SIGKILL);
	assert_refused(try_keep(session, "new", &mr), EAGAIN, RBK_E_NO_KEEPER, "no keeper runs");
	assert_refused(try_keep(session, "named", &mr), EAGAIN, RBK_E_NO_KEEPER);
	assert_ok(rbk_region_release(named));
	assert_int_equal(daemon_status(broker->daemon)->regions, 1);
	assert_ok(rbk_region_release(keep(session, "cache")));
	assert_ok(try_region(session, PAGE));
	assert_contains(run("rdmabrokerctl", "doctor")->out, "no keeper has");
	assert_contains(run_ok("rdmabrokerctl", "metrics")->out, "rdmabroker_keeper_up 0\n");

	assert_sys(unlink(socket));
	await_keeper(broker->daemon);
	assert_contains(run_ok("rdmabrokerctl", "metrics")->out, "rdmabroker_keeper_up 1\n");
	leave_kept(session, "new");
	broker_restart(broker, SIGKILL);
	assert_kept("cache");
	assert_kept("new");
}

TEST(one_that_is_stopped_holds_up_only_new_kept_regions, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = make_broker();
	struct process *keeper = start_keeper(broker->dir);
	unsigned made = 0;

	broker_start(broker);

	struct rbk_session *session = open_session();
	assert_sys(kill(keeper->pid, SIGSTOP));
	while (try_numbered(session, made) == 0)
		assert_in_range(++made, 1, BACKLOG);
	assert_refused(try_numbered(session, made), EAGAIN, RBK_E_NO_KEEPER, "does not answer");
	assert_ok(try_region(open_session(), PAGE));
	/* All that was granted is in the socket. */
	broker_end(broker, SIGKILL);
	assert_sys(kill(keeper->pid, SIGCONT));
	broker_start(broker);
	assert_numbered(made, 1);
}

static void fill_the_quota(void *count)
{
	struct rbk_session *session = open_session();

	while (try_numbered(session, *(unsigned *)count) == 0)
		++*(unsigned *)count;
	assert_int_equal(rbk_last_error()->code, RBK_E_FD_LIMIT);
	assert_contains(rbk_last_error()->message, "max-fds for domain");
}

static void check_the_quota(void *count)
{
	assert_numbered(*(unsigned *)count, 1);
}

/* Not as root, whom the kernel's limit on fds in flight would spare. */
TEST(all_that_the_quotas_admit_survives_a_low_limit_on_fds, NEEDS_LOCAL | NEEDS_ROOT | NEEDS_ONCE)
{
	const struct launch unprivileged = { .uid = OTHER_UID };
	const char *dir = scratch_path("low");
	unsigned *count = allocate_shared(sizeof(*count));

	assert_sys(mkdir(dir, 0755));
	assert_sys(chown(dir, OTHER_UID, OTHER_UID));
	start_keeper(dir, .uid = OTHER_UID, .limits = { LIMIT(RLIMIT_NOFILE, 1024) });

	struct daemon *daemon = start_daemon(.dir = dir, .launch = unprivileged);
	daemon_use(daemon);
	assert_contains(daemon_log(daemon), "may open only 1024 files");
	run_as(THIRD_UID, fill_the_quota, count);
	assert_in_range(*count, 300, 1024);

	struct rbk_session *session = open_session();
	leave_kept(session, "cache");
	process_stop(daemon->process, SIGKILL);

	/* One that could not take it all must take nothing. */
	struct daemon *cramped = spawn_daemon(.dir = dir, .launch.uid = OTHER_UID,
					      .launch.limits = { LIMIT(RLIMIT_NOFILE, 256) });
	assert_contains(assert_status(cramped->process, 1)->err, "LimitNOFILE");
	start_daemon(.dir = dir, .launch = unprivileged);
	assert_ok(rbk_ping(session));
	assert_kept("cache");
	run_as(THIRD_UID, check_the_quota, count);
}

TEST(thirteen_thousand_survive_and_cost_another_domain_nothing, NEEDS_LOCAL | NEEDS_ONCE)
{
	const unsigned count = 13001;
	struct broker *broker = start_broker(.config = format("[default]\nmax-fds = unlimited\n%s",
							      three_domains()));
	struct rbk_session *other = open_session(.domain = "guest");

	if (daemon_status(broker->daemon)->fd_store_capacity < 16000)
		test_skip("the hard limit on open files is under 16,384");
	test_set_timeout(180);
	leave_numbered(count);
	leave_kept(other, "cache");

	pid_t old = await_keeper(broker->daemon);
	signal_and_await(old, SIGKILL);
	wait_until(await_keeper(broker->daemon) != old);
	broker_restart(broker, SIGUSR2);
	assert_pattern(open_region(other, "cache")->addr, KEPT_BYTES, 1);
	broker_restart(broker, SIGTERM);
	assert_int_equal(daemon_status(broker->daemon)->regions, count + 1);
	assert_numbered(count, 13);
}

TEST(a_daemon_that_cannot_start_leaves_it_everything, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();

	leave_kept(session, "cache");
	broker_end(broker, SIGUSR2);
	assert_status(spawn_daemon(.dir = broker->dir, .device = "nosuch")->process, 1);
	broker_start(broker);
	assert_ok(rbk_ping(session));
	assert_kept("cache");
}

/* As systemd starts it. */
static struct process *start_with_socket(const char *dir, int listener)
{
	return start_with(.argv = LIST(KEEPER_PROGRAM, "--runtime-dir", dir, "--socket-on-stdin"),
			  .stdio = { listener });
}

TEST(one_whose_socket_is_held_hands_over_to_the_next, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = make_broker();

	assert_sys(mkdir(broker->dir, 0755));

	CLEANUP(close_fd) int listener = assert_sys(keeper_listen(broker->dir));
	struct process *keeper = start_with_socket(broker->dir, listener);
	broker_start(broker);

	struct rbk_session *session = open_session();
	leave_numbered(BACKLOG);
	leave_kept(session, "deleted");
	assert_status(process_stop(keeper, SIGUSR2), 0);
	assert_ok(rbk_region_delete(session, "deleted"));
	keeper = start_with_socket(broker->dir, listener);
	wait_until(await_keeper(broker->daemon) == keeper->pid);

	broker_end(broker, SIGUSR2);
	assert_status(process_stop(keeper, SIGUSR2), 0);
	keeper = start_with_socket(broker->dir, listener);
	broker_start(broker);
	assert_ok(rbk_ping(session));
	assert_int_equal(daemon_status(broker->daemon)->regions, BACKLOG);
	assert_numbered(BACKLOG, 1);
	broker_end(broker, SIGTERM);
	assert_status(process_stop(keeper, SIGTERM), 0);
}

TEST(a_second_one_and_wrong_usage_are_refused, NEEDS_ONCE)
{
	assert_contains(
		assert_status(run(KEEPER_PROGRAM, "--runtime-dir", shared_daemon()->dir), 1)->err,
		"already running");
	assert_contains(assert_status(run(KEEPER_PROGRAM, "--runtime-dir", scratch_path("new"),
					  "--socket-on-stdin"),
				      1)
				->err,
			"not a socket");
	assert_contains(assert_status(run(KEEPER_PROGRAM, "extra"), 2)->err, "extra");
	assert_contains(assert_status(run(KEEPER_PROGRAM, "--nosuch"), 2)->err, "--help");
}
