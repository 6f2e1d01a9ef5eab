/* Starting and stopping the daemon, and what it costs when idle. */
#include "tests/support/support.h"

static bool has_socket(const struct daemon *daemon, const char *name)
{
	return file_exists(format("%s/%s", daemon->dir, name));
}

static void assert_serves(const struct daemon *daemon)
{
	assert_int_equal(daemon_status(daemon)->pid, daemon->process->pid);
	daemon_use(daemon);

	struct pair pair = make_pair(NULL);
	assert_data_moves(&pair);
}

TEST(sigterm_tells_clients_and_peers_and_removes_the_sockets)
{
	struct daemon *daemon = start_daemon();

	daemon_use(daemon);

	struct pair pair = connect_pair(NULL);
	struct ibv_mr *mr = make_region(pair.a.session, 4096, ACCESS_ALL, .name = "kept",
					.flags = RBK_REGION_KEEP);
	struct rbk_session *idle = open_session();

	fill_pattern(mr->addr, 4096, 1);
	daemon_stop(daemon);
	assert_false(has_socket(daemon, WIRE_BROKER_SOCKET));
	assert_false(has_socket(daemon, WIRE_CONTROL_SOCKET));
	assert_int_equal(expect_event(idle, RBK_EVENT_SESSION_LOST)->error->code,
			 RBK_E_SESSION_LOST);
	assert_pattern(mr->addr, 4096, 1);
	assert_refused(rbk_region_create(pair.a.session, 4096, ACCESS_ALL, NULL, &mr), ECONNRESET,
		       RBK_E_SESSION_LOST);
}

/* The client's fd keeps the context open, so the kernel would not clean up by itself. */
TEST(sigterm_leaves_no_registration_or_qp_in_the_kernel, NEEDS_VERBS | NEEDS_GUEST)
{
	uint64_t mrs = count_kernel_objects(test_device(), "mr");
	uint64_t qps = count_kernel_objects(test_device(), "qp");
	struct daemon *daemon = start_daemon();

	daemon_use(daemon);
	make_region(make_pair(NULL).a.session, 4096, ACCESS_ALL, .name = "kept",
		    .flags = RBK_REGION_KEEP);
	/* On iWARP each QP has a buffer for reads. */
	assert_int_equal(count_kernel_objects(test_device(), "mr"),
			 mrs + (device_is_iwarp() ? 5 : 3));
	assert_int_equal(count_kernel_objects(test_device(), "qp"), qps + 2);
	daemon_stop(daemon);
	assert_int_equal(count_kernel_objects(test_device(), "mr"), mrs);
	assert_int_equal(count_kernel_objects(test_device(), "qp"), qps);
}

TEST(sigterm_disconnects_a_peer_of_another_daemon, NEEDS_VERBS)
{
	struct daemon *daemon = start_daemon();
	struct end peer = make_end(open_session(), NULL);
	struct end leaver = make_end(open_session(.dir = daemon->dir), NULL);

	connect_ends(&peer, &leaver);
	daemon_stop(daemon);
	assert_ptr_equal(expect_event(peer.session, RBK_EVENT_DISCONNECTED)->qp, peer.qp);
}

TEST(a_second_one_on_the_same_directory_is_refused)
{
	const char *dir = shared_daemon()->dir;

	assert_contains(assert_status(spawn_daemon(.dir = dir)->process, 1)->err, dir);
	assert_serves(shared_daemon());
}

TEST(replaces_the_sockets_of_a_killed_one)
{
	struct daemon *killed = start_daemon();
	struct rbk_session *orphan = open_session(.dir = killed->dir), *session;

	kill_daemon_and_keeper(killed);
	process_wait(killed->process);
	expect_event(orphan, RBK_EVENT_SESSION_LOST);
	assert_true(has_socket(killed, WIRE_BROKER_SOCKET));
	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .dir = killed->dir), &session), ENOTCONN,
		       RBK_E_NO_DAEMON);
	assert_serves(start_daemon(.dir = killed->dir));
}

TEST(creates_its_runtime_directory, NEEDS_ONCE)
{
	assert_serves(start_daemon(.dir = scratch_path("new")));
}

TEST(leaves_alone_a_file_that_is_no_socket, NEEDS_ONCE)
{
	const char *path = scratch_file(WIRE_BROKER_SOCKET, "notes", 5);
	struct daemon *daemon = spawn_daemon(.dir = scratch_path(""));

	wait_until(process_has_ended(daemon->process));
	assert_contains(assert_status(daemon->process, 1)->err, WIRE_BROKER_SOCKET);
	assert_string_equal(read_file(path, NULL), "notes");
}

TEST(an_unknown_device_is_named_with_the_way_to_add_soft_roce, NEEDS_ONCE)
{
	struct daemon *daemon = spawn_daemon(.device = "nosuch");

	assert_contains(assert_status(daemon->process, 1)->err, "nosuch", "Soft-RoCE",
			"rdma link add");
	assert_false(has_socket(daemon, WIRE_BROKER_SOCKET));
}

TEST(with_no_usable_device_it_says_how_to_add_soft_roce, NEEDS_VERBS | NEEDS_GUEST | NEEDS_ONCE)
{
	hide_device_nodes();
	assert_contains(assert_status(spawn_daemon(.device = "")->process, 1)->err, "Soft-RoCE",
			"rdma link add");
}

TEST(wrong_usage_is_status_2, NEEDS_ONCE)
{
	assert_contains(assert_status(spawn_daemon(.datapath = "sideways")->process, 2)->err,
			"sideways");
	assert_contains(assert_status(spawn_daemon(.args = LIST("--nosuch"))->process, 2)->err,
			"--nosuch");
}

TEST(counts_what_clients_hold)
{
	struct pair pair = connect_pair(NULL);

	make_listener(pair.a.session);
	make_cq(pair.a.session, 4);

	const Rbk__Status *status = daemon_status(shared_daemon());
	assert_true(status->sessions >= 2);
	assert_int_equal(status->regions, 2);
	assert_int_equal(status->pinned_bytes, 2 * round_up(END_BYTES, base_page_size()));
	assert_int_equal(status->cqs, 3);
	assert_int_equal(status->qps, 2);
	assert_int_equal(status->listeners, 1);
}

/* ThreadSanitizer adds a thread that wakes ten times a second. */
#ifndef __SANITIZE_THREAD__
TEST(when_idle_it_never_wakes)
{
	pid_t daemon = shared_daemon()->process->pid;
	struct pair pair = connect_pair(NULL);
	struct rbk_event *event;

	assert_data_moves(&pair);
	await_quiet(daemon);

	/* Long enough to catch a tick of one second. */
	uint64_t sleeps = count_sleeps(daemon);
	assert_refused(rbk_event_next(pair.a.session, 1200, &event), ETIMEDOUT, RBK_E_TIMEOUT);
	assert_int_equal(count_sleeps(daemon), sleeps);
	assert_true(threads_are(daemon, 'S'));

	qp_info(pair.a.qp);
	wait_until(count_sleeps(daemon) > sleeps);
}
#endif

#if !SANITIZED
TEST(when_idle_it_has_under_10_mib_resident)
{
	struct daemon *daemon = start_daemon();

	daemon_use(daemon);

	struct pair pair = connect_pair(NULL);
	assert_data_moves(&pair);
	close_session(pair.a.session);
	close_session(pair.b.session);
	await_quiet(daemon->process->pid);
	assert_in_range(status_number(daemon->process->pid, "VmRSS"), 1, 10 * 1024 - 1);
}
#endif
