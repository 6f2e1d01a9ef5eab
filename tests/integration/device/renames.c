/* udev gives a device its lasting name some time after it has appeared. */
#include "tests/integration/device/network-helpers.h"
#include "tests/support/broker.h"

#define RENAME "rdma dev set second name renamed"

static void assert_works_as(const char *name)
{
	struct rbk_session *session = open_session(.device = name);
	struct pair pair = { make_end(session, NULL),
			     make_end(open_session(.device = name), NULL) };
	uint16_t pkey;

	assert_string_equal(device_info(session).name, name);
	connect_ends(&pair.a, &pair.b);
	assert_data_moves(&pair);
	if (!device_is_iwarp()) {
		assert_ok(rbk_device_pkey(session, NULL, 0, &pkey));
		assert_int_equal(pkey, 0xffff);
	}
}

TEST(a_daemon_that_waits_for_the_new_name_finds_it, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();

	/* By now it has met the device under the old name. */
	struct daemon *daemon =
		use_own_daemon(.device = "renamed", .args = LIST("--wait-for-devices"));
	assert_contains(daemon_log(daemon), "second");
	shell(RENAME);
	wait_until(shows_device(daemon, "renamed", "active"));
	assert_works_as("renamed");
}

TEST(a_served_device_takes_the_new_name_and_its_sessions_keep_the_old, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();

	struct broker *broker = start_broker(.device = "");
	struct rbk_session *old = open_session(.device = "second");
	struct ibv_mr *mr = make_region(old, DATA_BYTES, ACCESS_ALL);
	struct rbk_listener *listener = make_listener(old);

	shell(RENAME);
	wait_until(shows_device(broker->daemon, "renamed", "active"));
	assert_int_equal(daemon_status(broker->daemon)->n_devices, 2);
	for (int round = 0; round < 2; round++) {
		struct pair pair = { make_end(open_session(.device = "renamed"), NULL),
				     make_end(old, NULL) };

		assert_ptr_equal(pair.b.mr->pd, mr->pd);
		assert_ok(rbk_connect_async(pair.a.qp, rbk_listener_address(listener), NULL, NULL));

		struct rbk_request *request = next_request(listener);
		assert_string_equal(rbk_request_device(request), "second");
		assert_ok(rbk_accept(request, pair.b.qp, NULL));
		expect_event(pair.a.session, RBK_EVENT_CONNECTED);
		assert_data_moves(&pair);
		assert_works_as("renamed");
		broker_restart(broker, SIGKILL);
		assert_ok(rbk_ping(old));
	}
}

TEST(a_device_that_is_configured_by_its_old_name_keeps_it_until_a_reload, NEEDS_NETWORK)
{
	use_software_devices();
	add_second();

	struct broker *broker =
		start_broker(.device = "", .config = "[broker]\ndevices = second\n");
	shell(RENAME);
	tool_ok("reload");
	assert_works_as("second");
	broker_configure(broker, "[broker]\ndevices = renamed\n");
	tool_ok("reload");
	assert_int_equal(daemon_status(broker->daemon)->n_devices, 1);
	assert_works_as("renamed");
}
