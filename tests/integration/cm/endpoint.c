/* Connecting QPs by hand, and the options that tune a connection. */
#include <arpa/inet.h>

#include "tests/integration/queue/qp-helpers.h"

#define LOOPBACK "127.0.0.1:0"

static const char *gid_text(const union ibv_gid *gid)
{
	return inet_ntop(AF_INET6, gid->raw, allocate(INET6_ADDRSTRLEN), INET6_ADDRSTRLEN);
}

static void require_endpoints(void)
{
	require_ib_transport("connecting by hand");
}

TEST(two_sessions_connect_by_a_packed_and_a_text_endpoint)
{
	require_endpoints();

	struct pair pair = { make_end(open_session(), NULL), make_end(open_session(), NULL) };
	struct rbk_endpoint a = endpoint_of(pair.a.qp, NULL), b = endpoint_of(pair.b.qp, NULL),
			    peer;
	uint8_t packed[RBK_ENDPOINT_SIZE];
	char text[RBK_ENDPOINT_STRING_SIZE];

	assert_ok(rbk_endpoint_pack(&a, packed));
	assert_ok(rbk_endpoint_format(&b, text));
	assert_ok(rbk_endpoint_unpack(packed, sizeof(packed), &peer));
	assert_ok(rbk_qp_connect(pair.b.qp, &peer));
	assert_ok(rbk_endpoint_parse(text, &peer));
	assert_ok(rbk_qp_connect(pair.a.qp, &peer));
	assert_int_equal(qp_info(pair.a.qp).state, IBV_QPS_RTS);
	assert_int_equal(qp_info(pair.a.qp).peer_qpn, pair.b.qp->qp_num);
	assert_data_moves_both_ways(&pair);
}

static void assert_default_tuning(struct ibv_qp *qp)
{
	struct rbk_qp_info info = qp_info(qp);

	assert_int_equal(info.initiator_depth, 16);
	assert_int_equal(info.responder_depth, 16);
	assert_int_equal(info.retry_count, 6);
	assert_int_equal(info.rnr_retry, 7);
	assert_int_equal(info.ack_timeout, 16);
	assert_int_equal(info.min_rnr_timer, 12);
	assert_int_equal(info.traffic_class, 0);
	assert_int_equal(info.service_level, 0);
}

TEST(the_defaults_are_those_in_the_header)
{
	require_endpoints();

	assert_default_tuning(pair_by_hand(NULL, NULL).a.qp);
	assert_default_tuning(pair_by_cm(LOOPBACK, NULL, NULL).a.qp);
	assert_default_tuning(make_pair(NULL).a.qp);
}

TEST(the_default_gid_is_roce_v2_with_the_ipv4_address, NEEDS_VERBS | NEEDS_GUEST)
{
	require_endpoints();

	struct pair pair = unconnected_pair();
	struct rbk_endpoint endpoint = endpoint_of(pair.a.qp, NULL);
	struct ibv_gid_entry entry;

	assert_string_equal(gid_text(&endpoint.gid),
			    format("::ffff:%s", device_info(pair.a.session).address));
	join_by_hand(&pair, NULL, NULL);
	assert_ok(rbk_device_gid(pair.a.session, NULL, qp_info(pair.a.qp).gid_index, &entry));
	assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
	assert_memory_equal(&entry.gid, &endpoint.gid, sizeof(entry.gid));
}

static const struct rbk_connect_opts tuned = {
	.size = sizeof(tuned),
	.initiator_depth = 4,
	.responder_depth = 4,
	.retry_count = 5,
	.rnr_retry = 6,
	.ack_timeout = 18,
	.min_rnr_timer = 9,
	.traffic_class = 32,
};

static void assert_tuned(struct ibv_qp *qp)
{
	struct rbk_qp_info info = qp_info(qp);

	assert_int_equal(info.initiator_depth, tuned.initiator_depth);
	assert_int_equal(info.responder_depth, tuned.responder_depth);
	assert_int_equal(info.retry_count, tuned.retry_count);
	assert_int_equal(info.rnr_retry, tuned.rnr_retry);
	assert_int_equal(info.ack_timeout, tuned.ack_timeout);
	assert_int_equal(info.min_rnr_timer, tuned.min_rnr_timer);
	assert_int_equal(info.traffic_class, tuned.traffic_class);
}

TEST(every_option_is_granted_by_hand)
{
	require_endpoints();

	struct rbk_connect_opts opts = tuned;

	opts.service_level = 3;
	opts.mtu = 512;

	struct pair pair = pair_by_hand(&opts, NULL);
	assert_tuned(pair.a.qp);
	assert_int_equal(qp_info(pair.a.qp).service_level, 3);
	assert_int_equal(qp_info(pair.a.qp).mtu, 512);
	assert_int_equal(qp_info(pair.b.qp).mtu, 512);
	assert_data_moves_both_ways(&pair);
}

TEST(every_option_is_granted_by_rdma_cm)
{
	require_ib_transport("retries and timers");

	struct rbk_connect_opts opts = tuned;

	opts.service_level = 3;

	struct pair pair = pair_by_cm(LOOPBACK, &opts, &opts);
	assert_tuned(pair.a.qp);
	assert_tuned(pair.b.qp);
	assert_int_equal(qp_info(pair.a.qp).service_level, 3);
	assert_data_moves_both_ways(&pair);
}

TEST(zero_can_be_asked_for)
{
	require_endpoints();

	struct pair pair = pair_by_hand(TUNING(.retry_count = RBK_ZERO, .rnr_retry = RBK_ZERO,
					       .ack_timeout = RBK_ZERO, .min_rnr_timer = RBK_ZERO,
					       .gid_index = RBK_ZERO),
					TUNING(.gid_index = RBK_ZERO));
	struct rbk_qp_info info = qp_info(pair.a.qp);

	assert_int_equal(info.retry_count, 0);
	assert_int_equal(info.rnr_retry, 0);
	assert_int_equal(info.ack_timeout, 0);
	assert_int_equal(info.min_rnr_timer, 0);
	assert_int_equal(info.gid_index, 0);
}

static void assert_over_limit(int result, const char *field, uint64_t value, uint64_t limit)
{
	const struct rbk_error *error = rbk_last_error();

	assert_int_equal(result, -EINVAL);
	assert_string_equal(error->field, field);
	assert_int_equal(error->value, value);
	assert_int_equal(error->limit, limit);
	assert_contains(error->message, field, format("%ju", (uintmax_t)value),
			format("%ju", (uintmax_t)limit));
}

#define assert_option_refused(qp, field, value, limit)                                             \
	assert_over_limit(                                                                         \
		rbk_qp_endpoint(qp, TUNING(.field = (value)), &(struct rbk_endpoint){ 0 }),        \
		#field, value, limit)

TEST(an_option_over_its_limit_is_named, NEEDS_ONCE)
{
	require_endpoints();

	struct ibv_qp *qp = make_qp(open_session());

	assert_option_refused(qp, retry_count, 8, 7);
	assert_option_refused(qp, rnr_retry, 8, 7);
	assert_option_refused(qp, ack_timeout, 32, 31);
	assert_option_refused(qp, min_rnr_timer, 32, 31);
	assert_option_refused(qp, traffic_class, 256, 255);
	assert_option_refused(qp, service_level, 16, 15);
}

TEST(an_impossible_mtu_family_or_gid_index_is_named, NEEDS_ONCE)
{
	require_endpoints();

	struct rbk_session *session = open_session();
	struct ibv_qp *qp = make_qp(session);
	int past_the_table = (int)device_info(session).gid_count;
	struct rbk_endpoint endpoint;

	assert_int_equal(rbk_qp_endpoint(qp, TUNING(.mtu = 1000), &endpoint), -EINVAL);
	assert_contains(rbk_last_error()->message, "1000");
	assert_string_equal(rbk_last_error()->field, "mtu");
	assert_int_equal(rbk_qp_endpoint(qp, TUNING(.family = AF_UNIX), &endpoint), -EINVAL);
	assert_string_equal(rbk_last_error()->field, "family");
	assert_int_equal(rbk_qp_endpoint(qp, TUNING(.gid_index = past_the_table), &endpoint),
			 -EINVAL);
	assert_string_equal(rbk_last_error()->field, "gid_index");
}

static void assert_depths(const struct pair *pair, uint32_t from_a, uint32_t from_b)
{
	struct rbk_qp_info a = qp_info(pair->a.qp), b = qp_info(pair->b.qp);

	assert_int_equal(a.initiator_depth, from_a);
	assert_int_equal(b.responder_depth, from_a);
	assert_int_equal(b.initiator_depth, from_b);
	assert_int_equal(a.responder_depth, from_b);
}

/* Gives the number of ways that the device has. */
static size_t connect_each_way(struct pair pairs[2], const struct rbk_connect_opts *a,
			       const struct rbk_connect_opts *b)
{
	pairs[0] = pair_by_cm(LOOPBACK, a, b);
	if (device_is_iwarp())
		return 1;
	pairs[1] = pair_by_hand(a, b);
	return 2;
}

TEST(read_depth_is_agreed_for_each_direction)
{
	const struct rbk_connect_opts *a = TUNING(.initiator_depth = 16, .responder_depth = 8);
	const struct rbk_connect_opts *b = TUNING(.initiator_depth = 4, .responder_depth = 1);
	struct pair pairs[2];
	size_t count = connect_each_way(pairs, a, b);

	for (struct pair *pair = pairs; pair < pairs + count; pair++) {
		/* siw answers as many reads as the peer asks for. */
		assert_depths(pair, driver_is("siw") ? 16 : 1, 4);
		fill_pattern(pair->b.bytes, 1024, 1);
		for (size_t at = 0; at < 1024; at += 64)
			assert_ok(rbk_post_read(pair->a.qp, at, pair->a.mr, pair->a.bytes + at, 64,
						&pair->b.region, at));
		for (size_t at = 0; at < 1024; at += 64)
			assert_int_equal(expect_success(pair->a.qp->send_cq).wr_id, at);
		assert_pattern(pair->a.bytes, 1024, 1);
	}
}

TEST(a_read_depth_of_zero_is_granted_and_leaves_writes_working)
{
	const struct rbk_connect_opts *none = TUNING(.initiator_depth = RBK_ZERO);
	struct pair pairs[2];
	size_t count = connect_each_way(pairs, none, NULL);

	for (struct pair *pair = pairs; pair < pairs + count; pair++) {
		assert_depths(pair, 0, 16);
		assert_data_moves_both_ways(pair);
	}
}

TEST(read_depth_is_checked_before_it_is_narrowed)
{
	struct rbk_session *session = open_session();
	struct ibv_qp *qp = make_qp(session);
	uint8_t most = (uint8_t)device_info(session).max_read_depth;
	const char *address = rbk_listener_address(make_listener(session));

	assert_over_limit(rbk_connect(qp, address, TUNING(.responder_depth = 256), NULL),
			  "responder_depth", 256, most);
	if (device_is_iwarp())
		return;
	assert_int_equal(endpoint_of(qp, TUNING(.initiator_depth = most)).initiator_depth, most);
	assert_option_refused(qp, initiator_depth, most + 1, most);
	assert_option_refused(qp, initiator_depth, 256, most);
	assert_option_refused(qp, responder_depth, 256, most);
}

TEST(ipv6_works_by_hand, NEEDS_VERBS | NEEDS_GUEST)
{
	require_endpoints();

	struct pair pair = pair_by_hand(TUNING(.family = AF_INET6), TUNING(.family = AF_INET6));

	assert_contains(qp_info(pair.a.qp).local, "2001:db8::");
	assert_contains(qp_info(pair.a.qp).peer, "2001:db8::");
	assert_data_moves_both_ways(&pair);
}

TEST(ipv6_works_by_rdma_cm, NEEDS_VERBS | NEEDS_GUEST)
{
	struct pair pair = pair_by_cm("[2001:db8::1]:0", NULL, NULL);

	assert_contains(qp_info(pair.a.qp).peer, "[2001:db8::");
	assert_contains(qp_info(pair.b.qp).peer, "[2001:db8::");
	assert_data_moves_both_ways(&pair);
}

TEST(a_chosen_gid_index_is_used, NEEDS_VERBS | NEEDS_GUEST)
{
	require_endpoints();

	struct pair pair = unconnected_pair();
	struct rbk_endpoint ipv6 = endpoint_of(make_qp(pair.a.session), TUNING(.family = AF_INET6));
	const struct rbk_connect_opts *opts =
		TUNING(.gid_index = index_of_gid(pair.a.session, &ipv6.gid));

	join_by_hand(&pair, opts, opts);
	assert_int_equal(qp_info(pair.a.qp).gid_index, opts->gid_index);
	assert_contains(qp_info(pair.a.qp).local, gid_text(&ipv6.gid));
	assert_data_moves(&pair);
}

static void assert_peer_refused(struct ibv_qp *qp, const struct rbk_endpoint *peer,
				const char *field)
{
	assert_refused(rbk_qp_connect(qp, peer), EINVAL, RBK_E_QP_ATTR_VALUE, "INIT", "RTR");
	assert_contains(rbk_last_error()->field, field);
	assert_int_equal(qp_info(qp).state, IBV_QPS_INIT);
}

TEST(a_peer_with_no_gid_is_refused_on_roce, NEEDS_VERBS | NEEDS_GUEST)
{
	require_endpoints();

	struct pair pair = unconnected_pair();
	struct rbk_endpoint peer = endpoint_of(pair.b.qp, NULL);

	memset(&peer.gid, 0, sizeof(peer.gid));
	assert_peer_refused(pair.a.qp, &peer, "gid");
}

TEST(a_peer_of_the_other_ip_family_is_refused, NEEDS_VERBS | NEEDS_GUEST)
{
	require_endpoints();

	struct pair pair = unconnected_pair();
	struct rbk_endpoint peer = endpoint_of(pair.b.qp, TUNING(.family = AF_INET6));

	endpoint_of(pair.a.qp, TUNING(.family = AF_INET));
	assert_refused(rbk_qp_connect(pair.a.qp, &peer), EINVAL, RBK_E_QP_ATTR_VALUE, "IPv4",
		       "IPv6");
}

TEST(a_qpn_or_psn_over_24_bits_is_refused_and_the_qp_stays_usable, NEEDS_ONCE)
{
	require_endpoints();

	struct pair pair = unconnected_pair();
	struct rbk_endpoint wide_qpn = endpoint_of(pair.b.qp, NULL), wide_psn = wide_qpn;

	wide_qpn.qpn |= 1U << 24;
	wide_psn.psn |= 1U << 24;
	assert_peer_refused(pair.a.qp, &wide_qpn, "dest_qp_num");
	assert_peer_refused(pair.a.qp, &wide_psn, "rq_psn");
	join_by_hand(&pair, NULL, NULL);
	assert_data_moves(&pair);
}

TEST(connecting_twice_names_the_state_and_keeps_the_connection)
{
	require_endpoints();

	struct pair pair = pair_by_hand(NULL, NULL);
	struct rbk_endpoint other = endpoint_of(make_qp(pair.a.session), NULL);

	assert_refused(rbk_qp_connect(pair.a.qp, &other), EINVAL, RBK_E_QP_STATE, "RTS", "INIT",
		       "RTR");
	assert_data_moves(&pair);
}

TEST(a_request_may_have_no_private_data_and_too_much_gets_both_numbers, NEEDS_ONCE)
{
	struct pair pair = unconnected_pair();
	struct rbk_listener *listener = make_listener(pair.b.session);
	const char *address = rbk_listener_address(listener);
	const void *data = make_pattern(57, 1);

	assert_refused(rbk_connect(pair.a.qp, address,
				   TUNING(.private_data = data, .private_data_length = 57), NULL),
		       EMSGSIZE, RBK_E_PRIVATE_DATA, "57", "56");
	assert_int_equal(rbk_last_error()->value, 57);
	assert_int_equal(rbk_last_error()->limit, 56);
	assert_ok(rbk_connect_async(pair.a.qp, address, TUNING(.private_data = data), NULL));

	struct rbk_request *request = next_request(listener);
	assert_true(is_zero(rbk_request_data(request)->bytes, rbk_request_data(request)->length));
	assert_ok(rbk_accept(request, pair.b.qp, NULL));
	expect_event(pair.a.session, RBK_EVENT_CONNECTED);
}

TEST(what_it_would_not_use_is_refused, NEEDS_ONCE)
{
	require_endpoints();

	struct ibv_qp *qp = make_qp(open_session());
	struct rbk_endpoint self;

	assert_refused(rbk_qp_endpoint(qp, TUNING(.timeout_ms = 5), &self), EINVAL,
		       RBK_E_INVALID_ARGUMENT, "timeout_ms");
	assert_refused(
		rbk_qp_endpoint(qp, TUNING(.private_data = "a", .private_data_length = 1), &self),
		EINVAL, RBK_E_INVALID_ARGUMENT, "private_data");
	self = endpoint_of(qp, NULL);
	self.reserved[3] = 1;
	assert_refused(rbk_qp_connect(qp, &self), EINVAL, RBK_E_INVALID_ARGUMENT, "reserved");
}
