#include <sys/stat.h>

#include "tests/integration/device/network-helpers.h"

static json_object *report_of(struct process *doctor, int status)
{
	json_object *report = json_parse(assert_status(doctor, status)->out);

	assert_int_equal(json_flag(report, "ok"), status == 0);
	return report;
}

#define diagnose(status, ...) report_of(tool("doctor", "--json" __VA_OPT__(, ) __VA_ARGS__), status)
#define diagnose_without_daemon() diagnose(1, "--runtime-dir", scratch_path(""))

static const char *result_of(json_object *report, const char *check)
{
	return json_text(json_find(report, "checks", "check", check), "result");
}

static const char *fix_of(json_object *report, const char *check)
{
	for (size_t i = 0; i < json_count(report, "checks"); i++) {
		json_object *item = json_item(report, "checks", i);

		if (!strcmp(json_text(item, "check"), check) &&
		    !strcmp(json_text(item, "result"), "failed"))
			return json_text(item, "fix");
	}
	fail_test("%s did not fail: %s", check, json_object_to_json_string(report));
}

TEST(passes_a_sound_host)
{
	json_object *report = diagnose(0);

	assert_string_equal(result_of(report, "loopback"), "ok");
	assert_string_equal(result_of(report, "modules"),
			    strcmp(test_device(), "local") ? "ok" : "skipped");
}

TEST(says_how_to_start_the_daemon, NEEDS_ONCE)
{
	assert_contains(assert_status(tool("doctor", "--runtime-dir", scratch_path("")), 1)->out,
			"failed  daemon", "fix: start rdmabrokerd", "modules", "memlock",
			"huge-pages");
}

TEST(reads_the_kernel_without_a_daemon, NEEDS_VERBS | NEEDS_ONCE)
{
	json_object *report = diagnose_without_daemon();

	for (const char *const *check = LIST("modules", "device-nodes", "port", "gids"); *check;
	     check++)
		assert_string_equal(result_of(report, *check), "ok");
}

TEST(finds_missing_device_nodes, NEEDS_VERBS | NEEDS_GUEST | NEEDS_ONCE)
{
	hide_device_nodes();
	assert_contains(fix_of(diagnose_without_daemon(), "device-nodes"), "/dev/infiniband");
}

TEST(asks_no_device_nodes_of_a_client, NEEDS_VERBS | NEEDS_GUEST | NEEDS_ONCE)
{
	hide_device_nodes();

	json_object *report = diagnose(0);
	assert_string_equal(result_of(report, "device-nodes"), "ok");
	assert_lacks(json_object_to_json_string(report), "is missing");
}

TEST(fails_for_a_port_that_is_down_unless_it_is_a_spare, NEEDS_NETWORK | NEEDS_ONCE)
{
	use_software_devices();
	add_second();
	shell("ip link set second0 down");
	assert_contains(fix_of(diagnose(1, "--runtime-dir", scratch_path(""), "--device", "second"),
			       "port"),
			"ip link set");
	assert_lacks(tool("doctor", "--runtime-dir", scratch_path(""))->out, "failed  port");

	use_own_daemon(.device = "");
	diagnose(0);
	assert_contains(fix_of(diagnose(1, "--device", "second"), "port"), "ip link set");
	use_own_daemon(.device = "second");
	assert_contains(fix_of(diagnose(1), "port"), "ip link set");
}

TEST(finds_the_daemons_memlock_limit, NEEDS_VERBS | NEEDS_GUEST | NEEDS_ONCE)
{
	use_own_daemon(.launch = { .uid = OTHER_UID, .limits = { LIMIT(RLIMIT_MEMLOCK, MIB) } });
	assert_contains(fix_of(diagnose(1), "memlock"), "LimitMEMLOCK");
}

TEST(finds_a_control_socket_open_to_all, NEEDS_ONCE)
{
	const char *path = format("%s/control.sock", use_own_daemon()->dir);

	assert_sys(chmod(path, 0666));
	assert_contains(fix_of(diagnose(1), "sockets"), format("chmod 600 %s", path));
}

TEST(tells_a_user_who_may_not_connect, NEEDS_ROOT | NEEDS_ONCE)
{
	assert_sys(chmod(format("%s/broker.sock", use_own_daemon()->dir), 0660));
	assert_contains(fix_of(report_of(tool_as_other("doctor", "--json"), 1), "sockets"),
			"usermod");
}

TEST(fails_when_no_transfer_is_possible, NEEDS_ONCE)
{
	use_own_daemon(.config = "[default]\nmax-pinned = 4K\n");
	assert_contains(fix_of(diagnose(1), "loopback"), "[quota");
}
