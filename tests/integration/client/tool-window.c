#include "tests/integration/client/tool-helpers.h"

TEST(gives_only_its_range_and_rights)
{
	struct ibv_mr *mr = make_data(8192, ACCESS_ALL);
	struct server server = serve_data("--offset=1000", "--length=4K", "--access=remote-read");
	struct process *get = tool_ok("get", server.address, "-");

	assert_int_equal(get->out_length, 4096);
	assert_memory_equal(get->out, (char *)mr->addr + 1000, 4096);
	assert_complaint(tool("put", server.address, pattern_file(16, 2)), 1, "remote-write",
			 "[wc-region-rights]");
	assert_pattern(mr->addr, 8192, 1);
}

TEST(by_default_runs_to_the_end_with_the_regions_rights)
{
	char *bytes = make_data(8192, ACCESS_ALL)->addr;
	struct server server = serve_data("--offset=5000");

	tool_ok("put", server.address, pattern_file(3192, 2));
	assert_pattern(bytes, 5000, 1);
	assert_pattern(bytes + 5000, 3192, 2);
	assert_status(process_stop(server.process, SIGTERM), 0);
}

TEST(serve_ends_with_the_lifetime)
{
	make_data(4096, ACCESS_ALL);

	struct process *serve = tool_ok("serve", "data", "--listen=127.0.0.1:0", "--ttl=0.2");
	assert_contains(serve->out, "serving data on ");
	assert_contains(serve->err, "lifetime is over");
	assert_int_equal(daemon_status(shared_daemon())->listeners, 0);
}

TEST(cannot_exceed_its_region, NEEDS_ONCE)
{
	make_data(4096, IBV_ACCESS_REMOTE_READ);
	assert_complaint(tool("serve", "data", "--listen=127.0.0.1:0", "--offset=1", "--length=4K"),
			 1, "[bad-range]");
	assert_complaint(tool("serve", "data", "--listen=127.0.0.1:0", "--access=remote-write"), 1,
			 "remote-write", "[access-too-wide]");
}
