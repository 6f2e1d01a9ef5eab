#include "tests/integration/client/tool-helpers.h"
#include "tests/support/broker.h"

#define LENGTH 4096

/* The tool's user owns "data", and may also act in the domain "guests". */
static struct ibv_mr *make_data_for_guests(void)
{
	use_own_daemon(.config = "[domain guests]\nusers = 54321\n");
	return make_data(LENGTH, IBV_ACCESS_LOCAL_WRITE);
}

static const char *owner_option(void)
{
	return format("--owner=%s",
		      json_text(json_item(tool_json("regions"), "regions", 0), "owner"));
}

TEST(a_read_only_share_can_be_dumped_and_not_loaded, NEEDS_ONCE)
{
	struct ibv_mr *mr = make_data_for_guests();
	const char *owner = owner_option();

	tool_ok("share", "data", "guests");

	struct process *dump = tool_ok("--domain=guests", "dump", "data", owner);
	assert_int_equal(dump->out_length, LENGTH);
	assert_pattern(dump->out, LENGTH, 1);
	assert_complaint(tool("--domain=guests", "load", "data", pattern_file(LENGTH, 2), owner), 1,
			 "[read-only]");
	assert_pattern(mr->addr, LENGTH, 1);
}

TEST(a_writable_share_can_be_loaded_until_it_is_withdrawn, NEEDS_ONCE)
{
	struct ibv_mr *mr = make_data_for_guests();
	const char *owner = owner_option();

	tool_ok("share", "data", "guests", "--writable");
	tool_ok("--domain=guests", "load", "data", pattern_file(LENGTH, 2), owner);
	assert_pattern(mr->addr, LENGTH, 2);
	tool_ok("unshare", "data", "guests");
	assert_complaint(tool("--domain=guests", "dump", "data", owner), 1, "[no-such-region]");
}

TEST(dump_fails_if_the_owner_deletes_the_region_meanwhile, NEEDS_ONCE)
{
	struct pipe_ends output = make_pipe();

	use_own_daemon(.config = "[domain guests]\nusers = 54321\n");
	tool_ok("create", "data", "--size=1M");
	tool_ok("share", "data", "guests");

	struct process *dump =
		start_with(.argv = LIST(TOOL, "--domain=guests", "dump", "data", owner_option()),
			   .stdio[1] = output.write);
	close(output.write);
	assert_true(is_readable(output.read, WAIT_LIMIT_MS));
	tool_ok("delete", "data");
	run_with(.argv = LIST("cat"), .stdio[0] = output.read);
	assert_complaint(dump, 1, "\"data\"", "[revoked]");
}

TEST(load_fails_if_the_region_is_revoked_meanwhile, NEEDS_ONCE)
{
	const char *bytes = make_region(open_session(), 16, 0, .name = "data")->addr;
	struct pipe_ends input = make_pipe();
	struct process *load =
		start_with(.argv = LIST(TOOL, "load", "data", "-"), .stdio[0] = input.read);

	assert_sys(write(input.write, "x", 1));
	wait_until(*bytes == 'x');
	tool_ok("revoke", "data");
	close(input.write);
	assert_complaint(load, 1, "\"data\"", "[revoked]");
}

TEST(the_environment_names_the_domain_for_every_command, NEEDS_ONCE)
{
	make_data_for_guests();
	assert_sys(setenv("RDMABROKER_DOMAIN", "guests", 1));

	const char *id = decimal(json_number(tool_json("create", "data", "--size=1"), "id"));
	assert_string_equal(only_id("regions", "name=data"), id);
	assert_int_equal(json_count(tool_json("regions", "--domain", decimal(getuid()),
					      "--filter=length=4K"),
				    "regions"),
			 1);
	assert_contains(tool_ok("revoke", "data")->out, id);
}

TEST(shares_and_show_list_a_share, NEEDS_ONCE)
{
	make_data_for_guests();
	tool_ok("share", "data", "guests", "--writable");

	json_object *share = json_item(tool_json("shares", "--filter=writable=yes"), "shares", 0);
	assert_string_equal(json_text(share, "region_name"), "data");
	assert_string_equal(json_text(share, "domain"), "guests");
	assert_int_equal(json_count(tool_json("show", "data"), "shares"), 1);
}

TEST(create_with_linger_makes_a_region_that_ends_by_itself, NEEDS_ONCE)
{
	use_own_daemon();
	assert_int_equal(
		json_number(tool_json("create", "slow", "--size=4K", "--linger=600"), "linger_ms"),
		600000);
	tool_ok("create", "brief", "--size=4K", "--linger=0.01");
	wait_until(json_count(tool_json("regions"), "regions") == 1);
	tool_ok("show", "slow");
}

TEST(serve_goes_on_through_restarts)
{
	struct broker *broker = start_broker();

	make_data(LENGTH, ACCESS_ALL);

	struct server whole = serve_data();
	struct server part = serve_data("--length=100");
	broker_restart(broker, SIGUSR2);
	broker_restart(broker, SIGKILL);
	assert_pattern(tool_ok("get", whole.address, "-")->out, LENGTH, 1);
	assert_pattern(tool_ok("get", part.address, "-")->out, 100, 1);
	assert_status(process_stop(whole.process, SIGTERM), 0);
	assert_status(process_stop(part.process, SIGTERM), 0);
}

static bool sees_a_refusal(struct process *watch, const char *name)
{
	assert_status(tool("delete", name), 1);
	process_read_output(watch);
	return strstr(watch->out, name);
}

TEST(watch_goes_on_through_a_restart, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct process *watch = start(TOOL, "watch");

	wait_until(sees_a_refusal(watch, "earlier"));
	broker_restart(broker, SIGKILL);
	wait_until(sees_a_refusal(watch, "later"));
	assert_contains(assert_status(process_stop(watch, SIGINT), 0)->err, "the daemon restarted");
}
