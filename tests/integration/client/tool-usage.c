#include "tests/integration/client/tool-helpers.h"

TEST(help_describes_every_command, NEEDS_ONCE)
{
	const char *overview = tool_ok("--help")->out;

	for (const char *const *name = LIST(
		     "create", "delete", "load", "dump", "serve", "get", "put", "devices",
		     "domains", "clients", "regions", "windows", "qps", "errors", "show", "watch",
		     "status", "metrics", "doctor", "revoke", "kick", "reload", "explain");
	     *name; name++) {
		assert_contains(overview, format("\n  %s ", *name));
		assert_contains(tool_ok(*name, "--help")->out, format("Usage: " TOOL " %s", *name));
	}
	assert_contains(tool_ok("help", "create")->out, "NAME --size SIZE [--access FLAGS]",
			"remote-atomic");
}

TEST(version_needs_no_daemon, NEEDS_ONCE)
{
	assert_string_equal(tool_ok("--runtime-dir", scratch_path(""), "--version")->out,
			    TOOL " " PACKAGE_VERSION "\n");
}

TEST(wrong_words_give_status_2, NEEDS_ONCE)
{
	assert_complaint(run(TOOL), 2, "no command");
	assert_complaint(tool("fetch\n\033[2J"), 2, "\"fetch\\x0a\\x1b[2J\" is not a command");
	assert_complaint(tool("load", "data"), 2, "FILE is missing", "load NAME FILE");
	assert_complaint(tool("delete", ""), 2, "NAME is empty");
	assert_complaint(tool("delete", "a", "b"), 2, "\"b\"", "too many");
}

TEST(wrong_options_give_status_2, NEEDS_ONCE)
{
	assert_complaint(tool("regions", "--colour"), 2, "--colour");
	assert_complaint(tool("regions", "--size", "1K"), 2, "does not take --size");
	assert_complaint(tool("regions", "--json=yes"), 2, "--json takes no value");
	assert_complaint(tool("regions", "--domain", ""), 2, "--domain needs a value");
	assert_complaint(tool("regions", "--device=a", "--device=b"), 2, "regions takes one");
	assert_complaint(tool("create", "a"), 2, "--size is missing");
	assert_complaint(tool("create", "a", "--size"), 2, "--size needs a value");
	assert_complaint(tool("create", "a", "--size=1K", "--size=2K"), 2, "1K", "2K");
}

TEST(wrong_values_give_status_2, NEEDS_ONCE)
{
	assert_complaint(tool("create", "a", "--size", "big"), 2, "\"big\" is not a size");
	assert_complaint(tool("create", "a", "--size=1K", "--access=reed"), 2, "\"reed\"");
	assert_complaint(tool("create", "a", "--size=1K", "--numa-node=-1"), 2, "\"-1\"");
	assert_complaint(tool("serve", "a", "--listen=127.0.0.1:0", "--ttl=0"), 2, "--ttl",
			 "seconds");
	assert_complaint(tool("serve", "a", "--listen=127.0.0.1:0", "--qp-access=mw-bind"), 2,
			 "mw-bind");
}

TEST(global_options_go_on_either_side, NEEDS_ONCE)
{
	const char *dir = shared_daemon()->dir;

	assert_sys(setenv(WIRE_DIR_VARIABLE, scratch_path(""), 1));
	json_member(json_parse(tool_ok("--json", "--runtime-dir", dir, "qps")->out), "qps",
		    json_type_array);
	json_member(tool_json("qps", "--runtime-dir", dir), "qps", json_type_array);
}

TEST(a_missing_daemon_is_named, NEEDS_ONCE)
{
	const char *dir = scratch_path("nowhere");

	assert_complaint(tool("--runtime-dir", dir, "status"), 1, dir, "[no-daemon]");
	assert_complaint(tool("--runtime-dir", dir, "delete", "a"), 1, dir, "[no-daemon]");
}

TEST(lost_output_is_a_failure, NEEDS_ONCE)
{
	int full = assert_sys(open("/dev/full", O_WRONLY | O_CLOEXEC));

	make_data(4096, ACCESS_ALL);
	for (const char *const *word = LIST("--help", "regions", "status"); *word; word++)
		assert_complaint(run_with(.argv = LIST(TOOL, *word), .stdio[1] = full), 1,
				 "standard output");
	assert_complaint(run_with(.argv = LIST(TOOL, "dump", "data"), .stdio[1] = full), 1,
			 "standard output", "No space");
	assert_complaint(run("sh", "-c", TOOL " dump data >&-"), 1, "standard output");
}
