/* Which of a GID table's entries stands for the device, as addresses come and go. */
#include "tests/integration/device/network-helpers.h"
#include "tests/support/broker.h"

static const char *gid_text(const union ibv_gid *gid)
{
	return inet_ntop(AF_INET6, gid->raw, allocate(INET6_ADDRSTRLEN), INET6_ADDRSTRLEN);
}

/* The script has put `stray` in the table, and the port's own address now follows it. */
static void assert_passed_over(const char *script, const char *stray)
{
	use_software_devices();
	shell("ip link add second0 " TEST_GROUP " up type dummy");
	add_device_on("second", "second0");
	shell("%s", script);
	wait_until(has_gid("second", stray));
	use_own_daemon(.device = "second");
	assert_string_not_equal(device_info(open_session()).address, stray);
	if (!device_is_iwarp())
		assert_contains(gid_text((union ibv_gid[]){
					endpoint_of(make_qp(open_session()), NULL).gid }),
				"fe80::");

	shell("ip address add " SECOND "/24 dev second0");
	wait_until(has_gid("second", SECOND));

	struct pair pair = make_pair(NULL);
	assert_string_equal(device_info(pair.a.session).address, SECOND);
	assert_contains(qp_info(pair.a.qp).local, SECOND);
	assert_data_moves(&pair);
}

TEST(a_link_local_ipv4_address_is_passed_over, NEEDS_NETWORK)
{
	assert_passed_over("ip address add 169.254.7.7/16 dev second0", "169.254.7.7");
}

TEST(an_address_of_an_interface_that_is_down_is_passed_over, NEEDS_NETWORK)
{
	assert_passed_over("ip link add second9 link second0 type vlan id 9\n"
			   "ip address add 203.0.113.1/24 dev second9",
			   "203.0.113.1");
}

TEST(a_containers_address_is_passed_over, NEEDS_NETWORK)
{
	struct process *container = start("unshare", "--net", "sh", "-c", "echo in; sleep 600");

	process_await_output(container, "in");
	assert_passed_over(format("ip link add pod0 link second0 netns %d type macvlan\n"
				  "nsenter --target %d --net sh -c "
				  "'ip link set pod0 up; ip address add 203.0.113.1/24 dev pod0'",
				  container->pid, container->pid),
			   "203.0.113.1");
}

static void use_own_gids(void)
{
	require_ib_transport("endpoints");
	use_software_devices();
	add_second();
	wait_until(has_gid("second", SECOND));
}

static void replace_address(void)
{
	shell("ip address delete " SECOND "/24 dev second0");
	wait_until(!has_gid("second", SECOND));
	shell("ip address add 203.0.113.1/24 dev second0");
	wait_until(has_gid("second", "203.0.113.1"));
}

static void assert_follows_its_gid(struct broker *broker)
{
	struct pair pair = unconnected_pair();
	struct rbk_endpoint a = endpoint_of(pair.a.qp, NULL), b = endpoint_of(pair.b.qp, NULL);
	uint8_t slot = index_of_gid(pair.a.session, &a.gid);

	replace_address();
	shell("ip address add " SECOND "/24 dev second0");
	wait_until(has_gid("second", SECOND));
	assert_int_not_equal(index_of_gid(pair.a.session, &a.gid), slot);
	if (broker)
		broker_restart(broker, SIGKILL);
	assert_ok(rbk_qp_connect(pair.a.qp, &b));
	assert_ok(rbk_qp_connect(pair.b.qp, &a));
	assert_string_equal(qp_info(pair.a.qp).local, SECOND);
	assert_data_moves_both_ways(&pair);
}

TEST(a_qp_connects_from_the_gid_that_it_announced, NEEDS_NETWORK)
{
	use_own_gids();
	use_own_daemon(.device = "second");
	assert_follows_its_gid(NULL);
}

TEST(the_announced_gid_survives_a_restart, NEEDS_NETWORK | NEEDS_DIRECT)
{
	use_own_gids();
	assert_follows_its_gid(start_broker(.device = "second"));
}

TEST(a_qp_whose_gid_is_gone_is_refused_until_it_announces_another, NEEDS_NETWORK)
{
	use_own_gids();
	use_own_daemon(.device = "second");

	struct pair pair = unconnected_pair();
	endpoint_of(pair.a.qp, NULL);
	replace_address();

	struct rbk_endpoint peer = endpoint_of(pair.b.qp, NULL);
	assert_refused(rbk_qp_connect(pair.a.qp, &peer), ENODATA, RBK_E_NO_GID, SECOND);
	join_by_hand(&pair, NULL, NULL);
	assert_data_moves(&pair);
}
