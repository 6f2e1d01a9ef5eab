/* domain create and domain destroy. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "tests/integration/tenant/created-helpers.h"
#include "tests/support/faulty.h"
#include "tests/support/keeper.h"

#define ME format("users=%u", geteuid())
#define OTHER_SECTION format("[domain other]\nusers = %u\n", geteuid())
#define HOST_USE(broker, key) used_of(daemon_status((broker)->daemon)->usage, key)

TEST(the_tool_creates_lists_and_destroys_one, NEEDS_LOCAL)
{
	const char *socket = scratch_path("job/broker.sock");

	start_broker(.config = "[default]\nmax-qps = 5\n");
	tool_ok("domain", "create", "my \"job\"", ME, "Max_Regions=1", format("socket=%s", socket));
	tool_ok("create", "one", "--size", "4K", "--runtime-dir", scratch_path("job"));
	assert_complaint(tool("create", "two", "--size", "4K"), 1, "max-regions for domain my");

	json_object *shown = tool_json("show", "my \"job\"");
	json_object *domain = json_member(shown, "domain", json_type_object);
	assert_string_equal(json_text(domain, "kind"), "created");
	assert_string_equal(json_text(domain, "users"), decimal(geteuid()));
	assert_string_equal(json_text(domain, "socket"), socket);
	assert_int_equal(json_number(json_member(domain, "qps", json_type_object), "limit"), 5);
	assert_non_null(json_find(shown, "regions", "name", "one"));

	setenv(WIRE_DOMAIN_VARIABLE, "my \"job\"", 1);
	assert_string_equal(json_text(tool_json("domain", "destroy", "my \"job\""), "destroyed"),
			    "my \"job\"");
	assert_false(file_exists(scratch_path("job")));
	assert_complaint(tool("domain", "destroy", "my \"job\""), 1, "[no-such-domain]");
	assert_complaint(tool("domain", "make", "x"), 2, "neither create nor destroy");
	assert_complaint(tool("domain", "create"), 2, "NAME is missing");
	assert_complaint(tool("domain", "create", "x", "max-qps"), 2, "KEY=VALUE");
	assert_complaint(tool("domain", "destroy", "x", "a=b"), 2, "too many");
}

TEST(bad_settings_get_the_configurations_messages, NEEDS_LOCAL)
{
	const char *const cases[][4] = {
		{ "x", "max-qp=1", NULL, "did you mean max-qps?" },
		{ "x", "max-pinned=lots", NULL, "max-pinned: " },
		{ "x", "max-qps=", NULL, "has no value; give it one, or leave it out" },
		{ "x", "devices=,", NULL, "fill it, or leave the key out" },
		{ "x", "max-qps=1", "max-qps=2", "already has another value; give it once" },
		{ "x", "reserve=1M", NULL, "[broker]" },
		{ "x", "users=no-such-user", NULL, "no-such-user" },
		{ "x", "socket=here.sock", NULL, "not an absolute path" },
		{ "x", "socket-mode=0600", NULL, "no socket; add one, or leave the mode out" },
		{ "x", "cgroup=job", NULL, "not an absolute path" },
		{ "x", "=1", NULL, "KEY=VALUE" },
		{ "x", "max-qps=1\n[default]", NULL, "control characters" },
		{ "root", NULL, NULL, "is a user" },
		{ "1000", NULL, NULL, "taken for a uid" },
	};

	start_broker();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_error_reply(try_create(cases[i][0], cases[i][1], cases[i][2]),
				   RBK_E_BAD_CONFIG, cases[i][3]);
	assert_error_reply(try_create("x", format("users=%05000d", 1)), RBK_E_BAD_CONFIG, "4096");
	assert_error_reply(try_create(""), RBK_E_BAD_NAME);
	assert_null(listed_domain("x"));
}

TEST(only_administrators_may_ask, NEEDS_LOCAL)
{
	struct broker *broker = start_broker();

	create_domain("job");
	for (const char *const *at = LIST(WIRE_BROKER_SOCKET, WIRE_MONITOR_SOCKET); *at; at++) {
		struct raw *raw = raw_open(broker->dir, *at);

		assert_error_reply(raw_call(raw, create_request("x", LIST())), RBK_E_PERMISSION);
		assert_error_reply(raw_call(raw, destroy_request("job")), RBK_E_PERMISSION);
	}
	/* It has no members. */
	assert_string_equal(domain_given(NULL, WIRE_BROKER_SOCKET, "job"), "");
	assert_string_equal(domain_given(NULL, WIRE_CONTROL_SOCKET, "job"), "job");
}

TEST(a_member_lands_in_the_oldest_that_lists_its_user_or_group, NEEDS_LOCAL)
{
	start_broker();
	create_domain("strangers", format("users=%u", geteuid() + 1));
	create_domain("first", format("groups=%u", getegid()));
	create_domain("second", ME);
	create_domain("third", ME, format("groups=%u", getegid()));
	for (const char *const *name = LIST("first", "second", "third"); *name; name++) {
		assert_string_equal(domain_given(NULL, WIRE_BROKER_SOCKET, ""), *name);
		destroy_domain(*name);
	}
}

TEST(destroying_ends_sessions_access_shares_and_regions)
{
	struct broker *broker = start_broker(.config = OTHER_SECTION);
	struct rbk_session *other = open_session(.domain = "other");

	create_domain("job", ME);

	struct rbk_session *job = open_session(.domain = "job");
	struct end peer = make_end(other, NULL);
	struct end served = make_end(job, NULL);

	leave_kept(job, "secret");
	leave_kept(other, "gift");
	assert_ok(rbk_region_share(job, "secret", "other", RBK_SHARE_READ_ONLY));
	assert_ok(rbk_region_share(other, "gift", "job", RBK_SHARE_READ_ONLY));
	assert_true(holds_kept(job, "gift", "other"));
	assert_ok(rbk_region_open(other, "secret", RBK_OPTS(rbk_region_opts, .owner = "job"),
				  &(struct ibv_mr *){ NULL }));
	connect_ends(&peer, &served);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &peer, &served.region), IBV_WC_SUCCESS);

	destroy_domain("job");
	assert_null(listed_domain("job"));
	assert_int_equal(HOST_USE(broker, "max-sessions"), 1);
	assert_int_equal(HOST_USE(broker, "max-qps"), 1);
	assert_int_equal(HOST_USE(broker, "max-pinned"), END_BYTES + KEPT_BYTES);
	assert_int_not_equal(attempt(IBV_WR_RDMA_READ, &peer, &served.region), IBV_WC_SUCCESS);

	create_domain("job", ME);
	job = open_session(.domain = "job");
	assert_false(holds_kept(job, "secret", NULL));
	assert_false(holds_kept(job, "gift", "other"));
	assert_false(holds_kept(other, "secret", "job"));
}

/* Its unread fd is a debt, which keeps the old domain in being. */
TEST(a_client_that_reads_nothing_holds_up_neither_the_end_nor_the_name, NEEDS_LOCAL)
{
	struct broker *broker = start_broker();
	Rbk__CreateRegion region = RBK__CREATE_REGION__INIT;

	create_domain("job", ME);

	struct raw *raw = raw_open(broker->dir, WIRE_BROKER_SOCKET);
	region.length = 4096;
	raw_send(raw, REQUEST(CREATE_REGION, create_region, &region), NULL);
	assert_true(is_readable(raw->fd, WAIT_LIMIT_MS));
	destroy_domain("job");
	assert_int_equal(HOST_USE(broker, "max-regions"), 0);
	assert_string_equal(domain_given(NULL, WIRE_CONTROL_SOCKET, "job"), "");
	create_domain("job", ME);
	assert_int_equal(used_of(listed_domain("job")->usage, "max-fds"), 0);
	raw_close(raw);
	wait_until(HOST_USE(broker, "max-fds") == 0);
}

/* Whichever of the sessions it is that the device refuses. */
TEST(destroying_fails_if_the_device_keeps_a_key, NEEDS_ONCE)
{
	use_faulty_daemon("deregistration-fails-once");
	create_domain("job", ME);
	open_session();
	make_region(open_session(), 4096, ACCESS_ALL);
	assert_error_reply(try_destroy("job"), RBK_E_DEVICE_FAILURE, "may still have access");
}

TEST(the_next_daemon_finishes_a_destruction_that_a_crash_cut_short, NEEDS_ONCE)
{
	assert_sys(setenv("RBK_FAULT_GATE", scratch_path("never"), 1));

	struct daemon *daemon = use_faulty_daemon("destruction-waits");
	struct raw *raw = raw_open(daemon->dir, WIRE_CONTROL_SOCKET);

	create_domain("job", ME);

	struct rbk_session *session = open_session();
	keep(session, "data");
	make_qp(session);
	raw_send(raw, destroy_request("job"), NULL);
	process_await_output(daemon->process, "a destruction is held");
	assert_non_null(listed_domain("job"));
	assert_false(is_readable(raw->fd, 0));
	process_stop(daemon->process, SIGKILL);

	daemon = start_daemon(.dir = daemon->dir);
	wait_until(!listed_domain("job"));
	assert_int_equal(used_of(daemon_status(daemon)->usage, "max-regions"), 0);
}

TEST(it_outlasts_a_reload_a_restart_a_crash_and_a_stop, NEEDS_ONCE)
{
	struct broker *broker = start_broker(.config = "[default]\nmax-qps = 5\n");
	const char *dir = scratch_path("job");
	const char *users = ME;
	const int signals[] = { SIGUSR2, SIGKILL, SIGTERM };

	/* They take several entries of the record. */
	for (int i = 0; i < 200; i++)
		users = format("%s,%d", users, 4000000 + i);
	create_domain("job", users, "max-cqs=3", format("socket=%s/broker.sock", dir));
	create_domain("gone", ME);
	destroy_domain("gone");
	/* With no kept region, the domain alone is reason to keep the record. */
	broker_restart(broker, SIGTERM);

	struct rbk_session *session = open_session(.dir = dir);
	leave_kept(session, "data");
	close_session(session);
	broker_configure(broker, "[default]\nmax-qps = 6\nmax-cqs = 9\n");
	tool_ok("reload");
	assert_int_equal(limit_in("job", "max-qps"), 6);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		broker_restart(broker, signals[i]);
		assert_int_equal(limit_in("job", "max-qps"), 6);
		assert_int_equal(limit_in("job", "max-cqs"), 3);
		assert_string_equal(domain_given(NULL, WIRE_BROKER_SOCKET, ""), "job");
		session = open_session(.dir = dir);
		assert_true(holds_kept(session, "data", NULL));
		close_session(session);
	}
	assert_null(listed_domain("gone"));
	destroy_domain("job");
	assert_false(file_exists(dir));

	/* With nothing left to hold, it ends by itself. */
	pid_t keeper = await_keeper(broker->daemon);
	broker_end(broker, SIGTERM);
	signal_and_await(keeper, 0);
}

static void listen_as_another_program(const char *path)
{
	int fd = assert_sys(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	copy_string(address.sun_path, sizeof(address.sun_path), path);
	assert_sys(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	assert_sys(listen(fd, 1));
}

TEST(names_and_sockets_that_are_in_use_are_refused, NEEDS_LOCAL)
{
	const char *section = format("[domain lab]\nsocket = %s\n[pods]\nsocket = %s\n",
				     scratch_path("lab.sock"), scratch_path("pods.sock"));
	struct broker *broker = start_broker(.config = section);
	const char *const taken[] = { scratch_path("lab.sock"), scratch_path("job.sock"),
				      scratch_path("stream.sock"),
				      format("%s/" WIRE_BROKER_SOCKET, broker->dir) };

	create_domain("job", format("socket=%s", taken[1]));
	listen_as_another_program(taken[2]);
	assert_error_reply(try_create("job"), RBK_E_DOMAIN_EXISTS, "destroy it");
	assert_error_reply(try_create("lab"), RBK_E_DOMAIN_EXISTS, "configuration");
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++) {
		assert_error_reply(try_create("x", format("socket=%s", taken[i])), RBK_E_IN_USE);
		assert_true(file_exists(taken[i]));
	}
	assert_error_reply(try_create("x", format("socket=%s", scratch_path("pods.sock"))),
			   RBK_E_IN_USE, "socket of [pods]");
	assert_error_reply(try_create("x", format("socket=%s/below", taken[0])), RBK_E_PERMISSION,
			   "Not a directory");
	assert_null(listed_domain("x"));
	assert_error_reply(try_destroy("lab"), RBK_E_INVALID_ARGUMENT, "remove its section");
	assert_error_reply(try_destroy(domain_given(NULL, WIRE_CONTROL_SOCKET, "")),
			   RBK_E_INVALID_ARGUMENT, "user's own");

	broker_configure(broker, "[domain job]\nusers = 0\n");
	assert_complaint(tool("reload"), 1, "the name of the created domain job");
	broker_configure(broker, format("[domain lab]\nsocket = %s\n", taken[1]));
	assert_complaint(tool("reload"), 1, "the socket of the created domain job");
	broker_configure(broker, "[domain lab]\ncgroup = /job\n");
	assert_complaint(tool("reload"), 1, "domain create");
	assert_string_equal(domain_given(scratch_path(""), "job.sock", ""), "job");
}

TEST(a_section_that_a_new_daemon_finds_takes_the_name_and_not_the_data, NEEDS_LOCAL)
{
	struct broker *broker = start_broker();

	create_domain("job", ME);
	leave_kept(open_session(), "data");
	broker_configure(broker, format("[domain job]\n%s\n", ME));
	broker_restart(broker, SIGTERM);
	assert_false(holds_kept(open_session(), "data", NULL));

	json_object *created = tool_json("domains", "--filter", "kind=created");
	const char *name = json_text(json_item(created, "domains", 0), "name");
	assert_contains(name, "job~");
	assert_true(holds_kept(open_session(.domain = name), "data", NULL));
	destroy_domain(name);
	assert_int_equal(HOST_USE(broker, "max-regions"), 0);
}

TEST(a_retired_domain_is_kept_apart_and_can_be_destroyed, NEEDS_LOCAL)
{
	struct broker *broker = start_broker(.config = OTHER_SECTION);

	leave_kept(open_session(), "data");
	broker_configure(broker, "");
	tool_ok("reload");
	create_domain("other", ME);
	assert_false(holds_kept(open_session(), "data", NULL));

	json_object *retired = tool_json("domains", "--filter", "kind=retired");
	destroy_domain(json_text(json_item(retired, "domains", 0), "name"));
	assert_int_equal(HOST_USE(broker, "max-regions"), 0);
}

TEST(a_broken_configuration_keeps_it_and_grants_nothing, NEEDS_LOCAL)
{
	struct broker *broker = start_broker();

	create_domain("job", ME, "max-sessions=4");
	broker_configure(broker, "nonsense\n");
	broker_restart(broker, SIGKILL);
	assert_string_equal(domain_given(NULL, WIRE_BROKER_SOCKET, ""), "");
	assert_int_equal(limit_in("job", "max-sessions"), 0);
	assert_error_reply(try_create("x"), RBK_E_BAD_CONFIG, "reload");
	broker_configure(broker, "");
	tool_ok("reload");
	assert_string_equal(domain_given(NULL, WIRE_BROKER_SOCKET, ""), "job");
}

static Rbk__Reply *replay(struct raw *raw, Rbk__Request *request, uint64_t id)
{
	request->replay = true;
	raw->last_id = id - 1;
	return raw_call(raw, request);
}

TEST(a_replay_neither_fails_nor_destroys_a_successor, NEEDS_LOCAL)
{
	struct broker *broker = start_broker();
	struct raw *raw = raw_connect(broker->dir, WIRE_CONTROL_SOCKET);
	Rbk__Hello hello = RBK__HELLO__INIT;

	hello.version = WIRE_VERSION;
	hello.resumable = true;
	assert_reply(raw_call(raw, REQUEST(HELLO, hello, &hello)), WELCOME);
	create_domain("old");
	assert_reply(raw_call(raw, create_request("new", LIST())), DONE);
	assert_reply(raw_call(raw, destroy_request("old")), DONE);

	uint64_t last = raw->last_id;
	create_domain("old");
	broker_restart(broker, SIGKILL);
	assert_reply(replay(raw, create_request("new", LIST()), last - 1), DONE);
	assert_reply(replay(raw, destroy_request("old"), last), DONE);
	assert_non_null(listed_domain("old"));
}

TEST(their_number_is_limited, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct raw *raw = raw_open(broker->dir, WIRE_CONTROL_SOCKET);

	for (int i = 0; i < 4096; i++)
		assert_reply(raw_call(raw, create_request(format("job-%d", i), LIST())), DONE);
	assert_error_reply(try_create("x"), RBK_E_QUOTA, "4096");
	destroy_domain("job-7");
	create_domain("x");
}
