/* A named domain's data stays with those whom it was defined for. */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"

/* The caller is in each version of the domain, so that these tests need no other user. */
#define OLD_MEMBERS format("users = %u", geteuid())
#define NEW_MEMBERS format("groups = %u", getegid())

enum change {
	BY_RELOAD,
	BY_CRASH,
	BY_STOP,
};

static const char *with_pod(const char *lines)
{
	const char *other = format("[domain other]\nusers = %u\n", geteuid());

	return lines ? format("%s[domain pod1]\n%s\n", other, lines) : other;
}

/* NULL removes the section. */
static void define(struct broker *broker, enum change how, const char *lines)
{
	broker_configure(broker, with_pod(lines));
	if (how == BY_RELOAD)
		tool_ok("reload");
	else
		broker_restart(broker, how == BY_CRASH ? SIGKILL : SIGTERM);
}

static int try_open(struct rbk_session *session, const char *name, const char *owner)
{
	struct ibv_mr *mr;
	int result = rbk_region_open(session, name, RBK_OPTS(rbk_region_opts, .owner = owner), &mr);

	if (result == 0) {
		assert_pattern(mr->addr, KEPT_BYTES, 1);
		assert_ok(rbk_region_release(mr));
	}
	return result;
}

/* pod1 keeps "secret", and shares it with the domain "other", which shares "gift" with pod1. */
static struct broker *start_pod(const char *lines, const char *dir)
{
	struct broker *broker = start_broker(.config = with_pod(lines));
	struct rbk_session *pod = open_session(.dir = dir, .domain = "pod1");
	struct rbk_session *other = open_session(.domain = "other");

	leave_kept(pod, "secret");
	leave_kept(other, "gift");
	assert_ok(rbk_region_share(pod, "secret", "other", RBK_SHARE_READ_ONLY));
	assert_ok(rbk_region_share(other, "gift", "pod1", RBK_SHARE_READ_ONLY));
	assert_int_equal(try_open(pod, "secret-plan", NULL), -ENOENT);
	close_session(pod);
	close_session(other);
	return broker;
}

static void assert_pod_finds(const char *dir, int result)
{
	struct rbk_session *pod = open_session(.dir = dir, .domain = "pod1");
	struct rbk_session *other = open_session(.domain = "other");

	assert_int_equal(try_open(pod, "secret", NULL), result);
	assert_int_equal(try_open(pod, "gift", "other"), result);
	assert_int_equal(try_open(other, "secret", "pod1"), result);
	close_session(pod);
	close_session(other);
}

/* Gives its name. */
static const char *assert_one_retired(void)
{
	json_object *retired = tool_json("domains", "--filter", "retired=yes");

	assert_int_equal(json_count(retired, "domains"), 1);
	return json_text(json_item(retired, "domains", 0), "name");
}

/* An administrator finds the bytes in the retired domain. Gives its name. */
static const char *assert_rescuable(void)
{
	const char *name = assert_one_retired();

	assert_contains(tool_ok("regions", "--domain", name)->out, "secret");
	assert_file_pattern(tool_ok("dump", "secret", "--domain", name)->out_path, KEPT_BYTES, 1);
	return name;
}

static void assert_starts_empty(const char *dir)
{
	for (const char *const *listing = LIST("regions", "shares", "errors"); *listing; listing++)
		assert_string_equal(tool_ok(*listing, "--domain", "pod1", "--no-headings")->out,
				    "");
	assert_pod_finds(dir, -ENOENT);
	assert_contains(assert_rescuable(), "pod1~");
}

static void remove_and_give_to_others(enum change how)
{
	struct broker *broker = start_pod(OLD_MEMBERS, NULL);

	define(broker, how, NULL);
	assert_string_equal(assert_rescuable(), "pod1");
	define(broker, how, NEW_MEMBERS);
	assert_contains(daemon_log(broker->daemon), "has moved to the domain pod1~");
	assert_starts_empty(NULL);
}

TEST(a_name_that_comes_back_for_others_starts_empty, NEEDS_ONCE)
{
	remove_and_give_to_others(BY_RELOAD);
}

TEST(so_it_does_if_each_edit_is_read_by_a_new_daemon, NEEDS_ONCE)
{
	remove_and_give_to_others(BY_CRASH);
}

TEST(so_it_does_if_the_daemon_is_stopped_for_each_edit, NEEDS_ONCE)
{
	remove_and_give_to_others(BY_STOP);
}

TEST(replacing_the_members_starts_empty_until_it_is_undone, NEEDS_ONCE)
{
	struct broker *broker = start_pod(OLD_MEMBERS, NULL);

	define(broker, BY_STOP, NEW_MEMBERS);
	assert_starts_empty(NULL);

	const char *name = assert_rescuable();
	define(broker, BY_CRASH, NEW_MEMBERS);
	assert_string_equal(assert_rescuable(), name);
	assert_pod_finds(NULL, -ENOENT);
	define(broker, BY_RELOAD, OLD_MEMBERS);
	assert_pod_finds(NULL, 0);
}

TEST(a_new_daemon_that_reads_the_undoing_brings_the_domain_back, NEEDS_ONCE)
{
	struct broker *broker = start_pod(OLD_MEMBERS, NULL);

	for (enum change how = BY_CRASH; how <= BY_STOP; how++) {
		define(broker, how, NEW_MEMBERS);
		assert_pod_finds(NULL, -ENOENT);
		define(broker, how, OLD_MEMBERS);
		assert_pod_finds(NULL, 0);
		broker_restart(broker, SIGKILL);
		assert_pod_finds(NULL, 0);
	}
}

TEST(replacing_one_of_two_members_is_a_new_definition_too, NEEDS_ONCE)
{
	struct broker *broker = start_pod(format("%s, %u", OLD_MEMBERS, OTHER_UID), NULL);

	define(broker, BY_RELOAD, format("%s, %u", OLD_MEMBERS, THIRD_UID));
	assert_starts_empty(NULL);
	tool_ok("delete", "secret", "--domain", assert_rescuable());
	tool_ok("unshare", "gift", assert_one_retired(), "--domain", "other");
	wait_until(json_count(tool_json("domains", "--filter", "retired=yes"), "domains") == 0);
}

TEST(adding_or_removing_members_or_changing_limits_keeps_the_data, NEEDS_ONCE)
{
	struct broker *broker = start_pod(OLD_MEMBERS, NULL);

	for (enum change how = BY_RELOAD; how <= BY_STOP; how++) {
		define(broker, how, format("%s, %u\n%s", OLD_MEMBERS, OTHER_UID, NEW_MEMBERS));
		assert_pod_finds(NULL, 0);
		define(broker, how, format("%s\nmax-qps = 1", OLD_MEMBERS));
		assert_pod_finds(NULL, 0);
		define(broker, how, NULL);
		define(broker, how, OLD_MEMBERS);
		assert_pod_finds(NULL, 0);
	}
}

TEST(more_members_than_the_record_lists_keep_their_data, NEEDS_ONCE)
{
	const char *members = OLD_MEMBERS;

	for (unsigned i = 1; i < 256; i++)
		members = format("%s,%u", members, 4000000000U + i);

	struct broker *broker = start_pod(members, NULL);
	define(broker, BY_CRASH, members);
	assert_pod_finds(NULL, 0);
	define(broker, BY_CRASH, NEW_MEMBERS);
	assert_starts_empty(NULL);
}

TEST(a_socket_that_comes_back_leads_to_a_new_domain, NEEDS_ONCE)
{
	const char *dir = scratch_path("pod");
	const char *socket = format("socket = %s/broker.sock", dir);
	struct broker *broker = start_pod(socket, dir);

	/* An error in the file removes nothing. */
	define(broker, BY_CRASH, "sockt = /");
	define(broker, BY_RELOAD, socket);
	define(broker, BY_STOP, socket);
	assert_pod_finds(dir, 0);
	define(broker, BY_RELOAD, NULL);
	define(broker, BY_CRASH, socket);
	assert_starts_empty(dir);
}

TEST(a_first_member_or_the_loss_of_the_last_is_a_new_definition, NEEDS_ONCE)
{
	const char *dir = scratch_path("pod");
	const char *socket = format("socket = %s/broker.sock", dir);
	struct broker *broker = start_pod(socket, dir);

	define(broker, BY_RELOAD, format("%s\n%s", socket, OLD_MEMBERS));
	assert_starts_empty(dir);
	leave_kept(open_session(.dir = dir), "secret");
	define(broker, BY_RELOAD, socket);
	assert_pod_finds(dir, -ENOENT);
}

TEST(the_former_tenant_stays_out_of_the_new_domain, NEEDS_ONCE)
{
	const char *old_dir = scratch_path("old");
	const char *new_dir = scratch_path("new");
	struct broker *broker = start_pod(format("socket = %s/broker.sock", old_dir), old_dir);
	struct raw *silent = raw_connect(old_dir, WIRE_BROKER_SOCKET);
	struct rbk_session *former = open_session(.dir = old_dir);
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = WIRE_VERSION);

	define(broker, BY_RELOAD, format("socket = %s/broker.sock", new_dir));
	assert_starts_empty(new_dir);
	leave_kept(open_session(.dir = new_dir), "newer");
	assert_int_equal(try_open(former, "newer", NULL), -ENOENT);
	assert_ok(try_open(former, "secret", NULL));
	assert_error_reply(raw_call(silent, REQUEST(HELLO, hello, hello)), RBK_E_PERMISSION,
			   "redefined");
}

static struct ibv_pd *join_pd(struct rbk_session *session)
{
	struct ibv_pd *pd;

	assert_ok(rbk_pd_create(session, RBK_OPTS(rbk_pd_opts, .name = "cache"), &pd));
	return pd;
}

/* Whether a peer of a QP in pod1's PD "cache" can read it. */
static bool pd_reaches(const struct rbk_descriptor *region)
{
	struct rbk_session *pod = open_session(.domain = "pod1");
	struct end peer = make_end(open_session(.domain = "other"), NULL);
	struct end server = { .session = pod };

	server.qp = make_qp(pod, .pd = join_pd(pod), .access = REMOTE_ALL);
	connect_ends(&peer, &server);
	return attempt(IBV_WR_RDMA_READ, &peer, region) == IBV_WC_SUCCESS;
}

TEST(a_named_pd_stays_with_the_retired_domain)
{
	struct broker *broker = start_broker(.config = with_pod(OLD_MEMBERS));
	struct rbk_session *former = open_session(.domain = "pod1");
	struct ibv_mr *mr = keep(former, "secret", .pd = join_pd(former));
	struct rbk_descriptor region = describe(mr);

	assert_true(pd_reaches(&region));
	define(broker, BY_CRASH, NEW_MEMBERS);
	assert_ok(rbk_ping(former));
	region = describe(mr);
	assert_false(pd_reaches(&region));
}

TEST(a_share_does_not_pass_to_the_next_holder_of_an_idle_name, NEEDS_ONCE)
{
	struct broker *broker = start_pod(OLD_MEMBERS, NULL);

	tool_ok("delete", "secret", "--domain", "pod1");
	define(broker, BY_RELOAD, NULL);
	define(broker, BY_CRASH, NEW_MEMBERS);
	assert_pod_finds(NULL, -ENOENT);
}

/* For the test and the programs that it starts. The file is rewritten in place. */
static void name_alice(uid_t uid)
{
	const char *text = format("root:x:0:0::/:\nalice:x:%u:%u::/:\n", uid, uid);
	bool is_first = !file_exists(scratch_path("passwd"));
	const char *path = scratch_file("passwd", text, strlen(text));

	if (!is_first)
		return;
	assert_sys(unshare(CLONE_NEWNS));
	assert_sys(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	assert_sys(mount(path, "/etc/passwd", NULL, MS_BIND, NULL));
}

static struct process *list_regions_as(uid_t uid)
{
	return assert_status(run_with(.argv = LIST(TOOL, "regions"), .uid = uid), 0);
}

static int dump_gift_as(uid_t uid)
{
	return run_with(.argv = LIST(TOOL, "dump", "gift", "--owner", "root"), .uid = uid)->status;
}

TEST(a_users_name_does_not_carry_anything_to_another_uid, NEEDS_GUEST | NEEDS_ONCE)
{
	name_alice(OTHER_UID);

	struct broker *broker = start_broker();
	leave_kept(open_session(), "gift");
	tool_ok("share", "gift", "alice");
	assert_status(tool_as_other("create", "diary", "--size", "4K"), 0);
	broker_restart(broker, SIGKILL);

	name_alice(THIRD_UID);
	assert_lacks(list_regions_as(THIRD_UID)->out, "diary");
	assert_int_equal(dump_gift_as(THIRD_UID), 1);
	assert_contains(list_regions_as(OTHER_UID)->out, "diary");
	assert_int_equal(dump_gift_as(OTHER_UID), 0);
	tool_ok("share", "gift", "alice");
	assert_int_equal(dump_gift_as(THIRD_UID), 0);
	assert_int_equal(dump_gift_as(OTHER_UID), 1);
}
