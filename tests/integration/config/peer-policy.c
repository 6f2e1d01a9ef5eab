/* accept-from and connect-to, and what a listener learns of a client of the same daemon. */
#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/cm/peer-helpers.h"
#include "tests/integration/config/policy-helpers.h"
#include "tests/integration/queue/qp-helpers.h"

#define ELSEWHERE "198.51.100.0/24, 2001:db8:ffff::/48"
#define assert_forbidden(call, ...) assert_refused(call, EACCES, RBK_E_POLICY, __VA_ARGS__)

/* The caller is in the domain "free", which it lands in, and in "bound", which has these lines. */
static struct daemon *use_bound_domain(const char *lines)
{
	return use_policy(format("[domain free]\nusers = %u\n[domain bound]\nusers = %u\n%s",
				 geteuid(), geteuid(), lines));
}

static struct end end_in(const char *domain)
{
	return make_end(open_session(.domain = domain), NULL);
}

static struct rbk_listener *listen_on(struct rbk_session *session, const char *address)
{
	struct rbk_listener *listener;

	assert_ok(rbk_listen(session, address, NULL, &listener));
	return listener;
}

static const char *own_address_of(struct rbk_session *session, const struct rbk_listener *listener)
{
	return device_address(session, port_of(rbk_listener_address(listener)));
}

TEST(each_key_binds_its_own_direction)
{
	struct daemon *daemon = use_bound_domain(format(
		"accept-from = " ELSEWHERE "\n[domain mute]\nusers = %u\nconnect-to = " ELSEWHERE,
		geteuid()));
	struct rbk_session *deaf = open_session(.domain = "bound");
	struct end mute = end_in("mute");
	struct rbk_listener *listener = listen_on(deaf, ":0");
	const char *address = own_address_of(deaf, listener);
	struct rbk_request *request;

	assert_refused(rbk_connect(make_qp(open_session()), address, NULL, NULL), ECONNABORTED,
		       RBK_E_REJECTED);
	assert_contains(daemon_log(daemon), "turned", "accept-from for domain bound");
	assert_int_equal(rbk_listener_next(listener, 0, &request), -EAGAIN);

	assert_forbidden(rbk_connect(mute.qp, address, NULL, NULL), "connect-to for domain mute",
			 "198.51.100.0/24,2001:db8:ffff::/48", device_info(deaf).address);
	assert_forbidden(rbk_route(mute.session, address, NULL), "connect-to");
	for (const char *const *host = LIST("127.0.0.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0");
	     *host; host++)
		assert_forbidden(
			rbk_connect(mute.qp, format("%s:%u", *host, port_of(address)), NULL, NULL),
			"connect-to");

	struct pair pair = { make_end(deaf, NULL), mute };
	connect_ends(&pair.a, &pair.b);
	assert_data_moves(&pair);
}

TEST(a_listed_network_is_admitted_both_ways)
{
	const char *own = device_info(open_session()).address;

	use_bound_domain(format("accept-from = " ELSEWHERE ", %s/24\nconnect-to = %s", own, own));

	struct pair pair = { end_in("bound"), end_in("bound") };
	struct rbk_listener *listener = listen_on(pair.b.session, ":0");
	assert_ok(
		rbk_connect_async(pair.a.qp, own_address_of(pair.b.session, listener), NULL, NULL));
	assert_ok(rbk_accept(next_request(listener), pair.b.qp, NULL));
	expect_event(pair.a.session, RBK_EVENT_CONNECTED);
	assert_data_moves(&pair);
	if (!device_is_iwarp())
		join_by_hand(&(struct pair){ end_in("bound"), end_in("bound") }, NULL, NULL);
}

TEST(a_loopback_network_admits_only_loopback_connections, NEEDS_VERBS)
{
	use_bound_domain("accept-from = 127.0.0.0/8\nconnect-to = 127.0.0.0/8");

	struct pair pair = { end_in("bound"), end_in("bound") };
	const char *address = own_address_of(pair.b.session, listen_on(pair.b.session, ":0"));
	assert_forbidden(rbk_connect(pair.a.qp, address, NULL, NULL), "connect-to");
	assert_refused(rbk_connect(make_qp(open_session()), address, NULL, NULL), ECONNABORTED,
		       RBK_E_REJECTED);
	connect_ends(&pair.a, &pair.b);
}

static void assert_closed_by_hand(const char *domain, const char *key)
{
	struct rbk_session *session = open_session(.domain = domain);
	struct ibv_qp *qp = make_qp(session);
	struct ibv_qp *peer = make_qp(open_session());
	struct rbk_endpoint endpoint = endpoint_of(peer, NULL);
	struct ibv_qp_attr attr = attributes_towards(session, peer);
	struct rbk_qp_faults faults = RBK_INIT(rbk_qp_faults);

	assert_forbidden(rbk_qp_connect(qp, &endpoint), key);
	attr.qp_state = IBV_QPS_RTR;
	assert_forbidden(rbk_qp_modify(qp, &attr, TO_RTR, &faults), key);
	assert_int_equal(faults.invalid, IBV_QP_AV);
	assert_int_equal(qp_info(qp).state, IBV_QPS_INIT);
}

TEST(a_connection_by_hand_needs_both_keys)
{
	require_ib_transport("connections by hand");
	use_bound_domain(format("accept-from = " ELSEWHERE "\n[domain mute]\nusers = %u\n"
				"connect-to = " ELSEWHERE,
				geteuid()));
	assert_closed_by_hand("bound", "accept-from");
	assert_closed_by_hand("mute", "connect-to");
}

TEST(on_local_a_listed_gid_does_not_stand_in_for_this_host, NEEDS_LOCAL)
{
	use_policy("[default]\nconnect-to = " ELSEWHERE);

	struct pair pair = unconnected_pair();
	struct rbk_endpoint endpoint = endpoint_of(pair.b.qp, NULL);
	memcpy(endpoint.gid.raw + 12, (uint8_t[]){ 198, 51, 100, 1 }, 4);
	assert_forbidden(rbk_qp_connect(pair.a.qp, &endpoint), "connect-to");
}

TEST(a_domain_that_may_have_no_peers_can_pair_its_qps)
{
	use_policy("[default]\naccept-from = none\nconnect-to = none");

	struct pair pair = make_pair(NULL);
	assert_data_moves(&pair);
	assert_forbidden(rbk_connect(make_qp(pair.a.session),
				     rbk_listener_address(make_listener(pair.a.session)), NULL,
				     NULL),
			 "connect-to", "is none");
}

TEST(the_listing_of_domains_shows_both_keys, NEEDS_ONCE)
{
	use_bound_domain("accept-from = " ELSEWHERE);

	json_object *bound = json_find(tool_json("domains"), "domains", "name", "bound");
	assert_string_equal(json_text(bound, "accept_from"), "198.51.100.0/24,2001:db8:ffff::/48");
	assert_string_equal(json_text(bound, "connect_to"), "any");
}

/* Each sends the other's name, which must change nothing. */
TEST(each_request_carries_the_domain_of_its_client)
{
	static const char *const names[] = { "free", "bound" };
	enum {
		EACH = 4
	};

	use_bound_domain("");

	struct rbk_session *server = open_session();
	struct rbk_listener *listener = listen_on(server, ":0");
	unsigned port = port_of(rbk_listener_address(listener));
	const char *addresses[] = { device_address(server, port), format("[::1]:%u", port) };
	struct rbk_session *clients[] = { open_session(.domain = names[0]),
					  open_session(.domain = names[1]) };
	for (size_t i = 0; i < 2 * (size_t)EACH; i++) {
		const char *other = names[!(i % 2)];

		assert_ok(rbk_connect_async(
			make_qp(clients[i % 2], .send_depth = 1, .recv_depth = 1),
			addresses[i / 2 % 2],
			TUNING(.private_data = other, .private_data_length = strlen(other) + 1),
			NULL));
	}
	for (size_t i = 0; i < 2 * (size_t)EACH; i++) {
		struct rbk_request *request = next_request(listener);
		bool says_free =
			strcmp((const char *)rbk_request_data(request)->bytes, "free") == 0;

		assert_string_equal(rbk_request_domain(request), names[says_free]);
		assert_ok(rbk_reject(request, NULL, 0));
	}
}

static void expect_no_domain(void *unused)
{
	struct rbk_session *session = open_session();
	struct rbk_listener *listener = make_listener(session);

	(void)unused;
	start_handshake(session, rbk_listener_address(listener));
	assert_string_equal(rbk_request_domain(next_request(listener)), "");
}

TEST(a_stock_program_of_this_host_has_no_domain, NEEDS_VERBS)
{
	require_ib_transport("way to connect without a QP");
	run_as(0, expect_no_domain, NULL);
}

TEST(a_client_of_another_daemon_has_no_domain, NEEDS_VERBS)
{
	struct rbk_listener *listener = make_listener(open_session());

	start_connecting(open_session(.dir = start_daemon()->dir), rbk_listener_address(listener),
			 1);
	assert_string_equal(rbk_request_domain(next_request(listener)), "");
}
