/* rdma_cm ids apart from QPs: rbk_cm_create() and the calls on what it gives. */
#include <netdb.h>
#include <signal.h>

#include "tests/integration/config/policy-helpers.h"
#include "tests/support/broker.h"

#define ELSEWHERE "198.51.100.0/24"
#define make_id(session, ...) make_id_with(session, RBK_OPTS(rbk_cm_opts, __VA_ARGS__))
#define PARAM(...) (&(struct rbk_cm_param){ __VA_ARGS__ })

/* An end that is connected through an id. */
struct side {
	struct end end;
	struct rbk_cm_id *id;
};

static const struct sockaddr *at(const char *host, unsigned port)
{
	static struct sockaddr_storage addresses[4];
	static unsigned next;
	struct sockaddr_storage *address = &addresses[next++ % ARRAY_SIZE(addresses)];
	struct addrinfo *found;

	assert_int_equal(getaddrinfo(host, format("%u", port),
				     &(struct addrinfo){ .ai_flags = AI_NUMERICHOST }, &found),
			 0);
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return (struct sockaddr *)address;
}

static struct rbk_cm_id *make_id_with(struct rbk_session *session, const struct rbk_cm_opts *opts)
{
	struct rbk_cm_id *id;

	assert_ok(rbk_cm_create(session, opts, &id));
	return id;
}

static struct rbk_cm_info info_of(struct rbk_cm_id *id)
{
	struct rbk_cm_info info = RBK_INIT(rbk_cm_info);

	assert_ok(rbk_cm_query(id, &info));
	return info;
}

static unsigned local_port(struct rbk_cm_id *id)
{
	struct sockaddr_storage local = info_of(id).local;

	return ntohs(((struct sockaddr_in *)&local)->sin_port);
}

static struct rbk_event *expect_state(struct rbk_session *session, enum rbk_cm_state state)
{
	struct rbk_event *event = expect_event(session, RBK_EVENT_CM);

	if (event->cm_info->state != state)
		fail_test("the id entered state %d, not %d: %s", event->cm_info->state, state,
			  event->error ? event->error->message : "");
	return event;
}

static void expect_failure(struct rbk_session *session, enum rbk_code code)
{
	struct rbk_event *event = expect_state(session, RBK_CM_ENDED);

	assert_non_null(event->error);
	assert_int_equal(event->error->code, code);
}

static struct rbk_cm_id *route_to(struct rbk_session *session, unsigned port, uint32_t flags)
{
	struct rbk_cm_id *id = make_id(session, .flags = flags);

	assert_ok(rbk_cm_resolve(id, NULL, at("127.0.0.1", port), WAIT_LIMIT_MS));
	assert_string_equal(expect_state(session, RBK_CM_RESOLVED)->cm_info->device, test_device());
	assert_ok(
		rbk_cm_resolve_route(id, RBK_OPTS(rbk_connect_opts, .timeout_ms = WAIT_LIMIT_MS)));
	expect_state(session, RBK_CM_ROUTED);
	return id;
}

static void ready_qp(const struct side *side)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr;
		int mask;

		assert_ok(rbk_cm_qp_attr(side->id, state, &attr, &mask));
		if (mask)
			assert_ok(rbk_qp_modify(side->end.qp, &attr, mask, NULL));
	}
}

static struct side start_side(struct rbk_session *session, const struct rbk_listener *listener)
{
	struct side side = { make_end(session, NULL),
			     route_to(session, port_of(rbk_listener_address(listener)), 0) };

	assert_ok(rbk_cm_connect(side.id,
				 PARAM(.qpn = side.end.qp->qp_num, .initiator_depth = 2,
				       .responder_depth = 3, .retry_count = 6),
				 "hello", 6));
	return side;
}

/* Gives the event that has the peer's answer. */
static struct rbk_event *finish_side(const struct side *side)
{
	if (device_is_iwarp())
		return expect_state(side->end.session, RBK_CM_ESTABLISHED);

	struct rbk_event *event = expect_state(side->end.session, RBK_CM_RESPONDED);
	ready_qp(side);
	assert_ok(rbk_cm_establish(side->id));
	return event;
}

static struct side accept_side(struct rbk_session *session, struct rbk_listener *listener)
{
	struct side side = { make_end(session, NULL),
			     make_id(session, .request = next_request(listener)) };

	ready_qp(&side);
	assert_ok(rbk_cm_accept(
		side.id,
		PARAM(.qpn = side.end.qp->qp_num, .initiator_depth = 1, .responder_depth = 1),
		"welcome", 8));
	return side;
}

/* In two sessions of these domains. The first connects. */
static void connect_sides(struct side sides[2], const char *client_domain,
			  const char *server_domain)
{
	struct rbk_session *server = open_session(.domain = server_domain);
	struct rbk_listener *listener = make_listener(server);

	sides[0] = start_side(open_session(.domain = client_domain), listener);
	sides[1] = accept_side(server, listener);
	assert_string_equal((const char *)finish_side(&sides[0])->private_data->bytes, "welcome");
	expect_state(server, RBK_CM_ESTABLISHED);
	assert_data_moves(&(struct pair){ sides[0].end, sides[1].end });
}

TEST(two_connect_with_only_the_numbers_of_their_qps)
{
	struct side sides[2];

	connect_sides(sides, NULL, NULL);

	struct rbk_cm_param remote = info_of(sides[1].id).remote;
	assert_int_equal(remote.qpn, known_qpn(sides[0].end.qp));
	assert_int_equal(remote.initiator_depth, 3);
	assert_int_equal(remote.responder_depth, 2);
	assert_contains(run_ok("rdmabrokerctl", "cm-ids")->out, "established",
			format(":%u", local_port(sides[0].id)));

	assert_ok(rbk_cm_disconnect(sides[0].id));
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		assert_null(expect_state(sides[i].end.session, RBK_CM_ENDED)->error);
		assert_ok(rbk_cm_disconnect(sides[i].id));
		assert_ok(rbk_cm_destroy(sides[i].id));
	}
}

TEST(one_connects_with_rbk_accept_and_with_rbk_connect)
{
	struct end server = make_end(open_session(), NULL);
	struct rbk_listener *listener = make_listener(server.session);
	struct side side = start_side(open_session(), listener);
	struct rbk_request *request = next_request(listener);

	assert_string_equal((const char *)rbk_request_data(request)->bytes, "hello");
	assert_string_equal(rbk_request_domain(request), domain_of(NULL, NULL));
	assert_ok(rbk_accept_async(request, server.qp, NULL, NULL));
	finish_side(&side);
	expect_event(server.session, RBK_EVENT_CONNECTED);
	assert_data_moves(&(struct pair){ side.end, server });

	struct end client = make_end(side.end.session, NULL);
	assert_ok(rbk_connect_async(client.qp, rbk_listener_address(listener), NULL, NULL));
	side = accept_side(server.session, listener);
	expect_event(client.session, RBK_EVENT_CONNECTED);
	expect_state(server.session, RBK_CM_ESTABLISHED);
	assert_data_moves(&(struct pair){ client, side.end });
}

TEST(a_bound_one_holds_its_port_until_it_listens_there_and_rejects)
{
	struct rbk_session *server = open_session(), *client = open_session();
	struct rbk_cm_id *id = make_id(server);
	struct rbk_listener *listener;

	assert_ok(rbk_cm_bind(id, at("127.0.0.1", 0)));
	assert_string_equal(info_of(id).device, driver_is("local") ? "local" : "");

	unsigned port = local_port(id);
	assert_refused(rbk_listen(client, format("127.0.0.1:%u", port), NULL, &listener),
		       EADDRINUSE, RBK_E_PORT_IN_USE);
	assert_ok(rbk_cm_connect(route_to(client, port, 0), PARAM(.qpn = make_qp(client)->qp_num),
				 NULL, 0));
	expect_failure(client, RBK_E_NO_LISTENER);

	assert_ok(rbk_cm_listen(id, NULL, &listener));
	assert_int_equal(port_of(rbk_listener_address(listener)), port);
	assert_contains(run_ok("rdmabrokerctl", "listeners")->out, format("127.0.0.1:%u", port));
	start_side(client, listener);
	assert_ok(rbk_cm_reject(make_id(server, .request = next_request(listener)), "no", 3));

	struct rbk_event *event = expect_state(client, RBK_CM_ENDED);
	assert_int_equal(event->error->code, RBK_E_REJECTED);
	assert_string_equal((const char *)event->private_data->bytes, "no");
}

TEST(options_let_two_share_a_port)
{
	struct rbk_session *session = open_session();
	struct rbk_cm_id *first = make_id(session, .flags = RBK_CM_REUSE_ADDRESS);
	struct rbk_listener *listener;

	assert_ok(rbk_cm_bind(first, at("0.0.0.0", 0)));

	unsigned port = local_port(first);
	assert_refused(rbk_cm_bind(make_id(session), at("::", port)), EADDRINUSE,
		       RBK_E_PORT_IN_USE);
	assert_ok(rbk_cm_bind(make_id(session, .flags = RBK_CM_IPV6_ONLY), at("::", port)));
	assert_ok(rbk_cm_bind(make_id(session, .flags = RBK_CM_DATAGRAM), at("0.0.0.0", port)));
	assert_ok(
		rbk_cm_bind(make_id(session, .flags = RBK_CM_REUSE_ADDRESS), at("0.0.0.0", port)));
	assert_refused(rbk_cm_listen(first, NULL, &listener), EADDRINUSE, RBK_E_PORT_IN_USE);
}

TEST(bad_input_is_refused_and_leaves_the_id_usable)
{
	use_policy(
		format("[domain a]\nusers = %u\n[domain b]\nusers = %u\n", geteuid(), geteuid()));

	struct rbk_session *session = open_session(.domain = "a");
	uint32_t foreign = make_qp(open_session(.domain = "b"))->qp_num;
	uint32_t own = make_qp(session)->qp_num;
	struct rbk_listener *listener = make_listener(open_session());
	struct rbk_cm_id *id = make_id(session);
	struct ibv_qp_attr attr;
	char data[RBK_CONNECT_DATA_MAX + 1] = "";
	int mask;

	assert_refused(rbk_cm_create(session, RBK_OPTS(rbk_cm_opts, .flags = 64), &id), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "0x40");
	assert_refused(rbk_cm_establish(id), EINVAL, RBK_E_INVALID_ARGUMENT, "\"new\"");
	assert_refused(rbk_cm_bind(id, &(struct sockaddr){ .sa_family = AF_UNIX }), EINVAL,
		       RBK_E_BAD_ADDRESS, "AF_INET");
	assert_refused(rbk_cm_bind(id, at("203.0.113.1", 0)), EINVAL, RBK_E_BAD_ADDRESS,
		       "203.0.113.1");
	assert_refused(rbk_cm_resolve(id, at("127.0.0.1", 22), at("127.0.0.1", 1), 0), EINVAL,
		       RBK_E_BAD_ADDRESS, "bind");

	id = route_to(session, port_of(rbk_listener_address(listener)), 0);
	assert_refused(rbk_cm_qp_attr(id, IBV_QPS_RTR, &attr, &mask), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "\"routed\"");
	assert_refused(rbk_cm_connect(id, PARAM(.qpn = foreign), NULL, 0), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "has no QP");
	assert_refused(rbk_cm_connect(id, PARAM(.qpn = own), data, sizeof(data)), EMSGSIZE,
		       RBK_E_PRIVATE_DATA, "56");
	assert_ok(rbk_cm_connect(id, PARAM(.qpn = own), NULL, 0));
	assert_ok(rbk_reject(next_request(listener), NULL, 0));
}

TEST(the_policy_binds_each_direction_by_its_own_key)
{
	struct daemon *daemon = use_policy(
		format("[domain client]\nusers = %u\naccept-from = " ELSEWHERE
		       "\nlisten-ports = 47000-47999\n"
		       "[domain server]\nusers = %u\nconnect-to = " ELSEWHERE "\nmax-cm-ids = 2\n",
		       geteuid(), geteuid()));
	struct side sides[2];

	connect_sides(sides, "client", "server");

	struct rbk_session *client = sides[0].end.session, *server = sides[1].end.session;
	struct rbk_cm_id *id = make_id(server);
	assert_refused(rbk_cm_resolve(id, NULL, at("127.0.0.1", 1), 0), EACCES, RBK_E_POLICY,
		       "connect-to");
	assert_refused(rbk_cm_create(server, NULL, &id), EDQUOT, RBK_E_QUOTA, "max-cm-ids");

	id = make_id(client);
	assert_refused(rbk_cm_bind(id, at("127.0.0.1", 7471)), EACCES, RBK_E_POLICY,
		       "listen-ports");
	assert_ok(rbk_cm_bind(id, at("0.0.0.0", 0)));
	assert_in_range(local_port(id), 47000, 47999);

	struct rbk_listener *listener;
	assert_ok(rbk_cm_listen(id, NULL, &listener));
	start_side(client, listener);
	expect_failure(client, RBK_E_REJECTED);
	assert_contains(daemon_log(daemon), "accept-from for domain client");
	if (device_is_iwarp())
		return;

	/* The id vouches for its own peer, and for no other QP of that host. */
	struct ibv_qp_attr attr;
	int mask;
	assert_ok(rbk_cm_qp_attr(sides[1].id, IBV_QPS_RTR, &attr, &mask));
	attr.dest_qp_num++;
	assert_refused(rbk_qp_modify(make_qp(server), &attr, mask, NULL), EACCES, RBK_E_POLICY,
		       "connect-to");
}

TEST(datagram_ids_exchange_a_qp_number_and_join_groups)
{
	require_ib_transport("datagrams");

	struct rbk_session *server = open_session(), *client = open_session();
	struct rbk_cm_id *id = make_id(server, .flags = RBK_CM_DATAGRAM);
	struct rbk_listener *listener;

	assert_ok(rbk_cm_bind(id, at("127.0.0.1", 0)));
	assert_ok(rbk_cm_listen(id, NULL, &listener));
	for (int i = 0; i < 2; i++)
		assert_ok(rbk_cm_connect(route_to(client, local_port(id), RBK_CM_DATAGRAM),
					 PARAM(0), NULL, 0));
	assert_ok(rbk_cm_accept(make_id(server, .request = next_request(listener)),
				PARAM(.qpn = 77), NULL, 0));

	const struct rbk_cm_info *peer = expect_state(client, RBK_CM_ESTABLISHED)->cm_info;
	assert_int_equal(peer->remote.qpn, 77);
	assert_int_equal(peer->remote.qkey, 0x01234567);
	assert_int_equal(peer->ah_attr.port_num, 1);
	assert_refused(rbk_accept(next_request(listener), make_qp(server), NULL), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "datagram");
	expect_failure(client, RBK_E_REJECTED);

	const struct sockaddr *group = at("239.255.0.1", 0);
	id = make_id(client, .flags = RBK_CM_DATAGRAM);
	assert_ok(rbk_cm_resolve(id, NULL, group, WAIT_LIMIT_MS));
	expect_state(client, RBK_CM_RESOLVED);
	assert_refused(rbk_cm_resolve_route(id, NULL), EINVAL, RBK_E_INVALID_ARGUMENT, "multicast");
	assert_ok(rbk_cm_join(id, group, true));

	struct rbk_event *joined = expect_event(client, RBK_EVENT_CM_JOINED);
	assert_null(joined->error);
	assert_int_equal(joined->cm_info->remote.qpn, 0xffffff);
	assert_memory_equal(joined->cm_info->ah_attr.grh.dgid.raw + 12, "\xef\xff\0\1", 4);
	assert_refused(rbk_cm_join(id, group, true), EADDRINUSE, RBK_E_PORT_IN_USE, "already");
	assert_ok(rbk_cm_leave(id, group));
	assert_refused(rbk_cm_leave(id, group), EINVAL, RBK_E_BAD_ADDRESS, "has not joined");
}

TEST(a_group_is_no_way_to_a_listener, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	unsigned port = port_of(rbk_listener_address(make_listener(session)));

	assert_refused(rbk_connect(make_qp(session), format("239.255.0.1:%u", port), NULL, NULL),
		       EHOSTUNREACH, RBK_E_NO_ROUTE);
	assert_refused(rbk_cm_resolve(make_id(session), NULL, at("239.255.0.1", port), 0),
		       EHOSTUNREACH, RBK_E_NO_ROUTE);
}

TEST(a_restart_keeps_ports_and_direct_connections_and_ends_the_rest)
{
	struct broker *broker = start_broker();
	struct rbk_session *session = open_session();
	struct rbk_cm_id *bound = make_id(session);
	struct rbk_cm_id *routed = route_to(session, 1, 0);
	struct rbk_listener *listener;
	struct side sides[2];

	assert_ok(rbk_cm_bind(bound, at("127.0.0.1", 0)));
	connect_sides(sides, NULL, NULL);
	broker_restart(broker, SIGKILL);

	expect_event(session, RBK_EVENT_RESTARTED);
	expect_failure(session, RBK_E_RESTARTED);
	assert_ok(rbk_cm_destroy(routed));
	assert_refused(
		rbk_listen(session, format("127.0.0.1:%u", local_port(bound)), NULL, &listener),
		EADDRINUSE, RBK_E_PORT_IN_USE);
	assert_ok(rbk_cm_listen(bound, NULL, &listener));

	if (device_info(session).datapath != RBK_DATAPATH_DIRECT) {
		wait_until(rbk_ping(sides[1].end.session) == 0 &&
			   info_of(sides[1].id).state == RBK_CM_ENDED);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
		expect_event(sides[i].end.session, RBK_EVENT_RESTARTED);
	assert_data_moves(&(struct pair){ sides[0].end, sides[1].end });
	assert_ok(rbk_cm_disconnect(sides[0].id));
	assert_null(expect_state(sides[1].end.session, RBK_CM_ENDED)->error);
}
