#include "tests/integration/client/tool-helpers.h"
#include "tests/support/broker.h"

static struct end connect_to(struct rbk_session *session, const struct server *server,
			     struct rbk_descriptor *remote)
{
	struct end end = make_end(session, NULL);
	struct rbk_private_data reply;

	assert_ok(rbk_connect(end.qp, server->address, NULL, &reply));
	assert_ok(rbk_descriptor_unpack(reply.bytes, reply.length, remote));
	return end;
}

TEST(takes_several_peers_at_once)
{
	struct rbk_descriptor served = describe(make_data(4096, ACCESS_ALL));
	struct server server = serve_data();
	struct rbk_session *session = open_session();
	struct rbk_descriptor remote;
	struct end peers[4];

	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		peers[i] = connect_to(session, &server, &remote);
	/* The tool has a PD of its own, and so a key of its own. */
	assert_int_not_equal(remote.rkey, served.rkey);
	served.rkey = remote.rkey;
	assert_memory_equal(&remote, &served, sizeof(served));
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		assert_int_equal(attempt(IBV_WR_RDMA_READ, &peers[i], &remote), IBV_WC_SUCCESS);
		assert_pattern(peers[i].bytes, 8, 1);
	}
}

TEST(destroys_the_qp_of_a_peer_that_left)
{
	struct rbk_session *session = open_session();
	struct rbk_descriptor remote;

	make_data(4096, ACCESS_ALL);

	struct server server = serve_data();
	connect_to(session, &server, &remote);
	assert_int_equal(daemon_status(shared_daemon())->qps, 2);
	close_session(session);
	wait_until(daemon_status(shared_daemon())->qps == 0);
	assert_false(process_has_ended(server.process));
}

TEST(ends_cleanly_on_a_signal)
{
	make_data(4096, ACCESS_ALL);
	for (const int *number = (const int[]){ SIGINT, SIGTERM, 0 }; *number; number++) {
		struct server server = serve_data();

		assert_int_not_equal(port_of(server.address), 0);
		assert_status(process_stop(server.process, *number), 0);
		assert_string_equal(server.process->out,
				    format("serving data on %s\n", server.address));
		assert_int_equal(daemon_status(shared_daemon())->listeners, 0);
	}
}

TEST(qp_access_narrows_the_region)
{
	if (driver_is("siw"))
		test_not_applicable("siw does not enforce a QP's access flags");

	struct ibv_mr *mr = make_data(4096, ACCESS_ALL);
	struct server server = serve_data("--qp-access", "remote-read");

	assert_complaint(tool("put", server.address, pattern_file(4096, 2)), 1, "remote-write",
			 "--qp-access", "[wc-qp-rights]");
	assert_pattern(mr->addr, 4096, 1);
	assert_file_pattern(tool_ok("get", server.address, "-")->out_path, 4096, 1);
}

TEST(goes_on_after_a_peer_gives_up)
{
	make_data(4096, ACCESS_ALL);

	struct server server = serve_data();
	struct ibv_qp *qp = make_qp(open_session());
	assert_sys(kill(server.process->pid, SIGSTOP));
	wait_until(threads_are(server.process->pid, 'T'));
	assert_int_equal(rbk_connect(qp, server.address,
				     RBK_OPTS(rbk_connect_opts, .timeout_ms = 300), NULL),
			 -ETIMEDOUT);
	assert_ok(rbk_qp_destroy(qp));
	assert_sys(kill(server.process->pid, SIGCONT));
	assert_file_pattern(tool_ok("get", server.address, "-")->out_path, 4096, 1);
	wait_until(daemon_status(shared_daemon())->qps == 0);
}

static int try_peer(struct rbk_session *session, const char *address)
{
	return rbk_connect(make_qp(session, .send_depth = 1, .recv_depth = 1), address, NULL, NULL);
}

static unsigned port_for(const char *first, const char *second)
{
	return port_of(await_server(start(TOOL, "serve", "data", "--listen", ":0", "--allow", first,
					  "--allow", second))
			       .address);
}

TEST(allow_admits_only_its_networks)
{
	struct rbk_session *session = open_session();
	const char *own = device_info(session).address;

	make_data(4096, ACCESS_ALL);

	struct server closed = serve_data("--allow", "198.51.100.0/24", "--allow", "::/0");
	assert_int_equal(try_peer(session, closed.address), -ECONNABORTED);
	assert_contains(process_await_output(closed.process, "rejected"), own, "--allow");

	unsigned port = port_for(format("::ffff:%s/120", own), "198.51.100.0/24");
	assert_ok(try_peer(session, device_address(session, port)));
	assert_int_equal(try_peer(session, format("[::1]:%u", port)), -ECONNABORTED);

	port = port_for("127.0.0.1", "::1");
	assert_ok(try_peer(session, format("127.0.0.1:%u", port)));
	assert_ok(try_peer(session, format("[::1]:%u", port)));
	if (!driver_is("local"))
		assert_int_equal(try_peer(session, device_address(session, port)), -ECONNABORTED);
}

TEST(says_what_is_wrong_with_allow_and_max_peers, NEEDS_ONCE)
{
	assert_complaint(
		tool("serve", "data", "--listen", "127.0.0.1:0", "--allow", "192.0.2.0/33"), 2,
		"--allow", "192.0.2.0/33");
	assert_complaint(tool("serve", "data", "--listen", "127.0.0.1:0", "--max-peers", "0"), 2,
			 "--max-peers");
}

/* The owner has the limit of `line`, and the peers have a domain of their own. */
static const char *config_for_owner(const char *line)
{
	return format("[domain owner]\nusers = %u\n%s\n[domain peers]\nusers = %u", geteuid(), line,
		      geteuid());
}

static unsigned fill_with_peers(const struct server *server)
{
	struct rbk_session *peers = open_session(.domain = "peers");
	unsigned count = 0;
	int result;

	while ((result = try_peer(peers, server->address)) == 0)
		count++;
	assert_int_equal(result, -ECONNABORTED);
	return count;
}

TEST(idle_peers_leave_the_owner_half_of_its_qps)
{
	struct daemon *daemon = use_own_daemon(.config = config_for_owner("max-qps = 8"));

	make_data(4096, ACCESS_ALL);

	struct server first = serve_data();
	assert_int_equal(fill_with_peers(&first), 4);
	assert_contains(daemon_log(daemon), "4 peers", "max-qps");

	struct server second = serve_data();
	assert_int_equal(fill_with_peers(&second), 2);
	make_pair(NULL);
}

/* On `local` a connection has no fd. */
TEST(idle_peers_leave_the_owner_fds_too, NEEDS_VERBS | NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon(.config = config_for_owner("max-fds = 64"));

	make_data(4096, ACCESS_ALL);

	struct server server = serve_data();
	assert_in_range(fill_with_peers(&server), 2, 32);
	assert_contains(daemon_log(daemon), "half of what max-fds");
	make_qp(open_session());
}

TEST(peers_that_greet_as_get_does_leave_the_owner_pinned_memory, NEEDS_ONCE)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	const struct rbk_connect_opts *greeting =
		RBK_OPTS(rbk_connect_opts, .private_data = "RBF1", .private_data_length = 4);
	unsigned count = 0;

	use_own_daemon(.config = config_for_owner(format("max-pinned = %zu", 7 * page)));
	make_data(page, ACCESS_ALL);

	struct server server = serve_data();
	struct rbk_session *peers = open_session(.domain = "peers");
	while (rbk_connect(make_qp(peers), server.address, greeting, NULL) == 0)
		count++;
	assert_int_equal(count, 3);
	make_region(open_session(), 3 * page, ACCESS_ALL);
}

/* The daemon admits them all before it has seen what such a peer costs. */
TEST(a_burst_of_such_peers_leaves_the_owner_regions, NEEDS_ONCE)
{
	const struct rbk_connect_opts *greeting =
		RBK_OPTS(rbk_connect_opts, .private_data = "RBF1", .private_data_length = 4);
	struct daemon *daemon = use_own_daemon(.config = config_for_owner("max-regions = 7"));
	const unsigned burst = 8;
	unsigned count = 0;

	make_data(4096, ACCESS_ALL);

	struct server server = serve_data();
	struct rbk_session *peers = open_session(.domain = "peers");
	assert_sys(kill(server.process->pid, SIGSTOP));
	for (unsigned i = 0; i < burst; i++)
		assert_ok(rbk_connect_async(make_qp(peers), server.address, greeting, NULL));
	await_quiet(daemon->process->pid);
	assert_sys(kill(server.process->pid, SIGCONT));
	for (unsigned i = 0; i < burst; i++) {
		struct rbk_event *event;

		assert_ok(rbk_event_next(peers, WAIT_LIMIT_MS, &event));
		count += event->type == RBK_EVENT_CONNECTED;
		rbk_event_free(event);
	}
	assert_int_equal(count, 3);
	wait_until(daemon_status(daemon)->regions == 1 + count);
	make_region(open_session(), 4096, ACCESS_ALL);
}

TEST(the_idle_peers_of_many_servers_leave_the_owner_qps, NEEDS_ONCE)
{
	static const unsigned expected[] = { 16, 8, 4, 1, 1 };

	use_own_daemon(.config = config_for_owner("max-qps = 32"));
	make_data(4096, ACCESS_ALL);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		struct server server = serve_data();

		assert_int_equal(fill_with_peers(&server), expected[i]);
	}
	make_pair(NULL);
}

TEST(the_bound_on_peers_outlasts_a_restart, NEEDS_ONCE)
{
	struct broker *broker = start_broker(.config = config_for_owner("max-qps = 4"));

	make_data(4096, ACCESS_ALL);

	struct server server = serve_data();
	broker_restart(broker, SIGKILL);
	assert_int_equal(fill_with_peers(&server), 2);
}

TEST(max_peers_replaces_that_bound_and_counts_those_still_there, NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon(.config = config_for_owner("max-qps = 4"));
	struct rbk_session *early = open_session(.domain = "peers");

	make_data(4096, ACCESS_ALL);

	struct server server = serve_data("--max-peers", "3");
	assert_ok(try_peer(early, server.address));
	close_session(early);
	wait_until(daemon_status(daemon)->qps == 0);
	assert_int_equal(fill_with_peers(&server), 3);
	process_await_output(server.process, "--max-peers");
}

TEST(refuses_a_port_in_use, NEEDS_ONCE)
{
	const char *address = rbk_listener_address(make_listener(open_session()));

	make_data(4096, ACCESS_ALL);
	assert_complaint(tool("serve", "data", "--listen", address), 1,
			 format("%u", port_of(address)));
}

TEST(fails_when_the_daemon_ends)
{
	struct daemon *daemon = start_daemon();

	daemon_use(daemon);
	make_data(4096, ACCESS_ALL);

	struct server server = serve_data();
	daemon_stop(daemon);
	assert_contains(assert_status(server.process, 1)->err, "daemon");
}
