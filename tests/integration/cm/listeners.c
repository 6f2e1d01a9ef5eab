/* Which devices and families a listener serves. */
#include "tests/integration/device/network-helpers.h"
#include "tests/support/broker.h"

#define use_both_devices(...) use_own_daemon(.args = LIST("--device", "second"), __VA_ARGS__)

static struct rbk_listener *listen_on(struct rbk_session *session, const char *address,
				      const char *device)
{
	struct rbk_listener *listener;

	assert_ok(rbk_listen(session, address, RBK_OPTS(rbk_listen_opts, .device = device),
			     &listener));
	return listener;
}

static const char *address_at(const struct rbk_listener *listener, const char *host)
{
	return format("%s:%u", host, port_of(rbk_listener_address(listener)));
}

static struct end start_from_second(const struct rbk_listener *listener)
{
	struct end end = make_end(open_session(.device = "second"), NULL);

	assert_ok(rbk_connect_async(end.qp, address_at(listener, SECOND), NULL, NULL));
	return end;
}

static void assert_second_is_rejected(const struct rbk_listener *listener)
{
	assert_int_equal(expect_event(start_from_second(listener).session, RBK_EVENT_CONNECT_FAILED)
				 ->error->code,
			 RBK_E_REJECTED);
}

TEST(a_wildcard_takes_ipv4_and_ipv6, NEEDS_NETWORK)
{
	make_data(DATA_BYTES, ACCESS_ALL);

	unsigned port = serve_on(":0");
	assert_gets(FIRST, port);
	assert_gets("[2001:db8::1]", port);
}

TEST(a_wildcard_serves_every_device_with_keys_of_its_own, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	use_both_devices();
	make_data(DATA_BYTES, ACCESS_ALL);

	unsigned port = serve_on(":0");
	assert_gets(SECOND, port);
	assert_gets(FIRST, port);
	assert_gets(SECOND, port);
	/* The test's own keys, and those of serve on each device. */
	assert_int_equal(json_count(tool_json("regions"), "regions"), 3);
	assert_gets("127.0.0.1", serve_on("127.0.0.1:0"), "--device", "second");
}

TEST(a_window_is_as_narrow_and_short_on_every_device, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	use_both_devices();
	make_data(2 * DATA_BYTES, ACCESS_ALL);

	unsigned port = serve_on(":0", "--length", "4K", "--access", "remote-read", "--ttl", "600");
	assert_gets(SECOND, port);
	assert_complaint(tool("put", format(SECOND ":%u", port), pattern_file(8, 2)), 1,
			 "remote-write");

	json_object *windows = tool_json("windows");
	assert_int_equal(json_count(windows, "windows"), 2);
	/* The second was made a whole transfer later, and would otherwise last that much longer. */
	assert_in_range(json_number(json_item(windows, "windows", 1), "expires_in_ms"), 1,
			json_number(json_item(windows, "windows", 0), "expires_in_ms") + 100);
}

TEST(an_address_chooses_its_device, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	use_both_devices();
	make_data(DATA_BYTES, ACCESS_ALL);
	assert_gets(SECOND, serve_on((SECOND ":0")));

	/* A program that listens before it makes anything need not know of devices. */
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = listen_on(session, SECOND ":0", NULL);
	struct pair pair = { start_from_second(listener), make_end(session, NULL) };
	assert_ok(rbk_accept(next_request(listener), pair.b.qp, NULL));
	expect_event(pair.a.session, RBK_EVENT_CONNECTED);
	assert_data_moves(&pair);
}

TEST(a_device_that_comes_later_is_served, NEEDS_NETWORK)
{
	use_software_devices();

	struct daemon *daemon = use_own_daemon(.device = "");
	make_data(DATA_BYTES, ACCESS_ALL);

	unsigned port = serve_on(":0");
	add_second();
	wait_until(shows_device(daemon, "second", "active") && has_gid("second", SECOND));
	assert_gets(SECOND, port);
}

TEST(a_request_names_its_device_and_a_qp_on_another_is_refused, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	use_both_devices();

	struct rbk_session *session = open_session();
	struct rbk_listener *listener = listen_on(session, ":0", NULL);
	struct end peer = start_from_second(listener);
	struct rbk_request *request = next_request(listener);

	assert_string_equal(rbk_request_device(request), "second");
	assert_refused(rbk_accept(request, make_qp(session), NULL), EINVAL, RBK_E_INVALID_ARGUMENT,
		       "came in on second", "rbk_request_device()");
	expect_event(peer.session, RBK_EVENT_CONNECT_FAILED);
}

TEST(a_named_device_keeps_a_wildcard_to_itself, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();

	struct daemon *daemon = use_both_devices();
	struct rbk_listener *listener;

	assert_second_is_rejected(listen_on(open_session(), ":0", test_device()));
	assert_second_is_rejected(listen_on(open_session(.device = test_device()), ":0", NULL));
	assert_contains(daemon_log(daemon), "turned " SECOND, "came in on second");
	assert_refused(
		rbk_listen(open_session(.device = test_device()), SECOND ":0", NULL, &listener),
		EINVAL, RBK_E_BAD_ADDRESS, test_device());
}

TEST(peers_on_a_device_that_the_domain_may_not_use_are_logged_within_a_limit, NEEDS_NETWORK)
{
	const size_t peers = 25;

	use_software_devices();
	add_second();

	struct daemon *own = start_daemon(.device = "second");
	struct daemon *daemon =
		use_both_devices(.config = format("[default]\ndevices = %s\n", test_device()));
	struct rbk_listener *listener = listen_on(open_session(), ":0", NULL), *refused;
	struct rbk_session *client = open_session(.dir = own->dir);

	for (size_t i = 0; i < peers; i++) {
		struct ibv_qp *qp = make_qp(client);

		assert_refused(rbk_connect(qp, address_at(listener, SECOND), NULL, NULL),
			       ECONNABORTED, RBK_E_REJECTED);
		assert_ok(rbk_qp_destroy(qp));
	}
	assert_contains(daemon_log(daemon), "turned " SECOND, "devices for domain", "second");
	assert_in_range(count_of(daemon_log(daemon), "turned "), 1, peers - 1);
	assert_refused(rbk_listen(open_session(), SECOND ":0", NULL, &refused), EACCES,
		       RBK_E_POLICY, "second");
}

TEST(a_peer_on_a_device_that_is_not_served_is_logged, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();

	struct daemon *daemon = use_own_daemon();
	struct rbk_listener *listener = listen_on(open_session(), ":0", NULL);

	use_own_daemon(.device = "second");
	assert_second_is_rejected(listener);
	assert_contains(daemon_log(daemon), "second, which the daemon does not serve");
}

TEST(an_unanswered_request_does_not_hold_its_device, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	use_both_devices();

	struct rbk_session *session = open_session();
	struct rbk_listener *listener = listen_on(session, ":0", NULL);
	struct end peer = start_from_second(listener);
	struct rbk_request *request = next_request(listener);

	close_session(peer.session);
	shell("rdma link delete second");
	assert_true(rbk_accept(request, make_qp(session), NULL) < 0);
	assert_ok(rbk_ping(session));
}

TEST(one_on_an_address_follows_it_to_a_new_interface, NEEDS_NETWORK)
{
	const char *add_vlan = "ip link add second9 link second0 up type vlan id 9\n"
			       "ip address add 203.0.113.1/24 dev second9";

	use_software_devices();
	add_second();
	shell("%s", add_vlan);
	wait_until(has_gid("second", "203.0.113.1"));
	use_both_devices();
	make_data(DATA_BYTES, ACCESS_ALL);

	const char *address = format("203.0.113.1:%u", serve_on("203.0.113.1:0"));
	shell("ip link delete second9; %s", add_vlan);
	wait_until(tool("get", address, "-")->status == 0);
}

TEST(one_on_a_bonds_address_follows_a_failover, NEEDS_NETWORK)
{
	require_ib_transport("GIDs for the interfaces above a port");
	use_software_devices();
	shell("ip link add both0 " TEST_GROUP " up type bond mode active-backup\n"
	      "for port in left right; do ip link add ${port}0 " TEST_GROUP " type dummy\n"
	      "ip link set ${port}0 master both0; done; ip address add " SECOND "/24 dev both0");
	add_device_on("left", "left0");
	add_device_on("right", "right0");
	wait_until(has_gid("left", SECOND));

	struct broker *broker = start_broker(.device = "");
	struct rbk_session *idle = open_session();
	struct rbk_listener *listener = listen_on(idle, SECOND ":0", NULL);
	struct rbk_request *request;

	tool_ok("create", "data", "--size", "4K", "--access", "local-write,remote-read");
	tool_ok("load", "data", pattern_file(DATA_BYTES, 1));

	struct server server =
		await_server(start(TOOL, "serve", "data", "--listen", (SECOND ":0")));
	shell("ip link set both0 type bond active_slave right0");
	wait_until(!has_gid("left", SECOND) && tool("get", server.address, "-")->status == 0);
	broker_restart(broker, SIGKILL);
	assert_gets(SECOND, port_of(server.address));

	/* Its session has nothing else on that device, and goes on. */
	process_stop(server.process, SIGTERM);
	shell("rdma link delete right");
	assert_refused(rbk_listener_next(listener, WAIT_LIMIT_MS, &request), ENODEV,
		       RBK_E_DEVICE_REMOVED, "right");
	assert_ok(rbk_ping(idle));
}

TEST(each_keeps_its_devices_through_a_restart, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();

	struct broker *broker =
		start_broker(.device = "", .config = format("[broker]\ndevices = %s, second\n"
							    "[default]\ndatapath = %s\n",
							    test_device(), test_datapath_option()));
	struct rbk_session *session = open_session();
	struct rbk_listener *narrow = listen_on(session, ":0", test_device());

	device_info(session);
	make_data(DATA_BYTES, ACCESS_ALL);

	unsigned port = serve_on(":0");
	assert_gets(SECOND, port);
	broker_restart(broker, SIGKILL);
	assert_gets(SECOND, port);
	assert_gets("[2001:db8::1]", port);
	assert_second_is_rejected(narrow);

	/* The session's default was not its own choice, and still does not narrow a listener. */
	struct rbk_listener *wide = listen_on(session, ":0", NULL);
	start_from_second(wide);
	assert_ok(rbk_reject(next_request(wide), NULL, 0));
}
