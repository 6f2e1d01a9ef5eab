/* Checking the file, and reading it again. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/integration/region/kept-helpers.h"

#define TWO_ERRORS "[default]\nmax-region = 5\n\nmax-pinned = 1,5G\n"

static const char *write_config(const char *name, const char *text)
{
	return scratch_file(name, text, strlen(text));
}

static Rbk__Reply *reload(const struct daemon *daemon, const char *text)
{
	write_config(basename(daemon->config_path), text);
	return raw_call(raw_open(daemon->dir, WIRE_CONTROL_SOCKET), REQUEST(RELOAD, reload, EMPTY));
}

TEST(check_config_gives_each_error_with_file_and_line, NEEDS_ONCE)
{
	const char *path = write_config("bad.conf", TWO_ERRORS "\033[2J = 1\n");
	struct process *check = run("rdmabrokerd", "--check-config", "--config", path);

	assert_contains(assert_status(check, 1)->err, format("%s:2: ", path),
			"did you mean max-regions?", format("%s:4: ", path), "\\x1b[2j");
	assert_string_equal(check->out, "");
}

TEST(check_config_knows_the_daemons_own_sockets, NEEDS_ONCE)
{
	const char *path = write_config("own.conf", "[domain a]\nsocket = /none//control.sock\n"
						    "[domain b]\nsocket = /none/b/broker.sock\n");
	struct process *check =
		run("rdmabrokerd", "--check-config", "--config", path, "--runtime-dir", "/none/");

	assert_contains(assert_status(check, 1)->err, format("%s:2: ", path), "daemon's own");
	assert_lacks(check->err, ":4: ");
}

TEST(the_sample_is_correct_with_its_examples_switched_on, NEEDS_ONCE)
{
	char *text = read_file(source_path("systemd/rdmabroker.conf"), NULL);

	for (char *at = text; (at = strstr(at, "\n#")); at++)
		if (at[2] != ' ' && at[2] != '\n')
			at[1] = ' ';
	assert_contains(text, "\n [broker]\n");
	assert_contains(run_ok("rdmabrokerd", "--check-config", write_config("on.conf", text))->out,
			"no mistakes");
}

TEST(a_daemon_does_not_start_with_an_error, NEEDS_ONCE)
{
	struct daemon *daemon = spawn_daemon(.config = TWO_ERRORS);

	assert_contains(assert_status(daemon->process, 1)->err, ".conf:2: ", ".conf:4: ");
}

TEST(sighup_applies_to_open_sessions, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("[default]\nmax-regions = 0");
	struct rbk_session *session = open_session();

	assert_int_equal(try_region(session, 1), -EDQUOT);
	write_config(basename(daemon->config_path), "[default]\nmax-regions = 1");
	assert_sys(kill(daemon->process->pid, SIGHUP));
	process_await_output(daemon->process, "reloaded");
	assert_ok(try_region(session, 1));
}

TEST(a_reload_follows_the_drop_in_files, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("[default]\nmax-regions = 0");
	struct rbk_session *session = open_session();
	const char *name = format("%s.d/more.conf", basename(daemon->config_path));

	assert_sys(mkdir(format("%s.d", daemon->config_path), 0755));

	const char *path = write_config(name, "[default]\nmax-regions = 5");
	assert_contains(run_ok("rdmabrokerd", "--check-config", daemon->config_path)->out,
			format("%s: no mistakes", path));
	run_ok("rdmabrokerctl", "reload");
	assert_ok(try_region(session, 1));

	write_config(name, TWO_ERRORS);
	assert_contains(assert_status(run("rdmabrokerctl", "reload"), 1)->err,
			format("%s:2: ", path));
	assert_ok(try_region(session, 1));

	assert_sys(unlink(path));
	run_ok("rdmabrokerctl", "reload");
	assert_int_equal(try_region(session, 1), -EDQUOT);
}

TEST(a_bad_file_keeps_the_old_policy, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("[default]\nmax-regions = 0");

	assert_error_reply(reload(daemon, TWO_ERRORS "max-regions = 9"), RBK_E_BAD_CONFIG,
			   ".conf:2: ", "--check-config");
	assert_contains(daemon_log(daemon), ".conf:4: ", "old policy stays");
	assert_int_equal(try_region(open_session(), 1), -EDQUOT);
	assert_reply(reload(daemon, ""), DONE);
	assert_ok(try_region(open_session(), 1));
}

TEST(a_lowered_quota_evicts_nothing)
{
	struct daemon *daemon = use_policy("");
	struct pair pair = make_pair(NULL);
	uint64_t regions = daemon_status(daemon)->regions;

	assert_reply(reload(daemon, "[default]\nmax-regions=0\nmax-qps=0\nmax-pinned=0"), DONE);
	assert_data_moves(&pair);
	assert_int_equal(daemon_status(daemon)->regions, regions);
	assert_refused(try_region(open_session(), 1), EDQUOT, RBK_E_QUOTA, "max-pinned", "is 0 B");
}

TEST(rights_that_are_now_forbidden_get_no_new_key, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("");
	struct rbk_session *session = open_session();
	struct rbk_descriptor before = leave_kept(session, "cache");
	struct ibv_mr *mr;

	assert_reply(reload(daemon, "[default]\nallow-access = local-write"), DONE);
	assert_refused(rbk_region_open(session, "cache",
				       RBK_OPTS(rbk_region_opts, .flags = RBK_REGION_FRESH_RKEY),
				       &mr),
		       EACCES, RBK_E_POLICY, "allow-access");
	assert_same_descriptor(describe(open_region(session, "cache")), before);
}

TEST(a_device_that_is_no_longer_listed_takes_nothing_new, NEEDS_ONCE)
{
	struct daemon *daemon = start_daemon(.device = "", .datapath = "auto",
					     .config = "[broker]\ndevices = local");

	daemon_use(daemon);

	struct pair pair = make_pair(NULL);
	assert_reply(reload(daemon, "[broker]\ndevices = absent0"), DONE);
	assert_refused(try_region(pair.a.session, 1), ENODEV, RBK_E_NO_DEVICE, "no longer");
	assert_int_equal(try_region(open_session(), 1), -ENODEV);
	assert_data_moves(&pair);
	assert_reply(reload(daemon, "[broker]\ndevices = local"), DONE);
	assert_ok(try_region(pair.a.session, 1));
}

TEST(domain_sockets_come_change_and_go, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("");
	const char *dir = scratch_path("box");
	const char *path = scratch_path("box/broker.sock");
	struct stat status;

	assert_reply(reload(daemon, format("[domain box]\nsocket = %s", path)), DONE);
	assert_string_equal(domain_of(dir, ""), "box");

	struct rbk_session *session = open_session(.dir = dir);
	assert_reply(reload(daemon, format("[domain crate]\nsocket=%s\nsocket-mode=660", path)),
		     DONE);
	assert_string_equal(domain_of(dir, ""), "crate");
	assert_sys(stat(path, &status));
	assert_int_equal(status.st_mode & 0777, 0660);

	assert_reply(reload(daemon, ""), DONE);
	assert_false(file_exists(path));
	assert_ok(try_region(session, 1));
}

TEST(a_socket_that_cannot_be_made_fails_the_whole_reload, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("");
	const char *good = scratch_path("good.sock");
	const char *taken = write_config("taken", "precious");

	assert_error_reply(reload(daemon, format("[default]\nmax-regions = 0\n"
						 "[domain box]\nsocket = %s\n"
						 "[domain crate]\nsocket = %s\n",
						 good, taken)),
			   RBK_E_IN_USE, taken);
	assert_false(file_exists(good));
	assert_string_equal(read_file(taken, NULL), "precious");
	assert_ok(try_region(open_session(), 1));
}

TEST(a_domain_cannot_take_the_daemons_own_socket, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("");
	const char *text = format("[domain box]\nsocket = %s/broker.sock", daemon->dir);

	assert_error_reply(reload(daemon, text), RBK_E_BAD_CONFIG, ":2: ", "broker.sock");
	assert_string_not_equal(domain_of(NULL, ""), "box");
}

TEST(a_former_member_keeps_its_session_and_gets_no_new_one, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy(format("[domain team]\nusers = %u", geteuid()));
	struct rbk_session *session = open_session();

	assert_reply(reload(daemon, format("[domain team]\nusers = %u", OTHER_UID)), DONE);
	assert_ok(try_region(session, 1));
	assert_refused(try_session(NULL, "team"), EACCES, RBK_E_PERMISSION);
}

TEST(a_removed_domain_does_not_gain_the_default_quota, NEEDS_ONCE)
{
	struct daemon *daemon =
		use_policy(format("[domain team]\nusers = %u\nmax-regions = 0", geteuid()));
	struct rbk_session *session = open_session();

	assert_reply(reload(daemon, ""), DONE);
	assert_int_equal(try_region(session, 1), -EDQUOT);
}
