/* The section [pods], and origins. The test moves itself between cgroups as a runtime would. */
#include <linux/sched.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/region/kept-helpers.h"
#include "tests/support/broker.h"
#include "tests/support/cgroup.h"

#define UID_A "aaaaaaaa-0000-4000-8000-000000000001"
#define UID_B "bbbbbbbb-0000-4000-8000-000000000002"
#define POD_A "/kubepods/burstable/pod" UID_A
#define POD_B "/kubepods.slice/kubepods-podbbbbbbbb_0000_4000_8000_000000000002.slice"
#define PODS_DIR scratch_path("pods")
#define PODS(lines) format("[pods]\nsocket = %s/broker.sock\n" lines, PODS_DIR)

/* With those above it. They are removed after whatever the test starts later has ended. */
static void enter(const char *cgroup)
{
	for (const char *end = cgroup; *end;) {
		end = strchrnul(end + 1, '/');

		const char *part = format("%.*s", (int)(end - cgroup), cgroup);
		if (!file_exists(format(CGROUP_MOUNT "%s", part)))
			make_cgroup(part);
	}
	enter_cgroup(cgroup);
}

static int try_pods_socket(const char *domain)
{
	struct rbk_session *session;
	int result = rbk_open(RBK_OPTS(rbk_open_opts, .dir = PODS_DIR, .domain = domain), &session);

	if (result == 0)
		rbk_close(session);
	return result;
}

static json_object *listed(const char *listing, const char *name)
{
	return json_find(tool_json(listing), listing, "name", name);
}

TEST(a_pods_domain_outlives_its_container_and_ends_with_the_pod, NEEDS_GUEST | NEEDS_ONCE)
{
	mount_cgroups();
	/* The daemon is in a cgroup namespace, as in a container. */
	enter("/kubepods/besteffort/daemon");
	assert_sys(unshare(CLONE_NEWCGROUP));

	struct broker *broker = start_broker(.config = PODS("max-regions = 1\nmax-pods = 1\n"));
	struct ibv_mr *mr;

	enter(POD_A "/first");
	struct rbk_session *session = open_session(.dir = PODS_DIR);
	leave_kept(session, "cache");
	assert_refused(try_keep(session, "more", &mr), EDQUOT, RBK_E_QUOTA, "pod-" UID_A);
	close_session(session);
	enter(POD_B "/crio-1.scope");
	assert_refused(try_pods_socket(NULL), EDQUOT, RBK_E_QUOTA, "max-pods");
	remove_cgroup(POD_A "/first");
	broker_configure(broker, PODS("max-regions = 2\n"));
	broker_restart(broker, SIGKILL);

	enter(POD_A "/second");
	session = open_session(.dir = PODS_DIR);
	assert_pattern(open_region(session, "cache")->addr, KEPT_BYTES, 1);
	leave_kept(session, "more");
	assert_string_equal(json_text(listed("regions", "cache"), "domain"), "pod-" UID_A);
	assert_string_equal(json_text(listed("regions", "cache"), "origin"), "pod:" UID_A);
	close_session(session);

	enter(POD_B "/crio-1.scope" POD_A);
	session = open_session(.dir = PODS_DIR);
	assert_int_equal(rbk_region_open(session, "cache", NULL, &mr), -ENOENT);
	assert_refused(try_pods_socket("pod-" UID_A), EACCES, RBK_E_PERMISSION, "pod-" UID_B);

	remove_cgroup(POD_A "/second");
	await_quiet(broker->daemon->process->pid);
	remove_cgroup(POD_A);
	wait_until(!listed("domains", "pod-" UID_A));
	assert_non_null(listed("domains", "pod-" UID_B));
	assert_int_equal(daemon_status(broker->daemon)->regions, 0);
}

TEST(a_process_outside_a_pod_is_refused, NEEDS_LOCAL | NEEDS_ONCE)
{
	use_own_daemon(.config = PODS("cgroup = /no-kubelet\n"));
	assert_refused(try_pods_socket(NULL), EACCES, RBK_E_PERMISSION, "serves pods");
	assert_int_equal(json_count(tool_json("domains", "--filter", "named=yes"), "domains"), 0);
}

TEST(listings_say_who_made_an_object, NEEDS_GUEST | NEEDS_ONCE)
{
	mount_cgroups();

	struct broker *broker = start_broker();
	char *longest = format("%0*d", RBK_NAME_MAX, 0);

	enter("/test.slice/slurmstepd.scope/job_42/step_0");
	struct rbk_session *job = open_session();
	leave_kept(job, longest);
	close_session(job);
	enter("/test.slice/cache.service");
	struct rbk_session *unit = open_session();
	open_region(unit, longest);
	make_region(unit, 4096, ACCESS_ALL);
	make_listener(unit);
	enter_cgroup("/");
	assert_string_equal(json_text(json_item(tool_json("listeners"), "listeners", 0), "origin"),
			    "unit:cache.service");
	assert_string_equal(json_text(listed("regions", ""), "origin"), "unit:cache.service");
	broker_restart(broker, SIGTERM);
	assert_contains(tool_ok("show", longest)->out, "job:42");
}

static void connect_to_pods(void *fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/broker.sock", PODS_DIR);
	assert_sys(connect(*(int *)fd, (struct sockaddr *)&address, sizeof(address)));
}

static void end_child(void *pid)
{
	kill(*(pid_t *)pid, SIGKILL);
	waitpid(*(pid_t *)pid, NULL, 0);
}

static void start_with_pid(pid_t wanted)
{
	pid_t *pid = memcpy(allocate(sizeof(wanted)), &wanted, sizeof(wanted));
	struct clone_args args = { .exit_signal = SIGCHLD,
				   .set_tid = (uintptr_t)pid,
				   .set_tid_size = 1 };
	long child = syscall(SYS_clone3, &args, sizeof(args));

	if (child == 0)
		_exit(pause());
	assert_sys(child);
	defer(end_child, pid);
}

/* It runs on every kernel, since they differ in what a socket can tell. */
TEST(a_pid_that_has_passed_to_a_pod_does_not_lead_into_it, NEEDS_GUEST)
{
	mount_cgroups();

	struct daemon *daemon = use_own_daemon(.config = PODS(""));
	struct raw raw = { .fd = assert_sys(socket(AF_UNIX, SOCK_SEQPACKET, 0)) };

	daemon_pause(daemon);
	pid_t pid = run_as(0, connect_to_pods, &raw.fd)->pid;
	enter(POD_A);
	start_with_pid(pid);
	enter_cgroup("/");
	raw_send(&raw, REQUEST(HELLO, hello, MESSAGE(Hello, hello, .version = WIRE_VERSION)), NULL);
	daemon_resume(daemon);

	Rbk__Reply *reply = raw_receive(&raw);
	/* Before Linux 6.5 it takes the next request to find out. */
	if (reply && reply->body_case == RBK__REPLY__BODY_WELCOME) {
		raw_send(&raw, REQUEST(PING, ping, EMPTY), NULL);
		assert_error_reply(raw_receive(&raw), RBK_E_PERMISSION, "did not come from");
	}

	enter(POD_A);
	assert_ok(rbk_ping(open_session(.dir = PODS_DIR)));
}
