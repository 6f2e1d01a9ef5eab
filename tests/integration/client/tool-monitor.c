#include "tests/integration/client/tool-helpers.h"

static void be_refused(struct rbk_session *session, const char *name)
{
	assert_refused(rbk_region_delete(session, name), ENOENT, RBK_E_NO_SUCH_REGION, name);
}

TEST(errors_says_who_and_why, NEEDS_ONCE)
{
	use_own_daemon(.config = "[default]\nmax-pinned = 4K\n");

	struct process *create = assert_status(tool("create", "big", "--size=8K"), 1);
	json_object *error = json_item(tool_json("errors"), "errors", 0);
	assert_int_equal(json_number(error, "pid"), create->pid);
	assert_int_equal(json_number(error, "uid"), getuid());
	assert_string_equal(json_text(error, "command"), TOOL);
	assert_string_equal(json_text(error, "operation"), "create_region");
	assert_contains(json_text(error, "message"), "max-pinned", "4 KiB", "8 KiB");
	assert_contains(tool_ok("errors")->out, decimal((uint64_t)create->pid), "max-pinned");
}

TEST(the_log_limits_refusals_for_each_client, NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon();
	struct rbk_session *noisy = open_session();

	for (int i = 0; i < 60; i++)
		be_refused(noisy, "noise");
	be_refused(open_session(), "whisper");
	assert_in_range(count_of(daemon_log(daemon), "\"noise\""), 1, 20);
	assert_int_equal(count_of(daemon_log(daemon), "\"whisper\""), 1);

	json_object *errors = tool_json("errors", "--filter=message=*noise*");
	assert_int_equal(json_count(errors, "errors"), 1);
	assert_int_equal(json_number(json_item(errors, "errors", 0), "count"), 60);
}

static bool sees_a_refusal(struct process *watch, struct rbk_session *session)
{
	be_refused(session, "probe");
	process_read_output(watch);
	return strstr(watch->out, "probe");
}

static struct process *await_watching(struct process *watch)
{
	struct rbk_session *session = open_session();

	wait_until(sees_a_refusal(watch, session));
	return watch;
}

TEST(watch_prints_each_event_as_it_happens, NEEDS_ONCE)
{
	struct process *watch = await_watching(start(TOOL, "watch"));
	uint64_t id = region_info(make_data(4096, ACCESS_ALL)).id;

	assert_contains(
		process_await_output(watch, format(" region-created object=%s ", decimal(id))),
		format("pid=%d", getpid()), ": data\n");
	assert_string_equal(assert_status(process_stop(watch, SIGINT), 0)->err, "");
}

TEST(watch_gives_filtered_json_lines, NEEDS_ONCE)
{
	struct process *watch =
		await_watching(start(TOOL, "watch", "--json", "--filter=kind=refused"));

	be_refused(open_session(), "la\"st");
	process_await_output(watch, "la\\\"st");

	char *rest = assert_status(process_stop(watch, SIGTERM), 0)->out;
	for (char *line; (line = strsep(&rest, "\n")) && rest;)
		assert_string_equal(json_text(json_parse(line), "code"), "no-such-region");
}

TEST(watch_fails_when_the_daemon_stops, NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon();
	struct process *watch = await_watching(start(TOOL, "watch"));

	daemon_stop(daemon);
	assert_contains(assert_status(process_wait(watch), 1)->err, "daemon");
}

TEST(metrics_are_right_and_pass_promtool, NEEDS_LOCAL | NEEDS_ONCE)
{
	use_own_daemon(.config =
			       format("[domain a\"b\\c]\nusers = %u\nmax-regions = 5\n", getuid()));

	struct rbk_session *session = open_session(.domain = "a\"b\\c");
	make_region(session, 8192, ACCESS_ALL);
	be_refused(session, "absent");

	const char *text = tool_ok("metrics")->out;
	assert_contains(text, "\nrdmabroker_host_pinned_bytes 8192\n",
			"\nrdmabroker_domain_regions{domain=\"a\\\"b\\\\c\"} 1\n",
			"\nrdmabroker_domain_regions_limit{domain=\"a\\\"b\\\\c\"} 5\n",
			"\nrdmabroker_refusals_total{code=\"no-such-region\"} 1\n",
			"\nrdmabroker_device_up{device=\"local\"} 1\n");
	assert_lacks(text, "key");
	assert_status(run_with(.argv = LIST("promtool", "check", "metrics"), .input = text), 0);
}
