/* A host with several addresses: each is tried in turn. */
#include "tests/integration/device/network-helpers.h"

#define NO_ROUTE "203.0.113.1"
#define WITHOUT_RDMA "198.51.100.1"
#define SILENT "192.0.2.77"
#define FIRST_IPV6 "2001:db8::1"

static void add_interface_without_rdma(void)
{
	use_network();
	shell("ip link add plain0 " TEST_GROUP " up type dummy\n"
	      "ip address add " WITHOUT_RDMA "/24 dev plain0");
}

TEST(serve_and_get_pass_over_addresses_without_rdma, NEEDS_NETWORK)
{
	add_interface_without_rdma();
	name_peer(WITHOUT_RDMA " " NO_ROUTE " " FIRST);
	make_data(DATA_BYTES, ACCESS_ALL);

	struct server server = await_server(start(TOOL, "serve", "data", "--listen", "peer:0"));
	assert_contains(server.address, FIRST ":");
	assert_gets("peer", port_of(server.address));
}

static void assert_connects_by_name(const char *listening, int timeout_ms, const char *reached)
{
	struct pair pair = { make_end(open_session(), NULL), make_end(open_session(), NULL) };
	struct rbk_listener *listener;

	assert_ok(rbk_listen(pair.b.session, listening, NULL, &listener));
	assert_ok(rbk_connect_async(pair.a.qp,
				    format("peer:%u", port_of(rbk_listener_address(listener))),
				    TUNING(.timeout_ms = timeout_ms), NULL));
	assert_ok(rbk_accept(next_request(listener), pair.b.qp, NULL));
	expect_event(pair.a.session, RBK_EVENT_CONNECTED);
	assert_contains(qp_info(pair.a.qp).peer, reached);
	assert_data_moves(&pair);
}

TEST(a_peer_that_listens_on_either_family_alone_is_reached, NEEDS_NETWORK)
{
	use_network();
	name_peer(FIRST_IPV6 " " FIRST);
	assert_connects_by_name("[" FIRST_IPV6 "]:0", 0, FIRST_IPV6);
	assert_connects_by_name(FIRST ":0", 0, FIRST);
}

/* The resolver sorts the addresses of one family, so the silent one is of the other. */
TEST(a_silent_address_leaves_time_for_the_next, NEEDS_NETWORK)
{
	use_network();
	name_peer(SILENT " " FIRST_IPV6);
	assert_connects_by_name(":0", 6000, FIRST_IPV6);
}

TEST(the_error_is_that_of_the_address_that_came_nearest, NEEDS_NETWORK)
{
	struct rbk_listener *listener;

	add_interface_without_rdma();
	name_peer(WITHOUT_RDMA " " FIRST " 2001:db8:7::1");
	assert_refused(rbk_connect(make_qp(open_session()), "peer:7471", NULL, NULL), ECONNREFUSED,
		       RBK_E_NO_LISTENER, FIRST);
	name_peer(SILENT " 192.0.2.78");
	assert_refused(
		rbk_connect(make_qp(open_session()), "peer:7471", TUNING(.timeout_ms = 400), NULL),
		ETIMEDOUT, RBK_E_NO_ANSWER, "400 ms");
	name_peer(WITHOUT_RDMA " " NO_ROUTE);
	assert_refused(rbk_listen(open_session(), "peer:0", NULL, &listener), EINVAL,
		       RBK_E_BAD_ADDRESS);
}

TEST(a_rejection_with_data_and_a_port_in_use_are_final, NEEDS_NETWORK)
{
	use_network();
	name_peer(FIRST " " FIRST_IPV6);

	struct rbk_session *session = open_session();
	struct rbk_listener *ipv4, *ipv6, *again;
	assert_ok(rbk_listen(session, "peer:0", NULL, &ipv4));

	unsigned port = port_of(rbk_listener_address(ipv4));
	assert_refused(rbk_listen(session, format("peer:%u", port), NULL, &again), EADDRINUSE,
		       RBK_E_PORT_IN_USE);
	assert_ok(rbk_listen(session, format("[" FIRST_IPV6 "]:%u", port), NULL, &ipv6));
	assert_ok(rbk_connect_async(make_qp(session), format("peer:%u", port), NULL, NULL));
	assert_ok(rbk_reject(next_request(ipv4), "no", 2));
	assert_int_equal(expect_event(session, RBK_EVENT_CONNECT_FAILED)->error->code,
			 RBK_E_REJECTED);
}

TEST(on_siw_a_bare_rejection_fails_the_qp_and_is_final, NEEDS_NETWORK)
{
	require_driver("siw");
	use_network();
	name_peer(FIRST " " FIRST_IPV6);

	struct rbk_session *session = open_session();
	struct ibv_qp *qp = make_qp(open_session());
	struct rbk_listener *listener;
	struct rbk_request *second;

	assert_ok(rbk_listen(session, ":0", NULL, &listener));
	assert_ok(rbk_connect_async(qp, format("peer:%u", port_of(rbk_listener_address(listener))),
				    NULL, NULL));
	assert_ok(rbk_reject(next_request(listener), NULL, 0));
	wait_until(qp_info(qp).state == IBV_QPS_ERR);
	assert_int_equal(rbk_listener_next(listener, 0, &second), -EAGAIN);
}

/* Each of these waits in a worker on siw, which must not outlast the QP. */
TEST(connects_to_silent_peers_hold_up_nothing, NEEDS_NETWORK)
{
	struct rbk_session *session = open_session();
	struct ibv_qp *qps[12];

	for (size_t i = 0; i < ARRAY_SIZE(qps); i++) {
		qps[i] = make_qp(session);
		assert_ok(
			rbk_connect_async(qps[i], SILENT ":7471", TUNING(.timeout_ms = -1), NULL));
	}
	make_region(session, MIB, 0);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		assert_ok(rbk_qp_destroy(qps[ARRAY_SIZE(qps) - 1 - i]));

	struct pair pair = connect_pair(NULL);
	assert_data_moves(&pair);
}

TEST(too_many_addresses_are_refused, NEEDS_ONCE)
{
	struct raw *raw = raw_open(shared_daemon()->dir, WIRE_BROKER_SOCKET);
	Rbk__Address *loopback =
		MESSAGE(Address, address, .ip = { 4, (uint8_t[]){ 127, 0, 0, 1 } });
	Rbk__Address *more[WIRE_ADDRESSES_MAX];
	Rbk__FindRoute *find =
		MESSAGE(FindRoute, find_route, .address = loopback,
			.n_more_addresses = ARRAY_SIZE(more), .more_addresses = more);

	for (size_t i = 0; i < ARRAY_SIZE(more); i++)
		more[i] = loopback;
	assert_int_equal(assert_reply(raw_call(raw, REQUEST(FIND_ROUTE, find_route, find)), ERROR)
				 ->error->code,
			 RBK_E_BAD_ADDRESS);
	find->n_more_addresses--;
	assert_reply(raw_call(raw, REQUEST(FIND_ROUTE, find_route, find)), ROUTE);
}
