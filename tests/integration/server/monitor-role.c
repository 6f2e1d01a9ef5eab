/* monitor.sock: it shows every domain and no keys, and changes nothing. */
#include <ctype.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/integration/client/tool-helpers.h"

#define TEAM_CONFIG format("[domain team]\nusers = %u\n", getuid())

/* The option by which the tool finds monitor.sock alone, as a member of its group does. */
static const char *as_monitor(const struct daemon *daemon)
{
	assert_sys(symlink(format("%s/" WIRE_MONITOR_SOCKET, daemon->dir),
			   scratch_path(WIRE_MONITOR_SOCKET)));
	return format("--runtime-dir=%s", scratch_path(""));
}

static bool only_looks(const char *request)
{
	return strstr(" hello goodbye ping cancel get_status list watch ", format(" %s ", request));
}

TEST(every_request_that_does_more_than_look_is_refused, NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon();
	uint64_t region = region_info(make_data(4096, ACCESS_ALL)).id;
	struct raw *raw = raw_open(daemon->dir, WIRE_MONITOR_SOCKET);
	unsigned int refused = 0;

	for (unsigned int i = 0; i < rbk__request__descriptor.n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &rbk__request__descriptor.fields[i];
		Rbk__Request request = RBK__REQUEST__INIT;

		if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || only_looks(field->name))
			continue;

		const ProtobufCMessageDescriptor *type = field->descriptor;
		CLEANUP(free_pointer) void *body = malloc(type->sizeof_message);
		protobuf_c_message_init(type, body);
		if (type == &rbk__target__descriptor)
			((Rbk__Target *)body)->id = region;
		request.body_case = (Rbk__Request__BodyCase)field->id;
		request.ping = body;
		assert_error_reply(raw_call(raw, &request), RBK_E_PERMISSION, "read-only",
				   field->name);
		refused++;
	}
	assert_true(refused > 50);
	assert_reply(raw_call(raw, REQUEST(PING, ping, EMPTY)), DONE);
	assert_reply(raw_call(raw, REQUEST(CANCEL, cancel, TARGET(1))), DONE);
	assert_reply(raw_call(raw, REQUEST(WATCH, watch, EMPTY)), DONE);
	assert_int_equal(assert_reply(raw_call(raw, REQUEST(GET_STATUS, get_status, EMPTY)), STATUS)
				 ->status->regions,
			 1);
	assert_reply(raw_call(raw, REQUEST(GOODBYE, goodbye, EMPTY)), DONE);
}

TEST(monitors_make_no_domain_and_keep_no_administrator_out, NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon();
	const char *monitor = as_monitor(daemon);
	struct stat status;

	assert_sys(stat(scratch_path(WIRE_MONITOR_SOCKET), &status));
	assert_int_equal(status.st_mode & S_IRWXO, 0);
	wait_until(json_count(tool_json(monitor, "domains"), "domains") == 0);
	for (int i = 0; i < 63; i++)
		raw_open(daemon->dir, WIRE_MONITOR_SOCKET);
	raw_connect(daemon->dir, WIRE_MONITOR_SOCKET);
	assert_complaint(tool(monitor, "status"), 1, "monitor socket", "64");
	assert_int_equal(daemon_status(daemon)->sessions, 0);
}

static bool has_key(const char *text, uint32_t key)
{
	const char *word = format("%#x", key);

	for (; (text = strstr(text, word)); text++)
		if (!isxdigit((unsigned char)text[strlen(word)]))
			return true;
	return false;
}

/* Such as "rkey": 5, of any column whose name ends in "key". */
static bool has_json_key(const char *text)
{
	while ((text = strstr(text, "key\":")))
		if (strtoul(text += strlen("key\":"), NULL, 10))
			return true;
	return false;
}

static void assert_hidden(const char *monitor, const char *command, const char *argument,
			  uint32_t key)
{
	assert_true(has_key(tool_ok(command, argument)->out, key));

	const char *text = tool_ok(monitor, command, argument)->out;
	assert_contains(text, "team");
	assert_false(has_key(text, key));

	text = tool_ok(monitor, command, argument, "--json")->out;
	assert_contains(text, "rkey");
	assert_false(has_json_key(text));
}

TEST(a_monitor_who_is_a_client_too_can_have_their_own_keys, NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon(.config = TEAM_CONFIG);
	const char *both = as_monitor(daemon);

	assert_sys(symlink(format("%s/" WIRE_BROKER_SOCKET, daemon->dir),
			   scratch_path(WIRE_BROKER_SOCKET)));
	assert_true(has_json_key(tool_ok(both, "create", "mine", "--size=4K", "--json")->out));
	assert_false(has_json_key(tool_ok(both, "regions", "--json")->out));
	assert_true(has_json_key(tool_ok(both, "regions", "--own", "--json")->out));
	assert_true(has_json_key(tool_ok(both, "show", "mine", "--own", "--json")->out));
}

/* That is also what makes `watch` wait for the next daemon. */
TEST(a_monitor_is_told_that_the_daemon_is_gone, NEEDS_ONCE | NEEDS_ROOT)
{
	struct daemon *daemon = use_own_daemon();

	assert_sys(chmod(format("%s/" WIRE_MONITOR_SOCKET, daemon->dir), 0666));
	assert_sys(chmod(format("%s/" WIRE_BROKER_SOCKET, daemon->dir), 0600));
	assert_status(tool_as_other("status"), 0);
	assert_sys(kill(daemon->process->pid, SIGKILL));
	process_wait(daemon->process);
	assert_complaint(tool_as_other("status"), 1, "no daemon answers");
	assert_complaint(tool_as_other("top", "--count=1"), 1, "no daemon answers");
}

static bool sees_a_refusal(struct process *watch, struct rbk_session *session)
{
	rbk_region_delete(session, "absent");
	process_read_output(watch);
	return strstr(watch->out, "absent");
}

TEST(it_shows_every_domain_and_no_key)
{
	const char *monitor = as_monitor(use_own_daemon(.config = TEAM_CONFIG));
	struct rbk_session *session = open_session();
	struct process *watch = start(TOOL, monitor, "watch");
	struct rbk_window *window;
	struct rbk_descriptor narrow;
	struct ibv_mr *own;

	wait_until(sees_a_refusal(watch, session));

	struct pair pair = make_pair(NULL);
	struct ibv_mr *mr = make_region(session, 8192, ACCESS_ALL, .name = "data");
	assert_ok(rbk_window_create(mr, 0, 4096, IBV_ACCESS_REMOTE_READ, NULL, &window));
	assert_ok(rbk_window_describe(window, &narrow));
	assert_hidden(monitor, "regions", "--columns=all", mr->rkey);
	assert_hidden(monitor, "windows", "--columns=all", narrow.rkey);
	assert_hidden(monitor, "show", "data", narrow.rkey);
	if (test_datapath() == RBK_DATAPATH_DIRECT || strcmp(test_device(), "local") == 0) {
		void *bytes = make_pattern(64, 1);

		assert_ok(
			rbk_memory_register(mr->pd, bytes, 64, (uintptr_t)bytes, ACCESS_ALL, &own));
		assert_hidden(monitor, "memory", "--columns=all", own->rkey);
	}

	/* A refusal that is about a key. */
	struct rbk_descriptor stale = describe(mr);
	assert_ok(rbk_window_revoke(window));
	stale.generation++;
	assert_true(rbk_descriptor_check(session, &stale) < 0);
	assert_access_fails(IBV_WR_RDMA_READ, &pair.a, &stale);
	assert_false(has_key(process_await_output(watch, "stale"), mr->rkey));
	assert_contains(watch->out, "domain=team", "window-created");
	assert_false(has_key(watch->out, mr->rkey) || has_key(watch->out, narrow.rkey));

	const char *errors = tool_ok(monitor, "errors", "--columns=all")->out;
	assert_contains(errors, "team", "stale");
	assert_false(has_key(errors, mr->rkey));
}
