/* Domains that are tied to a cgroup. */
#include <limits.h>
#include <sched.h>

#include "tests/integration/tenant/created-helpers.h"
#include "tests/support/cgroup.h"

static const char *given_in(const char *cgroup, const char *asked)
{
	enter_cgroup(cgroup);

	const char *name = domain_given(NULL, WIRE_BROKER_SOCKET, asked);
	enter_cgroup("/");
	return name;
}

static struct rbk_session *keep_in(const char *cgroup)
{
	enter_cgroup(cgroup);

	struct rbk_session *session = open_session();
	leave_kept(session, "data");
	enter_cgroup("/");
	return session;
}

static void become_member(void *dir)
{
	assert_string_equal(domain_given(dir, WIRE_BROKER_SOCKET, ""), "inner");
}

static void be_refused(void *dir)
{
	assert_string_equal(domain_given(dir, WIRE_BROKER_SOCKET, ""), "");
}

TEST(the_innermost_cgroup_gives_the_domain, NEEDS_GUEST | NEEDS_ONCE)
{
	const char *dir = scratch_path("inner");

	mount_cgroups();
	start_broker(.config = "[user root]\nmax-qps = 1\n");
	for (const char *const *at = LIST("/job", "/job/in", "/job/in/task", "/job2"); *at; at++)
		make_cgroup(*at);
	create_domain("inner", "cgroup=" CGROUP_MOUNT "/job/in/",
		      format("socket=%s/broker.sock", dir));
	create_domain("outer", "cgroup=/job");
	assert_string_equal(listed_domain("inner")->cgroup, "/job/in");
	assert_error_reply(try_create("x", "cgroup=/job"), RBK_E_IN_USE, "outer");
	assert_error_reply(try_create("x", "cgroup=/none"), RBK_E_INVALID_ARGUMENT, "/none");

	assert_string_equal(given_in("/job", ""), "outer");
	assert_string_equal(given_in("/job/in/task", ""), "inner");
	assert_string_equal(given_in("/job/in/task", "outer"), "outer");
	assert_string_equal(given_in("/job2", ""), "root");
	assert_string_equal(given_in("/job2", "outer"), "");
	assert_string_equal(given_in("/job", "inner"), "");
	assert_string_equal(given_in("/job", "root"), "");

	/* Its socket is open to every user, and the cgroup decides. */
	run_as(OTHER_UID, be_refused, (void *)dir);
	enter_cgroup("/job/in");
	run_as(OTHER_UID, become_member, (void *)dir);
	/* An epilog may run inside it. */
	destroy_domain("inner");
	assert_string_equal(given_in("/job/in", ""), "outer");
}

TEST(it_ends_with_its_cgroup_whether_a_daemon_runs_or_not, NEEDS_GUEST | NEEDS_ONCE)
{
	mount_cgroups();

	struct broker *broker = start_broker();
	for (const char *const *at = LIST("a", "b", "c"); *at; at++) {
		create_domain(*at, format("cgroup=%s", make_cgroup(format("/%s", *at))));
		keep_in(format("/%s", *at));
	}

	/* Its session has left the cgroup, and ends all the same. */
	remove_cgroup("/a");
	wait_until(!listed_domain("a"));
	assert_int_equal(used_of(daemon_status(broker->daemon)->usage, "max-sessions"), 2);

	broker_end(broker, SIGKILL);
	remove_cgroup("/b");
	make_cgroup("/b");
	broker_start(broker);
	wait_until(!listed_domain("b"));
	assert_int_equal(used_of(daemon_status(broker->daemon)->usage, "max-regions"), 1);
	assert_string_equal(given_in("/b", ""), "root");
	assert_string_equal(given_in("/c", ""), "c");

	/* A job that starts again at once gets nothing of its last run. */
	remove_cgroup("/c");
	create_domain("c", format("cgroup=%s", make_cgroup("/c")));
	enter_cgroup("/c");
	assert_false(holds_kept(open_session(), "data", NULL));
	enter_cgroup("/");

	broker_restart(broker, SIGTERM);
	assert_non_null(listed_domain("c"));
	remove_cgroup("/c");
	wait_until(!listed_domain("c"));
	assert_int_equal(used_of(daemon_status(broker->daemon)->usage, "max-pinned"), 0);
}

/* The kernel cuts such a path short, or, if it is old, gives none. */
TEST(a_path_too_long_for_the_kernel_does_not_lead_out_of_it, NEEDS_GUEST | NEEDS_ONCE)
{
	const char *name = format("%0*d", NAME_MAX, 0);
	const int depth = PATH_MAX / NAME_MAX + 1;

	mount_cgroups();
	start_broker();
	create_domain("job", format("cgroup=%s", make_cgroup("/job")));
	assert_sys(chdir(CGROUP_MOUNT "/job"));
	for (int i = 0; i < depth; i++) {
		assert_sys(mkdir(name, 0755));
		assert_sys(chdir(name));
	}
	assert_sys(write(assert_sys(open("cgroup.procs", O_WRONLY)), "0", 1));

	struct rbk_session *session;
	int result = rbk_open(NULL, &session);

	enter_cgroup("/");
	for (int i = 0; i < depth; i++) {
		assert_sys(chdir(".."));
		assert_sys(rmdir(name));
	}
	assert_sys(chdir("/"));
	if (result < 0)
		assert_refused(result, EACCES, RBK_E_PERMISSION, "too long");
	else
		assert_int_equal(used_of(listed_domain("job")->usage, "max-sessions"), 1);
}

TEST(a_daemon_that_cannot_see_other_users_processes_says_so, NEEDS_GUEST | NEEDS_ONCE)
{
	mount_cgroups();
	assert_sys(unshare(CLONE_NEWNS));
	assert_sys(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	assert_sys(mount("proc", "/proc", "proc", 0, "hidepid=2"));
	use_own_daemon(.launch.uid = OTHER_UID);
	assert_error_reply(try_create("job", format("cgroup=%s", make_cgroup("/job"))),
			   RBK_E_UNSUPPORTED, "hidepid");
}
