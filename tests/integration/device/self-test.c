/* Under datapath auto a direct path is taken only once it has proved itself. */
#include "tests/integration/device/mlx5-helpers.h"
#include "tests/integration/device/network-helpers.h"
#include "tests/support/broker.h"
#include "tests/support/faulty.h"

#define NEEDS_MODEL (NEEDS_DIRECT | NEEDS_GUEST)

static void clear_fault(void *unused)
{
	(void)unused;
	shell("echo 0 >" MODEL_FAULT);
}

static void set_fault(int fault)
{
	require_model();
	/* Its own self-test is over once it answers. */
	daemon_status(shared_daemon());
	defer(clear_fault, NULL);
	shell("echo %d >" MODEL_FAULT, fault);
}

static struct daemon *use_auto_daemon(const char *device)
{
	struct daemon *daemon = start_daemon(.datapath = "auto", .device = device);

	daemon_use(daemon);
	return daemon;
}

static void assert_works_on(enum rbk_datapath datapath)
{
	struct pair pair = connect_pair(NULL);

	assert_int_equal(device_info(pair.a.session).datapath, datapath);
	assert_data_moves_both_ways(&pair);
	close_session(pair.a.session);
	close_session(pair.b.session);
}

static void assert_told_everywhere(const struct daemon *daemon, const char *reason)
{
	json_object *device = json_item(json_parse(tool_ok("status", "--json")->out), "devices", 0);
	struct rbk_session *session = open_session(.flags = RBK_OPEN_DIRECT);
	struct ibv_mr *mr;

	assert_string_equal(json_text(device, "datapath"), "relay");
	assert_contains(json_text(device, "relay_reason"), reason);
	assert_contains(tool_ok("status")->out, "gets the relay", reason);
	assert_contains(tool_ok("doctor")->out, "gets the relay", reason);
	assert_contains(daemon_log(daemon), "gets the relay", reason);
	assert_refused(rbk_region_create(session, 4096, ACCESS_ALL, NULL, &mr), EOPNOTSUPP,
		       RBK_E_DATAPATH, reason);
}

static void assert_falls_back(int fault, const char *reason)
{
	set_fault(fault);

	struct daemon *daemon = use_auto_daemon(NULL);
	assert_works_on(RBK_DATAPATH_RELAY);
	assert_told_everywhere(daemon, reason);
	clear_fault(NULL);
	tool_ok("reload");
	assert_works_on(RBK_DATAPATH_DIRECT);
	assert_lacks(tool_ok("status")->out, "gets the relay");
}

TEST(a_sound_device_passes_once_and_nothing_of_it_remains, NEEDS_DIRECT)
{
	struct daemon *relayed = start_daemon(.datapath = "relay");
	struct daemon *daemon = use_auto_daemon(NULL);

	assert_int_equal(daemon_status(daemon)->devices[0]->datapath, RBK_DATAPATH_DIRECT);
	daemon_status(relayed);
	wait_until(count_fds(daemon->process->pid) == count_fds(relayed->process->pid));
	assert_int_equal(count_shared_mappings(daemon->process->pid),
			 count_shared_mappings(relayed->process->pid));
	assert_works_on(RBK_DATAPATH_DIRECT);
	tool_ok("reload");
	assert_works_on(RBK_DATAPATH_DIRECT);

	const char *passed = strstr(daemon_log(daemon), "passed the self-test");
	assert_non_null(passed);
	assert_lacks(passed + 1, "passed the self-test");
	assert_lacks(daemon_log(relayed), "self-test");
}

TEST(an_adapter_that_ignores_doorbells_gets_the_relay, NEEDS_MODEL)
{
	assert_falls_back(1, "a write did not complete");
}

TEST(an_adapter_that_corrupts_data_gets_the_relay, NEEDS_MODEL)
{
	assert_falls_back(2, "a write delivered wrong bytes");
}

TEST(an_adapter_that_raises_no_events_gets_the_relay, NEEDS_MODEL)
{
	assert_falls_back(3, "a write raised no CQ event");
}

TEST(an_adapter_with_an_older_format_gets_the_relay, NEEDS_MODEL)
{
	assert_falls_back(4, "cannot open a context");
}

TEST(an_adapter_that_refuses_a_later_context_gets_the_relay, NEEDS_MODEL)
{
	require_model();

	struct daemon *daemon = use_auto_daemon(NULL);
	assert_works_on(RBK_DATAPATH_DIRECT);
	set_fault(4);
	assert_works_on(RBK_DATAPATH_RELAY);
	assert_told_everywhere(daemon, "stopped working");
}

TEST(datapath_direct_goes_without_it, NEEDS_MODEL)
{
	set_fault(3);
	daemon_use(start_daemon(.datapath = "direct"));
	assert_int_equal(device_info(open_session()).datapath, RBK_DATAPATH_DIRECT);
}

TEST(it_waits_for_a_port_that_is_down, NEEDS_DIRECT | NEEDS_GUEST)
{
	use_software_devices();
	add_second();
	shell("ip link set second0 carrier off");

	struct daemon *daemon = use_auto_daemon("second");
	assert_int_equal(device_info(open_session()).datapath, RBK_DATAPATH_RELAY);
	assert_contains(tool_ok("status")->out, "waits for the port");
	shell("ip link set second0 carrier on");
	wait_until(shows_device(daemon, "second", "active"));
	assert_works_on(RBK_DATAPATH_DIRECT);
}

TEST(status_is_answered_while_two_devices_cannot_reach_themselves, NEEDS_DIRECT | NEEDS_GUEST)
{
	use_software_devices();
	/* Each test waits a second for an answer to ARP, and there is no IPv6 to turn to. */
	shell("ip link add left0 " TEST_GROUP " type veth peer name right0\n"
	      "for end in 'left 1' 'right 2'; do set -- $end\n"
	      "ip link set ${1}0 addrgenmode none; ip link set ${1}0 up\n"
	      "ip address add 198.51.100.$2/24 dev ${1}0\n"
	      "ip route delete local 198.51.100.$2 table local; done");
	add_device_on("left", "left0");
	add_device_on("right", "right0");
	daemon_use(start_daemon(.datapath = "auto", .device = "left",
				.args = LIST("--device", "right")));
	for (int i = 0; i < 3; i++)
		assert_int_equal(count_of(tool_ok("status")->out, "could not be made yet"), 2);
}

TEST(a_restart_with_the_port_down_keeps_a_kept_rkey, NEEDS_DIRECT | NEEDS_GUEST)
{
	use_software_devices();
	add_second();

	struct broker *broker = start_broker(.device = "second");
	struct rbk_session *session = open_session();
	uint32_t rkey =
		make_region(session, 4096, ACCESS_ALL, .name = "kept", .flags = RBK_REGION_KEEP)
			->rkey;

	close_session(session);
	shell("ip link set second0 carrier off");
	broker_restart(broker, SIGKILL);
	assert_int_equal(open_region(open_session(), "kept")->rkey, rkey);
}

TEST(one_that_is_stuck_in_the_kernel_holds_nobody_up_for_long, NEEDS_DIRECT | NEEDS_ONCE)
{
	const char *gate = scratch_path("gate");

	setenv("RBK_FAULT_GATE", gate, 1);
	setenv("RBK_TEST_DATAPATH", "auto", 1);

	struct daemon *daemon = use_faulty_daemon("self-test-waits");
	assert_works_on(RBK_DATAPATH_RELAY);
	assert_contains(tool_ok("status")->out, "has not ended");
	scratch_file("gate", "", 0);
	wait_until(strstr(daemon_log(daemon), "passed the self-test"));
	assert_works_on(RBK_DATAPATH_DIRECT);
}
