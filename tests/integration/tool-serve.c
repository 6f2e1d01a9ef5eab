#include "tests/integration/tool-helpers.h"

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
