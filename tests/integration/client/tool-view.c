#include "tests/integration/client/tool-helpers.h"

#define names(...) tool_ok("regions", "-o", "name", "--no-headings", __VA_ARGS__)->out

static void make_three_regions(void)
{
	struct rbk_session *session = open_session();

	make_region(session, 4096, ACCESS_ALL, .name = "cache-a");
	make_region(session, 8192, IBV_ACCESS_LOCAL_WRITE, .name = "cache-b");
	make_region(session, 8192, ACCESS_ALL, .name = "journal");
}

TEST(filters_take_globs_sizes_and_flags, NEEDS_ONCE)
{
	make_three_regions();
	assert_string_equal(names("--filter=name=cache-*"), "cache-a\ncache-b\n");
	assert_string_equal(names("--filter=name=cache"), "");
	assert_string_equal(names("--filter=LENGTH=8K"), "cache-b\njournal\n");
	assert_string_equal(names("--filter=access=remote-read"), "cache-a\njournal\n");
	assert_string_equal(names("--filter=length=8192", "--filter=name=c*"), "cache-b\n");
}

TEST(an_access_filter_takes_what_the_access_option_does, NEEDS_ONCE)
{
	make_three_regions();
	for (const char *const *value = LIST("remote_write", "IBV_ACCESS_REMOTE_WRITE", "remote_*",
					     "remote-read,local-write");
	     *value; value++)
		assert_string_equal(names(format("--filter=access=%s", *value)),
				    "cache-a\njournal\n");
	assert_string_equal(names("--filter=access=none"), "");
	assert_string_equal(names("--filter=access=local-write,mw-bind"), "");
	assert_complaint(tool("regions", "--filter=access=remote-wirte"), 2, "\"remote-wirte\"");
	assert_complaint(tool("regions", "--filter=kept=maybe"), 2, "\"maybe\"", "yes or no");
}

TEST(columns_come_as_chosen, NEEDS_ONCE)
{
	make_three_regions();
	assert_string_equal(tool_ok("regions", "-o", "LENGTH,name", "--filter=name=j*")->out,
			    "LENGTH NAME\n 8 KiB journal\n");
	assert_string_equal(
		tool_ok("regions", "--columns=length", "--json", "--filter=name=j*")->out,
		"{\"regions\": [\n  { \"length\": 8192 }\n]}\n");
	assert_lacks(tool_ok("regions")->out, "PAGE_SIZE");
	assert_contains(tool_ok("regions", "-o", "+page-size")->out, "RKEY", "PAGE_SIZE");
	assert_contains(tool_ok("regions", "-o", "all")->out, "LKEY", "GENERATION");
}

TEST(an_error_lists_the_columns, NEEDS_ONCE)
{
	assert_complaint(tool("clients", "-o", "id,owner"), 2, "\"owner\"", "pid, command");
	assert_complaint(tool("windows", "--filter", "size=1"), 2, "\"size\"", "offset, length");
	assert_complaint(tool("qps", "--filter", "state"), 2, "COLUMN=VALUE");
	assert_complaint(tool("qps", "-o"), 2, "--columns needs a value");
	assert_complaint(tool("qps", "-o", ","), 2, "not a column");
	assert_complaint(tool("metrics", "--json"), 2, "does not take --json");
	assert_contains(tool_ok("domains", "--help")->out, "Columns:", "queue_memory");
}

TEST(devices_agrees_with_the_library)
{
	struct rbk_device_info info = device_info(open_session());
	json_object *device =
		json_item(tool_json("devices", "--device", test_device()), "devices", 0);

	assert_string_equal(json_text(device, "name"), test_device());
	assert_string_equal(json_text(device, "state"), "active");
	assert_int_equal(json_number(device, "max_message_length"), info.max_message_length);
	/* An iWARP port's only GID is its link address. */
	assert_contains(json_joined(device, "gids"),
			device_is_iwarp() ? "::"
					  : format("::ffff:%s", json_text(device, "address")));
}

TEST(domains_gives_use_against_quota, NEEDS_ONCE)
{
	use_own_daemon(.config = "[default]\nmax-regions = 7\nmax-pinned = 1M\n");
	make_three_regions();

	json_object *domain = json_item(tool_json("domains"), "domains", 0);
	json_object *pinned = json_member(domain, "pinned", json_type_object);
	assert_int_equal(json_number(pinned, "used"), 20 * KIB);
	assert_int_equal(json_number(pinned, "limit"), MIB);
	assert_contains(tool_ok("domains")->out, " 3/7 ", " 20 KiB/1 MiB ");
}

TEST(clients_leaves_out_the_tool_and_those_not_on_the_device, NEEDS_ONCE)
{
	open_session();
	make_data(4096, ACCESS_ALL);
	assert_int_equal(json_count(tool_json("clients"), "clients"), 2);

	json_object *users = tool_json("clients", "--device", test_device());
	assert_int_equal(json_count(users, "clients"), 1);
	assert_int_equal(json_number(json_item(users, "clients", 0), "pid"), getpid());
	assert_int_equal(json_number(json_item(users, "clients", 0), "regions"), 1);
}

TEST(a_domain_may_be_given_by_uid, NEEDS_ONCE)
{
	make_data(4096, ACCESS_ALL);
	assert_string_equal(names("--domain", decimal(getuid())), "data\n");
	assert_string_equal(names("--domain", decimal(OTHER_UID)), "");
}

TEST(show_says_who_holds_a_region_and_its_window, NEEDS_ONCE)
{
	make_data(8192, ACCESS_ALL);

	const char *pid = decimal((uint64_t)serve_data("--offset=1000", "--ttl=600").process->pid);
	json_object *region = tool_json("show", "data");
	assert_int_equal(json_count(region, "holders"), 2);
	assert_string_equal(json_text(json_find(region, "holders", "pid", pid), "command"), TOOL);
	assert_in_range(json_number(json_item(region, "windows", 0), "expires_in_ms"), 1, 600000);

	json_object *window = tool_json("show", only_id("windows", "offset=1000"));
	assert_string_equal(json_text(window, "kind"), "window");
	assert_int_equal(json_count(window, "holders"), 1);
	assert_non_null(json_find(window, "holders", "pid", pid));
	assert_contains(tool_ok("show", "data")->out, "8 KiB", "holders:", pid);
}

TEST(show_finds_clients_qps_and_domains_by_id, NEEDS_ONCE)
{
	struct pair pair = make_pair(NULL);
	json_object *client = tool_json("show", only_id("clients", "qps=2"));
	json_object *qp = tool_json("show", only_id("qps", format("qpn=%u", pair.a.qp->qp_num)));
	json_object *domain = tool_json("show", only_id("domains", "qps=2"));

	assert_int_equal(json_count(client, "qps"), 2);
	assert_int_equal(json_count(client, "holds"), 2);
	assert_int_equal(json_number(json_item(qp, "holders", 0), "pid"), getpid());
	assert_int_equal(json_number(json_item(domain, "holders", 0), "pid"), getpid());
	assert_complaint(tool("show", "999999999"), 1, "999999999", "[bad-handle]");
	assert_complaint(tool("show", "absent"), 1, "\"absent\"", "[no-such-region]");
}

/* More than the tool prints at once, and a page of the daemon's besides. */
#define MANY_REGIONS 1400

static void make_many_regions(const struct daemon *daemon)
{
	struct raw *raw = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__CreateRegion *region = MESSAGE(CreateRegion, create_region, .length = 1);

	for (int i = 0; i < MANY_REGIONS; i++)
		assert_reply(raw_call(raw, REQUEST(CREATE_REGION, create_region, region)), REGION);
}

/* The region made in the middle of the listing is at its end, so each came in that order. */
TEST(a_long_listing_streams_and_stalls_nobody, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct pipe_ends ends = make_pipe();

	make_many_regions(use_own_daemon());

	struct process *listing =
		start_with(.argv = LIST(TOOL, "regions", "--json"), .stdio[1] = ends.write);
	close(ends.write);
	assert_true(is_readable(ends.read, WAIT_LIMIT_MS));
	make_data(4096, ACCESS_ALL);
	assert_false(process_has_ended(listing));

	json_object *all = json_parse(run_with(.argv = LIST("cat"), .stdio[0] = ends.read)->out);
	assert_status(process_wait(listing), 0);
	assert_int_equal(json_count(all, "regions"), MANY_REGIONS + 1);
	assert_string_equal(json_text(json_item(all, "regions", MANY_REGIONS), "name"), "data");

	const char *text = tool_ok("regions")->out;
	assert_int_equal(count_of(text, "\n"), MANY_REGIONS + 2);
	assert_int_equal(count_of(text, "LENGTH"), 1);
}
