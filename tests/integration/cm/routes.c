/* The device and the source address follow from the route to the peer. */
#include "tests/integration/device/network-helpers.h"

/* The two ends of a cable. */
#define NEAR "198.51.100.1"
#define FAR "198.51.100.2"

/* With this, only a refusal can end a connect that goes astray. */
#define NO_TIMEOUT TUNING(.timeout_ms = -1)

/*
 * The software drivers know one network namespace only. So the far end's address is local only to
 * packets that arrive there, and to all else it is another host's.
 */
static void add_network(const char *near, const char *far, const char *network)
{
	shell("near=%s far=%s net=%s\n"
	      "for link in $near $far; do echo 1 >/proc/sys/net/ipv4/conf/$link/accept_local; "
	      "done\n"
	      "ip -batch - <<END\n"
	      "address add $net.1/24 dev $near\n"
	      "address add $net.2/32 dev $far\n"
	      "route delete local $net.2 table local\n"
	      "route add local $net.2 dev $far table 70\n"
	      "rule add priority 7 iif $far to $net.2 table 70\n"
	      "route add $net.0/24 dev $far table 71\n"
	      "rule add priority 7 from $net.2 table 71\n"
	      "END",
	      near, far, network);
}

static void add_cable(void)
{
	shell("ip link add near0 " TEST_GROUP " type veth peer name far0\n"
	      "ip link set near0 up; ip link set far0 up");
	add_network("near0", "far0", "198.51.100");
	add_device_on("near", "near0");
	add_device_on("far", "far0");
}

/* Another daemon serves "data" at the far end. It gives the port. */
static unsigned serve_far(void)
{
	use_own_daemon(.device = "far");
	tool_ok("create", "data", "--size", "4K", "--access",
		"local-write,remote-read,remote-write");
	tool_ok("load", "data", pattern_file(DATA_BYTES, 1));
	return serve_on(":0");
}

/* The run's own device comes first, and so is the default. */
#define use_both_devices(...) use_own_daemon(.args = LIST("--device", "near"), __VA_ARGS__)

static struct rbk_device_info route_to(struct rbk_session *session, const char *address)
{
	struct rbk_device_info info = RBK_INIT(rbk_device_info);

	assert_ok(rbk_route(session, address, &info));
	return info;
}

static void assert_reads_from(struct rbk_session *session, const char *address, const char *source)
{
	struct end end = make_end(session, NULL);
	struct rbk_private_data reply;
	struct rbk_descriptor remote;

	assert_ok(rbk_connect(end.qp, address, NULL, &reply));
	assert_contains(qp_info(end.qp).local, format("%s:", source));
	assert_ok(rbk_descriptor_unpack(reply.bytes, reply.length, &remote));
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &end, &remote), IBV_WC_SUCCESS);
	assert_pattern(end.bytes, 8, 1);
}

/* As a program does that names no device. */
static void assert_routed(const char *host, unsigned port, const char *device, const char *source)
{
	struct rbk_session *session = open_session();
	const char *address = format("%s:%u", host, port);
	struct rbk_device_info route = route_to(session, address);

	assert_string_equal(route.name, device);
	assert_string_equal(route.address, source);
	assert_reads_from(session, address, source);
}

TEST(a_loopback_host_is_reached_by_the_default_device)
{
	struct rbk_session *session = open_session();
	struct rbk_device_info route = route_to(session, "127.0.0.1:7471");

	assert_string_equal(route.name, test_device());
	assert_string_equal(route.address, device_info(session).address);
	assert_int_equal(route.transport == RBK_TRANSPORT_IWARP, device_is_iwarp());
}

TEST(a_peer_with_no_route_is_refused, NEEDS_LOCAL)
{
	assert_refused(rbk_route(open_session(), "203.0.113.1:7471", NULL), EHOSTUNREACH,
		       RBK_E_NO_ROUTE, "203.0.113.1");
	assert_refused(rbk_route(open_session(), "127.0.0.1", NULL), EINVAL, RBK_E_BAD_ADDRESS);
}

TEST(the_first_connect_to_an_unknown_neighbour_succeeds, NEEDS_NETWORK)
{
	use_software_devices();
	add_cable();

	unsigned port = serve_far();
	use_own_daemon(.device = "near");
	assert_int_equal(device_info(open_session()).datapath, test_datapath());
	shell("ip neighbour flush all");
	assert_lacks(run_ok("ip", "neighbour")->out, FAR);
	assert_reads_from(open_session(), format(FAR ":%u", port), NEAR);
}

TEST(get_and_put_take_the_device_that_the_route_leads_over, NEEDS_NETWORK)
{
	use_software_devices();
	add_cable();

	unsigned port = serve_far();
	use_both_devices();
	assert_gets(FAR, port);
	tool_ok("put", format(FAR ":%u", port), pattern_file(DATA_BYTES, 2));
	assert_file_pattern(tool_ok("get", format(FAR ":%u", port), "-")->out_path, DATA_BYTES, 2);
}

TEST(a_qp_on_another_device_is_refused_at_once_with_the_device_to_use, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	add_cable();
	/* This matches the peer too, and would lead astray. */
	shell("ip route add default via 198.18.0.254");
	use_own_daemon(.device = "second", .args = LIST("--device", "near"));

	struct rbk_session *session = open_session();
	struct ibv_qp *qp = make_qp(session);
	assert_refused(rbk_connect(qp, FAR ":7471", NO_TIMEOUT, NULL), EHOSTUNREACH, RBK_E_NO_ROUTE,
		       "leaves by near", "not by second", "rbk_route()");
	assert_string_equal(route_to(session, FAR ":7471").name, "near");
	assert_string_equal(device_info(session).name, "second");
	assert_refused(rbk_route(open_session(.device = "second"), FAR ":7471", NULL), EHOSTUNREACH,
		       RBK_E_NO_ROUTE, "leaves by near");
}

TEST(a_route_over_an_interface_without_rdma_is_named, NEEDS_NETWORK)
{
	use_network();
	shell("ip link add plain0 " TEST_GROUP " up type dummy\n"
	      "ip address add " NEAR "/24 dev plain0");
	assert_refused(rbk_connect(make_qp(open_session()), FAR ":7471", NO_TIMEOUT, NULL),
		       EHOSTUNREACH, RBK_E_NO_ROUTE, "plain0");
	assert_refused(rbk_route(open_session(), "203.0.113.1:7471", NULL), EHOSTUNREACH,
		       RBK_E_NO_ROUTE, "unreachable");
}

TEST(a_route_over_a_device_that_the_domain_may_not_use_is_refused, NEEDS_NETWORK)
{
	use_software_devices();
	add_cable();
	use_both_devices(.config = format("[default]\ndevices = %s\n", test_device()));
	assert_refused(rbk_route(open_session(), FAR ":7471", NULL), EACCES, RBK_E_POLICY, "near");
	assert_refused(rbk_connect(make_qp(open_session()), FAR ":7471", NO_TIMEOUT, NULL), EACCES,
		       RBK_E_POLICY, "near");
}

TEST(each_network_of_a_port_has_its_own_source_address, NEEDS_NETWORK)
{
	use_software_devices();
	add_cable();
	add_network("near0", "far0", "203.0.113");

	unsigned port = serve_far();
	use_both_devices();
	assert_routed("203.0.113.2", port, "near", "203.0.113.1");
	assert_routed(FAR, port, "near", NEAR);
}

TEST(a_peer_on_a_vlan_is_reached_from_the_address_there, NEEDS_NETWORK)
{
	require_ib_transport("a wildcard listener for VLANs in siw");
	use_software_devices();
	add_cable();
	shell("for end in near far; do ip link add ${end}9 link ${end}0 up type vlan id 9; done");
	add_network("near9", "far9", "203.0.113");

	unsigned port = serve_far();
	use_both_devices();
	assert_routed("203.0.113.2", port, "near", "203.0.113.1");
}

static void assert_second_has(const char *address)
{
	wait_until(has_gid("second", address));
	use_own_daemon(.args = LIST("--device", "second"));
	make_data(DATA_BYTES, ACCESS_ALL);
	assert_routed(address, serve_on(format("%s:0", address)), "second", address);
}

TEST(an_address_on_a_vlan_belongs_to_the_port_under_it, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	shell("ip link add second9 link second0 up type vlan id 9\n"
	      "ip address add 203.0.113.1/24 dev second9");
	assert_second_has("203.0.113.1");
}

TEST(an_address_on_a_bond_belongs_to_its_active_port, NEEDS_NETWORK)
{
	require_ib_transport("GIDs for the interfaces above a port");
	use_software_devices();
	shell("ip link add second0 " TEST_GROUP " type dummy\n"
	      "ip link add both0 " TEST_GROUP " up type bond mode active-backup\n"
	      "ip link set second0 master both0; ip address add " SECOND "/24 dev both0");
	add_device_on("second", "second0");
	assert_second_has(SECOND);
}

/* "spare" is on the cable's subnet too, and the routing table prefers it. It reaches nobody. */
static unsigned add_two_ports_on_one_subnet(void)
{
	use_software_devices();
	add_port("spare", "198.51.100.3/24");
	add_cable();
	assert_contains(run_ok("ip", "route", "get", FAR)->out, "spare0");
	return serve_far();
}

TEST(of_two_ports_on_one_subnet_the_chosen_one_is_used, NEEDS_NETWORK)
{
	require_ib_transport("a way to keep siw's TCP socket to its port");

	const char *address = format(FAR ":%u", add_two_ports_on_one_subnet());
	use_own_daemon(.device = "spare", .args = LIST("--device", "near"));
	assert_string_equal(route_to(open_session(), address).name, "spare");
	assert_string_equal(route_to(open_session(.device = "near"), address).address, NEAR);
	assert_reads_from(open_session(.device = "near"), address, NEAR);
}

TEST(of_two_ports_on_one_subnet_one_without_a_link_is_passed_over, NEEDS_NETWORK)
{
	require_ib_transport("a way to keep siw's TCP socket to its port");

	unsigned port = add_two_ports_on_one_subnet();
	struct daemon *daemon = use_own_daemon(.device = "spare", .args = LIST("--device", "near"));
	struct ibv_qp *early = make_qp(open_session());

	shell("ip link set spare0 carrier off");
	wait_until(shows_device(daemon, "spare", "down"));
	assert_routed(FAR, port, "near", NEAR);
	assert_refused(rbk_connect(early, format(FAR ":%u", port), NO_TIMEOUT, NULL), EHOSTUNREACH,
		       RBK_E_NO_ROUTE, "leaves by near", "no link");
}

TEST(a_rule_for_the_source_address_leads_a_chosen_port_through_its_gateway, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	add_cable();
	shell("ip rule add priority 7 from " SECOND " table 72\n"
	      "ip route add default via 198.18.0.254 table 72");
	use_own_daemon(.device = "second", .args = LIST("--device", "near"));
	assert_string_equal(route_to(open_session(.device = "second"), FAR ":7471").address,
			    SECOND);
	assert_string_equal(route_to(open_session(), FAR ":7471").name, "near");
}

TEST(a_link_local_peer_is_reached_by_the_interface_that_it_names, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	shell("ip address flush dev second0 scope link; ip address add fe80::7/64 dev second0 "
	      "nodad");
	use_own_daemon(.args = LIST("--device", "second"));

	struct rbk_device_info route = route_to(open_session(), "[fe80::8%second0]:7471");
	assert_string_equal(route.name, "second");
	assert_contains(route.address, "fe80::7%");
}

TEST(with_no_link_on_the_first_port_the_readmes_commands_use_the_second, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	shell("ip link set second0 down");

	struct daemon *daemon =
		use_own_daemon(.device = "second", .args = LIST("--device", test_device()));
	tool_ok("create", "data", "--size", "4K", "--access", "local-write,remote-read");
	tool_ok("load", "data", pattern_file(DATA_BYTES, 1));
	assert_string_equal(daemon_status(daemon)->devices[0]->name, "second");
	assert_lacks(tool_ok("regions")->out, "second");
	assert_gets(FIRST, serve_on((FIRST ":0")));
	assert_string_equal(run_ok("first")->out, "Hello over RDMA\n");
	assert_contains(tool_ok("doctor")->out, "second is down");
}

TEST(local_is_not_the_default_in_place_of_a_port_that_is_down, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();
	shell("ip link set second0 down");
	use_own_daemon(.device = "second", .datapath = "auto", .args = LIST("--device", "local"));
	assert_string_equal(device_info(open_session()).name, "second");
}

TEST(the_default_follows_the_links_and_a_kept_region_follows_the_default, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();

	struct daemon *daemon =
		use_own_daemon(.device = "second", .args = LIST("--device", test_device()));
	struct rbk_session *early = open_session();
	tool_ok("create", "data", "--size", "4K", "--access", "local-write,remote-read");
	tool_ok("load", "data", pattern_file(DATA_BYTES, 1));
	assert_string_equal(device_info(early).name, "second");

	shell("ip link set second0 down");
	wait_until(shows_device(daemon, "second", "down"));
	assert_string_equal(device_info(open_session()).name, test_device());
	assert_string_equal(region_info(make_region(early, 1, 0)).device, "second");
	assert_gets("127.0.0.1", serve_on("127.0.0.1:0"));

	shell("ip link set second0 up");
	wait_until(shows_device(daemon, "second", "active") &&
		   !strcmp(device_info(open_session()).name, "second"));
}
