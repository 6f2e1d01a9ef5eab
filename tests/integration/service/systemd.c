/* The shipped units. Starting the service is slow under emulation, so tests check several facts. */
#include <inttypes.h>
#include <linux/mempolicy.h>
#include <pwd.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/integration/service/systemd-helpers.h"
#include "tests/support/memory.h"
#include "tests/support/support.h"

#define HUGE_POOL "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"
#define DOMAIN_DIR WIRE_DEFAULT_DIR "/web"
#define DOMAIN_SOCKET DOMAIN_DIR "/" WIRE_BROKER_SOCKET
#define SESSION_LOG_BURST 10

static ino_t inode_of(const char *path)
{
	struct stat status;

	assert_sys(stat(path, &status));
	return status.st_ino;
}

static void be_refused_by(const char *socket)
{
	assert_int_equal(wire_connect(WIRE_DEFAULT_DIR, socket, WAIT_LIMIT_MS), -EACCES);
}

static void be_an_outsider(void *unused)
{
	struct rbk_session *session;

	(void)unused;
	assert_refused(rbk_open(NULL, &session), EACCES, RBK_E_PERMISSION, WIRE_BROKER_SOCKET);
	be_refused_by(WIRE_CONTROL_SOCKET);
}

static void be_a_member(void *unused)
{
	(void)unused;
	become_member(OTHER_UID);
	be_refused_by(WIRE_CONTROL_SOCKET);
	open_session();
}

TEST(only_a_member_gets_in_and_so_starts_the_daemon, NEEDS_SYSTEMD)
{
	start_sockets();
	run_as(OTHER_UID, be_an_outsider, NULL);
	assert_int_equal(service_pid(), 0);
	run_as(0, be_a_member, NULL);
	assert_int_not_equal(service_pid(), 0);
}

TEST(the_control_socket_starts_a_confined_daemon_with_its_limits, NEEDS_SYSTEMD)
{
	start_sockets(.confined = true);
	raw_open(WIRE_DEFAULT_DIR, WIRE_CONTROL_SOCKET);

	pid_t pid = service_pid();
	const struct passwd *user = getpwnam("rdmabroker");
	const char *limits = read_file(format("/proc/%d/limits", pid), NULL);

	assert_non_null(user);
	assert_int_equal(status_number(pid, "Uid"), user->pw_uid);
	assert_int_equal(status_number(pid, "Seccomp"), 2);
	assert_contains(read_file(format("/proc/%d/status", pid), NULL),
			"CapBnd:\t0000000000000000");
	assert_contains(limits, "Max locked memory         unlimited",
			"Max open files            524288");
	/* The threshold is in tenths. */
	run_ok("systemd-analyze", "security", "--threshold=25", SERVICE, KEEPER_SERVICE);

	pid = service_keeper_pid();
	assert_int_equal(status_number(pid, "Uid"), user->pw_uid);
	assert_int_equal(status_number(pid, "Seccomp"), 2);
	assert_contains(read_file(format("/proc/%d/cgroup", pid), NULL), KEEPER_SERVICE);
	assert_true(service_status()->fd_store_capacity >= 524288);
}

static void transfer_as_a_member(void *relayed)
{
	const struct rlimit nothing = { 0 };
	unsigned long nodes[16] = { 0 };

	hide_device_nodes();
	assert_sys(setrlimit(RLIMIT_MEMLOCK, &nothing));
	become_member(relayed ? THIRD_UID : OTHER_UID);

	struct pair pair = connect_pair(NULL);
	struct ibv_mr *mr = make_region(pair.b.session, 2 * MIB, ACCESS_ALL, .page_size = 2 * MIB);
	struct ibv_mr *placed =
		make_region(pair.b.session, 4096, ACCESS_ALL, .numa_node = RBK_ZERO);
	struct rbk_descriptor region = describe(mr);

	assert_int_equal(device_info(pair.a.session).datapath,
			 relayed ? RBK_DATAPATH_RELAY : RBK_DATAPATH_DIRECT);
	assert_data_moves(&pair);
	assert_write_lands(&pair, &region, 0, mr->addr);
	assert_int_equal(region_info(mr).page_size, 2 * MIB);
	assert_sys(syscall(SYS_get_mempolicy, NULL, nodes, sizeof(nodes) * 8, placed->addr,
			   MPOL_F_ADDR));
	assert_int_equal(nodes[0], 1);
}

/* The sandbox keeps the daemon out of a client's /proc entry, and it must tell them apart anyway.
 */
static void stay_out_of_the_hosts_loopback(void *unused)
{
	struct rbk_session *host = open_session();
	const char *address = rbk_listener_address(make_listener(host));

	(void)unused;
	assert_sys(unshare(CLONE_NEWNET));
	assert_refused(rbk_connect(make_qp(open_session()), address, NULL, NULL), ECONNREFUSED,
		       RBK_E_NO_LISTENER, "network namespace");
	assert_refused(rbk_connect(make_qp(host), "127.0.0.1:7471", NULL, NULL), ECONNREFUSED,
		       RBK_E_NO_LISTENER);
	assert_lacks(rbk_last_error()->message, "namespace");
}

TEST(members_move_data_on_both_paths_with_huge_pages_and_numa, NEEDS_SYSTEMD)
{
	write_setting(HUGE_POOL, "2");
	start_service(.confined = true,
		      .config = format("[user %u]\ndatapath = relay\n", THIRD_UID));
	run_as(0, transfer_as_a_member, NULL);
	run_as(0, transfer_as_a_member, "relay");
	run_as(0, stay_out_of_the_hosts_loopback, NULL);
	write_setting(HUGE_POOL, "0");
}

TEST(the_watchdog_replaces_a_daemon_that_hangs, NEEDS_SYSTEMD)
{
	start_service(.settings = "WatchdogSec=3\nLimitCORE=0\n");

	pid_t pid = service_pid();
	struct rbk_session *session = open_session();

	/* The text comes with a heartbeat. */
	make_region(session, 64 * KIB, ACCESS_ALL);
	wait_until(strstr(service_property("StatusText"), "1 regions (64 KiB)"));
	assert_contains(service_property("StatusText"), format("Serving %s", test_device()));
	close_session(session);
	assert_int_equal(service_pid(), pid);

	assert_sys(kill(pid, SIGSTOP));
	await_successor(pid);
	assert_string_equal(service_property("NRestarts"), "1");
	open_session();
}

static void assert_regions_are_limited_to(struct rbk_session *session, uint64_t limit)
{
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(session, 4096, ACCESS_ALL, NULL, &mr), EDQUOT, RBK_E_QUOTA,
		       "max-regions");
	assert_int_equal(rbk_last_error()->limit, limit);
}

TEST(a_reload_applies_a_good_file_and_fails_on_a_bad_one, NEEDS_SYSTEMD)
{
	start_service(.confined = true);

	struct rbk_session *session = open_session();

	make_region(session, 4096, ACCESS_ALL);
	service_configure("[default]\nmax-regions = 1\n");
	systemctl("reload", SERVICE);
	assert_regions_are_limited_to(session, 1);

	service_configure("[default]\nmax-regions = 5\nmax-qsp = 1\n");

	struct process *reload = run("systemctl", "reload", SERVICE);

	/* The shared daemon reads this file too, if the test fails. */
	service_configure("");
	assert_status(reload, 1);
	assert_regions_are_limited_to(session, 1);
	wait_until(strstr(service_journal("cat", "PRIORITY=3"), SERVICE_CONFIG ":3"));
}

static void delete_missing(struct rbk_session *session, const char *name)
{
	assert_refused(rbk_region_delete(session, name), ENOENT, RBK_E_NO_SUCH_REGION);
}

static void be_refused_often(void *shared)
{
	become_member(OTHER_UID);

	struct pair pair = connect_pair(NULL);
	const struct rbk_descriptor *beyond = at_offset(&pair.b.region, END_BYTES);
	struct rbk_explanation why = RBK_INIT(rbk_explanation);

	*(uint32_t *)shared = pair.b.region.rkey;
	post(&pair.a, make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, beyond));

	/* This sends the daemon the rkey. */
	struct ibv_wc wc = expect_completion(pair.a.qp->send_cq, IBV_WC_REM_ACCESS_ERR);
	assert_ok(rbk_wc_explain(pair.a.qp, &wc, beyond, &why));
	for (int i = 0; i < 5 * SESSION_LOG_BURST; i++)
		delete_missing(pair.a.session, "flood");
	delete_missing(pair.b.session, "other-session");
}

static unsigned count_of(const char *text, const char *word)
{
	unsigned count = 0;

	for (; (text = strstr(text, word)); text++)
		count++;
	return count;
}

static void assert_lacks_key(const char *log, uint32_t key)
{
	assert_lacks(log, format("%#" PRIx32, key));
	assert_lacks(log, format("0x%08" PRIx32, key));
	assert_lacks(log, format("key %" PRIu32, key));
}

TEST(refusals_reach_the_journal_with_fields_a_rate_limit_and_no_keys, NEEDS_SYSTEMD)
{
	uint32_t *rkey = allocate_shared(sizeof(*rkey));

	start_service();

	pid_t client = run_as(0, be_refused_often, rkey)->pid;

	wait_until(strstr(service_journal("cat"), "other-session"));

	const char *entries = service_journal(
		"cat", format("RDMABROKER_UID=%u", OTHER_UID), format("RDMABROKER_PID=%d", client),
		format("RDMABROKER_DOMAIN=%u", OTHER_UID), "RDMABROKER_UNIT=guest-job.service",
		"RDMABROKER_CODE=no-such-region", format("_SYSTEMD_UNIT=%s", SERVICE));
	assert_int_equal(count_of(entries, "flood"), SESSION_LOG_BURST);
	assert_lacks_key(service_journal("export"), *rkey);
}

static void use_domain_socket(void *unused)
{
	(void)unused;
	open_session(.dir = DOMAIN_DIR);
}

TEST(sockets_and_their_directories_outlive_the_service, NEEDS_SYSTEMD)
{
	const char *const paths[] = { WIRE_DEFAULT_DIR, WIRE_DEFAULT_DIR "/" WIRE_BROKER_SOCKET,
				      WIRE_DEFAULT_DIR "/" WIRE_CONTROL_SOCKET, DOMAIN_DIR };
	ino_t inodes[ARRAY_SIZE(paths)];

	start_service(.confined = true,
		      .config = format("[domain web]\nusers = %u\nsocket = " DOMAIN_SOCKET "\n",
				       OTHER_UID));
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		inodes[i] = inode_of(paths[i]);
	systemctl("stop", SERVICE);
	run_as(0, be_a_member, NULL);
	run_as(OTHER_UID, use_domain_socket, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_int_equal(inode_of(paths[i]), inodes[i]);
}

#define POD_UID "0123456789abcdef0123456789abcdef"
#define POD_SLICE "kubepods-burstable-pod" POD_UID ".slice"

/* systemd lays the slices out as it does for the kubelet. */
TEST(a_confined_daemon_knows_a_pod_and_notices_its_end, NEEDS_SYSTEMD)
{
	start_service(.confined = true, .config = "[pods]\nsocket = " DOMAIN_SOCKET "\n");
	const char *directory = "RDMABROKER_DIR=" DOMAIN_DIR, *slice = POD_SLICE;

	run_ok("systemd-run", "--scope", "--slice", slice, "--setenv", directory, "rdmabrokerctl",
	       "create", "cache", "--size", "4K");
	assert_contains(run_ok("rdmabrokerctl", "regions")->out, "pod-" POD_UID, "pod:" POD_UID);
	systemctl("stop", POD_SLICE);
	wait_until(service_status()->regions == 0);
}

static void remove_late_device(void *unused)
{
	(void)unused;
	run_ok("ip", "link", "delete", "late");
}

TEST(a_device_that_appears_late_is_served, NEEDS_SYSTEMD)
{
	struct ibv_qp *first, *second;

	require_driver("rxe");
	assert_status(run_with(.argv = LIST("ip", "-batch", "-"),
			       .input = "link add late type dummy\n"
					"address add 198.51.100.1/24 dev late\n"
					"link set late up\n"),
		      0);
	defer(remove_late_device, NULL);
	start_service(.confined = true, .config = "[broker]\ndevices = rxe_late\n");
	assert_contains(service_property("StatusText"), "Waiting for an RDMA device");
	run_ok("rdma", "link", "add", "rxe_late", "type", "rxe", "netdev", "late");
	wait_until(strstr(service_property("StatusText"), "Serving rxe_late"));

	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, END_BYTES, ACCESS_ALL);

	assert_ok(
		rbk_qp_pair(session, RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL), &first, &second));

	struct end end = { session, first, mr, mr->addr, describe(mr) };
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &end, &end.region), IBV_WC_SUCCESS);
}
