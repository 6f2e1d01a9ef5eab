/* Who gets into which domain, and what others can do to it. */
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/integration/config/policy-helpers.h"

#define NEEDS_USERS (NEEDS_ROOT | NEEDS_ONCE)
#define GROUP 61100

static void expect_domain(void *name)
{
	assert_string_equal(domain_of(NULL, ""), name);
}

static void expect_no_region(void *words)
{
	assert_refused(try_region(open_session(), 1), EDQUOT, RBK_E_QUOTA, words);
}

TEST(a_users_section_replaces_the_default_for_that_user_only, NEEDS_USERS)
{
	use_policy("[user root]\nmax-regions = 1\n[default]\nmax-regions = 0\n");
	assert_ok(try_region(open_session(), 1));
	run_as(OTHER_UID, expect_no_region, format("domain %u is 0", OTHER_UID));
}

static void read_shared_region(void *unused)
{
	(void)unused;
	assert_pattern(open_region(open_session(), "shared")->addr, PAGE, 1);
}

TEST(members_share_regions_and_one_quota, NEEDS_USERS)
{
	use_policy(format("[domain team]\nusers = root, %u\nmax-regions = 1", OTHER_UID));
	fill_pattern(make_region(open_session(), PAGE, ACCESS_ALL, .name = "shared")->addr, PAGE,
		     1);
	run_as(OTHER_UID, read_shared_region, NULL);
	run_as(OTHER_UID, expect_no_region, "domain team is 1, with 1 in use");
}

static void expect_domain_with_extra_group(void *name)
{
	assert_sys(setgroups(1, &(gid_t){ GROUP }));
	expect_domain(name);
}

TEST(a_group_admits_by_primary_and_by_supplementary_gid, NEEDS_USERS)
{
	use_policy(format("[domain team]\ngroups = %u, %u", OTHER_UID, GROUP));
	run_as(OTHER_UID, expect_domain, "team");
	run_as(0, expect_domain_with_extra_group, "team");
	expect_domain("root");
}

TEST(a_member_lands_in_the_first_and_has_no_domain_of_its_own, NEEDS_ONCE)
{
	use_policy(format("[domain team-b]\nusers = %u\n[domain team-a]\nusers = %u", geteuid(),
			  geteuid()));
	expect_domain("team-b");
	assert_string_equal(domain_of(NULL, "team-a"), "team-a");
	assert_refused(try_session(NULL, format("%u", geteuid())), EACCES, RBK_E_PERMISSION);
}

TEST(a_member_with_a_section_lands_in_its_own, NEEDS_ONCE)
{
	use_policy(format("[domain team]\nusers = %u\n[user %u]", geteuid(), geteuid()));
	assert_string_not_equal(domain_of(NULL, ""), "team");
	assert_string_equal(domain_of(NULL, "team"), "team");
}

TEST(others_are_refused_by_name_and_at_its_socket, NEEDS_ONCE)
{
	const char *dir = scratch_path("team");

	use_policy(format("[domain team]\nusers = %u\nsocket = %s/broker.sock", OTHER_UID, dir));
	assert_refused(try_session(NULL, "team"), EACCES, RBK_E_PERMISSION, "not a member", "team");
	assert_refused(try_session(dir, NULL), EACCES, RBK_E_PERMISSION, "not a member", "team");
}

TEST(its_socket_leads_nowhere_else, NEEDS_ONCE)
{
	const char *dir = scratch_path("deep/box");

	use_policy(format("[domain box]\nsocket = %s/broker.sock\n[domain team]\nusers = %u", dir,
			  geteuid()));
	assert_string_equal(domain_of(dir, ""), "box");
	assert_ok(try_region(open_session(.dir = dir), 1));
	assert_refused(try_session(dir, "team"), EACCES, RBK_E_PERMISSION, "domain box only");
	assert_refused(try_session(NULL, "box"), EACCES, RBK_E_PERMISSION);
}

static void try_both_sockets(void *unused)
{
	(void)unused;
	assert_refused(try_session(scratch_path("shut"), NULL), EACCES, RBK_E_PERMISSION,
		       "socket-mode");
	assert_lacks(rbk_last_error()->message, "group");
	assert_refused(try_session(scratch_path("shut/broker.sock"), NULL), EACCES,
		       RBK_E_PERMISSION, "shut/broker.sock; ", "socket-mode");
	assert_string_equal(domain_of(scratch_path("open"), ""), "open-box");
}

TEST(with_no_members_the_sockets_mode_decides, NEEDS_USERS)
{
	use_policy(format("[domain shut-box]\nsocket = %s\n"
			  "[domain open-box]\nsocket = %s\nsocket-mode = 0666",
			  scratch_path("shut/broker.sock"), scratch_path("open/broker.sock")));
	run_as(OTHER_UID, try_both_sockets, NULL);
}

/* As an administrator would, and so without opening its socket to all. */
static struct stat start_by_hand(void)
{
	struct daemon *daemon = spawn_daemon();
	struct stat status;

	process_await_output(daemon->process, "ready in");
	daemon_use(daemon);
	assert_sys(stat(format("%s/broker.sock", daemon->dir), &status));
	return status;
}

static void expect_to_be_kept_out(void *unused)
{
	(void)unused;
	assert_refused(try_session(NULL, NULL), EACCES, RBK_E_PERMISSION, "usermod -aG rdmabroker");
}

static void try_in_the_daemons_group(void *unused)
{
	gid_t group = getegid();

	assert_sys(setgroups(1, &group));
	assert_sys(setuid(OTHER_UID));
	expect_to_be_kept_out(unused);
}

TEST(a_daemon_started_by_hand_keeps_other_users_out, NEEDS_USERS)
{
	assert_int_equal(start_by_hand().st_mode & ALLPERMS, getgrnam("rdmabroker") ? 0660 : 0600);
	assert_ok(try_session(NULL, NULL));
	run_as(OTHER_UID, expect_to_be_kept_out, NULL);
	run_as(0, try_in_the_daemons_group, NULL);
}

TEST(a_daemon_started_by_hand_admits_the_group_rdmabroker, NEEDS_GUEST | NEEDS_ONCE)
{
	const char *groups = format("rdmabroker:x:%u:\n", THIRD_UID);

	assert_sys(unshare(CLONE_NEWNS));
	assert_sys(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	assert_sys(mount(scratch_file("group", groups, strlen(groups)), "/etc/group", NULL, MS_BIND,
			 NULL));
	assert_int_equal(start_by_hand().st_gid, THIRD_UID);
	run_as(THIRD_UID, expect_domain, format("%u", THIRD_UID));
	run_as(OTHER_UID, expect_to_be_kept_out, NULL);
}

static size_t count_rows(struct raw *raw, const char *domain)
{
	size_t rows = 0;

	for (int kind = RBK__LIST__KIND__REGIONS; kind <= RBK__LIST__KIND__ERRORS; kind++) {
		Rbk__List *list = MESSAGE(List, list, .kind = kind, .domain = (char *)domain);
		Rbk__Reply *reply = raw_call(raw, REQUEST(LIST, list, list));
		const Rbk__Listing *page = assert_reply(reply, LISTING)->listing;

		rows += page->n_regions + page->n_qps + page->n_domains + page->n_clients +
			page->n_windows + page->n_holds + page->n_errors;
	}
	return rows;
}

static void expect_to_see_nothing(void *dir)
{
	struct raw *raw = raw_open(dir, WIRE_BROKER_SOCKET);
	struct ibv_mr *mr;

	/* Its own domain and its own session. */
	assert_int_equal(count_rows(raw, ""), 2);
	assert_int_equal(count_rows(raw, "team"), 0);
	assert_refused(rbk_region_open(open_session(), "ours", NULL, &mr), ENOENT,
		       RBK_E_NO_SUCH_REGION);
}

TEST(others_see_none_of_its_objects, NEEDS_USERS)
{
	struct daemon *daemon = use_policy("[domain team]\nusers = root\nmax-regions = 1");
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, PAGE, ACCESS_ALL, .name = "ours");
	struct rbk_window *window;

	assert_ok(rbk_window_create(mr, 0, 8, IBV_ACCESS_REMOTE_READ, NULL, &window));
	make_qp(session);
	assert_int_equal(try_region(session, 1), -EDQUOT);
	assert_true(count_rows(raw_open(daemon->dir, WIRE_CONTROL_SOCKET), "team") >= 7);
	run_as(OTHER_UID, expect_to_see_nothing, (void *)daemon->dir);
}

static void try_to_change(void *last_id)
{
	struct raw *raw = raw_open(getenv(WIRE_DIR_VARIABLE), WIRE_BROKER_SOCKET);
	struct rbk_session *session;

	for (uint64_t id = 1; id <= *(uint64_t *)last_id; id++) {
		Rbk__Target *target = TARGET(id);

		assert_reply(raw_call(raw, REQUEST(RELEASE_REGION, release_region, target)), ERROR);
		assert_reply(raw_call(raw, REQUEST(REVOKE_WINDOW, revoke_window, target)), ERROR);
		assert_reply(raw_call(raw, REQUEST(DESTROY_QP, destroy_qp, target)), ERROR);
		assert_error_reply(raw_call(raw, REQUEST(REVOKE, revoke, target)),
				   RBK_E_PERMISSION);
		assert_error_reply(raw_call(raw, REQUEST(KICK, kick, target)), RBK_E_PERMISSION);
	}
	assert_error_reply(raw_call(raw, REQUEST(RELOAD, reload, EMPTY)), RBK_E_PERMISSION);
	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .flags = RBK_OPEN_ADMIN), &session), EACCES,
		       RBK_E_PERMISSION);
}

TEST(others_can_neither_change_its_objects_nor_administer, NEEDS_USERS)
{
	struct daemon *daemon = use_policy("[domain team]\nusers = root");
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, PAGE, ACCESS_ALL);
	struct rbk_window *window;

	assert_ok(rbk_window_create(mr, 0, 8, IBV_ACCESS_REMOTE_READ, NULL, &window));

	/* Ids rise, so those up to the QP's cover every object. */
	uint64_t last_id = qp_info(make_qp(session)).id;
	assert_in_range(last_id, 1, 100);
	run_as(OTHER_UID, try_to_change, &last_id);
	assert_int_equal(daemon_status(daemon)->regions, 1);
	assert_int_equal(daemon_status(daemon)->qps, 1);
	assert_lacks(daemon_log(daemon), "reloaded");
}
