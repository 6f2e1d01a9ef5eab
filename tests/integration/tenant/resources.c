/* Running out: each limit has its own code and remedy, and a refusal costs nothing. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/support/faulty.h"
#include "tests/support/memory.h"
#include "tests/support/support.h"

#define CGROUPS "/sys/fs/cgroup"
#define CGROUP CGROUPS "/rdmabroker-test"

/* Sets a soft limit, and returns what it was. A pid of 0 is the caller. */
static rlim_t set_limit(pid_t pid, __rlimit_resource_t resource, rlim_t value)
{
	struct rlimit old;

	assert_sys(prlimit(pid, resource, NULL, &old));
	assert_sys(prlimit(pid, resource, &(struct rlimit){ value, old.rlim_max }, NULL));
	return old.rlim_cur;
}

static void assert_holds_nothing(const struct daemon *daemon)
{
	const Rbk__Status *status = daemon_status(daemon);

	assert_int_equal(status->regions, 0);
	assert_int_equal(status->pinned_bytes, 0);
	assert_int_equal(status->cqs, 0);
	assert_int_equal(status->qps, 0);
}

TEST(the_memlock_limit_is_explained_and_a_retry_works, NEEDS_VERBS | NEEDS_GUEST)
{
	struct daemon *daemon = start_daemon(.launch.uid = OTHER_UID,
					     .launch.limits = { LIMIT(RLIMIT_MEMLOCK, 8 * MIB) });
	struct rbk_session *session = open_session(.dir = daemon->dir);
	struct ibv_mr *first = make_region(session, 6 * MIB, ACCESS_ALL), *mr;

	assert_refused(rbk_region_create(session, 5 * MIB, ACCESS_ALL, NULL, &mr), EPERM,
		       RBK_E_MEMLOCK, "5 MiB", "6 MiB", "8 MiB", "LimitMEMLOCK=");
	assert_int_equal(rbk_last_error()->value, 5 * MIB);
	assert_int_equal(rbk_last_error()->limit, 8 * MIB);
	assert_true(rbk_last_error()->retry);
	assert_int_equal(daemon_status(daemon)->pinned_bytes, 6 * MIB);
	assert_ok(rbk_region_release(first));
	make_region(session, 6 * MIB, ACCESS_ALL);
}

/* The kernel answers this with another errno than a limit that is merely too low. */
TEST(a_memlock_limit_of_zero_is_explained_too, NEEDS_VERBS | NEEDS_GUEST | NEEDS_ONCE)
{
	struct daemon *daemon = spawn_daemon(.launch.uid = OTHER_UID,
					     .launch.limits = { LIMIT(RLIMIT_MEMLOCK, 0) });
	struct ibv_mr *mr;

	/* An adapter's rings are pinned too, so the daemon cannot even try a QP at its start. */
	if (!driver_is("rxe") && !driver_is("siw")) {
		assert_status(process_wait(daemon->process), 1);
		assert_contains(daemon_log(daemon), "LimitMEMLOCK=");
		return;
	}
	daemon_await(daemon);
	assert_refused(rbk_region_create(open_session(.dir = daemon->dir), 64, 0, NULL, &mr), EPERM,
		       RBK_E_MEMLOCK, "LimitMEMLOCK=");
}

TEST(more_than_the_quota_is_refused_with_its_key, NEEDS_ONCE)
{
	uint64_t half = round_down((uint64_t)sysconf(_SC_PHYS_PAGES) * base_page_size() / 2, MIB);
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(open_session(), half + MIB, ACCESS_ALL, NULL, &mr), EDQUOT,
		       RBK_E_QUOTA, "max-pinned", "raise the limit");
	assert_string_equal(rbk_last_error()->field, "max-pinned");
	assert_int_equal(rbk_last_error()->value, half + MIB);
	assert_int_equal(rbk_last_error()->limit, half);
	assert_false(rbk_last_error()->retry);
	assert_holds_nothing(shared_daemon());
}

TEST(more_than_the_device_registers_is_refused_and_never_shortened, NEEDS_ONCE)
{
	struct daemon *daemon = use_faulty_daemon("2-mib-regions");
	struct rbk_session *session = open_session();
	int fd = make_memfd(3 * MIB, F_SEAL_SHRINK);
	struct ibv_mr *mr;

	assert_int_equal(device_info(session).max_region_length, 2 * MIB);
	assert_refused(rbk_region_create(session, 3 * MIB, ACCESS_ALL, NULL, &mr), EINVAL,
		       RBK_E_DEVICE_LIMIT, "2 MiB", test_device());
	assert_int_equal(rbk_last_error()->value, 3 * MIB);
	assert_int_equal(rbk_last_error()->limit, 2 * MIB);
	assert_refused(rbk_region_import(session, fd, 0, RBK_TO_END, ACCESS_ALL, NULL, &mr), EINVAL,
		       RBK_E_DEVICE_LIMIT, "2 MiB");
	assert_holds_nothing(daemon);
	assert_int_equal(import_region(session, fd, MIB, RBK_TO_END, ACCESS_ALL)->length, 2 * MIB);
}

/* The first region, CQ and QP each fail in this way, and the second ones work. */
static void assert_creations_fail_once(const char *fault, int errnum, enum rbk_code code,
				       const char *remedy)
{
	struct daemon *daemon = use_faulty_daemon(fault);
	const struct rbk_region_opts *named = RBK_OPTS(rbk_region_opts, .name = "again");
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_qp *qp;

	assert_refused(rbk_region_create(session, 64, ACCESS_ALL, named, &mr), errnum, code,
		       remedy);
	assert_refused(rbk_cq_create(session, 4, NULL, &cq), errnum, code, remedy);
	assert_refused(rbk_qp_create(session, NULL, &qp), errnum, code, remedy);
	assert_holds_nothing(daemon);
	make_region_with(session, 64, ACCESS_ALL, named);
	make_qp(session);
}

TEST(a_device_out_of_memory_gives_enomem, NEEDS_ONCE)
{
	assert_creations_fail_once("no-memory-once", ENOMEM, RBK_E_NO_MEMORY, "free some memory");
}

TEST(a_providers_failure_gives_eio, NEEDS_ONCE)
{
	assert_creations_fail_once("creation-fails-once", EIO, RBK_E_DEVICE_FAILURE, "kernel log");
}

TEST(a_providers_failure_to_deregister_gives_eio, NEEDS_ONCE)
{
	use_faulty_daemon("deregistration-fails-once");
	assert_refused(rbk_region_release(make_region(open_session(), 64, ACCESS_ALL)), EIO,
		       RBK_E_DEVICE_FAILURE);
}

TEST(a_client_that_cannot_map_a_region_gets_enomem, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr;

	assert_ok(rbk_region_release(make_region(session, 64, ACCESS_ALL)));

	rlim_t old = set_limit(0, RLIMIT_AS, status_number(getpid(), "VmSize") * KIB + 2 * MIB);
	assert_refused(rbk_region_create(session, 4 * MIB, ACCESS_ALL, NULL, &mr), ENOMEM,
		       RBK_E_NO_MEMORY);
	set_limit(0, RLIMIT_AS, old);
	wait_until(daemon_status(shared_daemon())->regions == 0);
}

static void remove_cgroup(void *unused)
{
	(void)unused;
	wait_until(rmdir(CGROUP) == 0);
}

static void make_rdma_cgroup(void)
{
	if (!file_exists(CGROUPS "/cgroup.procs"))
		assert_sys(mount("cgroup2", CGROUPS, "cgroup2", 0, NULL));
	write_setting(CGROUPS "/cgroup.subtree_control", "+rdma");
	assert_sys(mkdir(CGROUP, 0755));
	defer(remove_cgroup, NULL);
}

TEST(a_used_up_device_gives_enospc_until_something_is_freed, NEEDS_VERBS | NEEDS_GUEST)
{
	make_rdma_cgroup();

	struct daemon *daemon = start_daemon();
	write_setting(CGROUP "/cgroup.procs", format("%d", daemon->process->pid));

	struct rbk_session *session = open_session(.dir = daemon->dir);
	struct ibv_mr *first = make_region(session, 64, ACCESS_ALL), *mr;
	struct ibv_cq *cq;
	struct ibv_qp *qp;

	/* What is in use now becomes the limit. */
	write_setting(CGROUP "/rdma.max",
		      run_ok("grep", format("^%s ", test_device()), CGROUP "/rdma.current")->out);
	assert_refused(rbk_region_create(session, 64, ACCESS_ALL, NULL, &mr), ENOSPC,
		       RBK_E_DEVICE_FULL, test_device(), "rdma.max", "destroy some");
	assert_true(rbk_last_error()->retry);
	assert_refused(rbk_qp_create(session, NULL, &qp), ENOSPC, RBK_E_DEVICE_FULL);
	/* The relay's CQs are only memory. */
	if (test_datapath() == RBK_DATAPATH_DIRECT)
		assert_refused(rbk_cq_create(session, 4, NULL, &cq), ENOSPC, RBK_E_DEVICE_FULL);
	assert_ok(rbk_region_release(first));
	assert_holds_nothing(daemon);
	make_region(session, 64, ACCESS_ALL);
}

/* `pid` has no fd to spare while it is asked for a region and a CQ. */
static void assert_fd_limit_is_survived(const struct daemon *daemon, pid_t pid, const char *remedy)
{
	struct rbk_session *session = open_session(.dir = daemon->dir);
	struct ibv_mr *first = make_region(session, 64, ACCESS_ALL), *mr;
	int fd = make_memfd(4096, F_SEAL_SHRINK);
	rlim_t old = set_limit(pid, RLIMIT_NOFILE, 3);
	struct ibv_cq *cq;

	assert_refused(rbk_region_create(session, 64, ACCESS_ALL, NULL, &mr), EMFILE,
		       RBK_E_FD_LIMIT, remedy);
	assert_refused(rbk_cq_create(session, 4, NULL, &cq), EMFILE, RBK_E_FD_LIMIT, remedy);
	if (pid != getpid())
		assert_refused(rbk_region_import(session, fd, 0, 64, ACCESS_ALL, NULL, &mr), EMFILE,
			       RBK_E_FD_LIMIT, remedy);
	set_limit(pid, RLIMIT_NOFILE, old);
	assert_ok(rbk_region_release(first));
	wait_until(daemon_status(daemon)->regions == 0 && daemon_status(daemon)->cqs == 0);
	make_region(session, 64, ACCESS_ALL);
}

TEST(a_client_out_of_fds_is_told_and_keeps_its_session)
{
	assert_fd_limit_is_survived(shared_daemon(), getpid(), "ulimit -n");
}

TEST(a_daemon_out_of_fds_says_so_and_keeps_the_session, NEEDS_ONCE)
{
	struct daemon *daemon = start_daemon();

	assert_fd_limit_is_survived(daemon, daemon->process->pid, "LimitNOFILE=");
}

TEST(a_busy_cq_names_each_of_its_qps_and_stays_whole)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 256);
	struct ibv_mr *mr = make_region(session, END_BYTES, ACCESS_ALL);
	struct end end = { session, NULL, mr, mr->addr, describe(mr) };
	struct pair pair = { end, end };

	assert_ok(rbk_qp_pair(session, RBK_OPTS(rbk_qp_opts, .send_cq = cq, .access = REMOTE_ALL),
			      &pair.a.qp, &pair.b.qp));
	assert_refused(rbk_cq_destroy(cq), EBUSY, RBK_E_IN_USE, format("%u", pair.a.qp->qp_num),
		       format("%u", pair.b.qp->qp_num));
	assert_write_lands(&pair, &end.region, 64, end.bytes);
}

TEST(a_second_destroy_is_a_clean_error, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, 64, ACCESS_ALL);
	struct ibv_cq *cq = make_cq(session, 4);
	struct ibv_qp *qp = make_qp(session);

	assert_ok(rbk_region_release(mr));
	assert_refused(rbk_region_release(mr), EINVAL, RBK_E_BAD_HANDLE);
	assert_ok(rbk_cq_destroy(cq));
	assert_refused(rbk_cq_destroy(cq), EINVAL, RBK_E_BAD_HANDLE);
	assert_ok(rbk_qp_destroy(qp));
	assert_refused(rbk_qp_destroy(qp), EINVAL, RBK_E_BAD_HANDLE);
	make_region(session, 64, ACCESS_ALL);
}

static void make_bad_requests(const struct end *end, int unsealed, int sealed)
{
	const struct rbk_region_opts *bad_node =
		RBK_OPTS(rbk_region_opts, .name = "refused", .numa_node = 999);
	struct rbk_window *window = NULL;
	struct ibv_mr *mr = NULL;

	assert_true(rbk_region_create(end->session, 64, ACCESS_ALL, bad_node, &mr) < 0);
	assert_true(rbk_region_create(end->session, 1ULL << 50, ACCESS_ALL, NULL, &mr) < 0);
	assert_true(rbk_region_import(end->session, unsealed, 0, 64, ACCESS_ALL, NULL, &mr) < 0);
	assert_true(rbk_region_import(end->session, sealed, 0, 64, ACCESS_ALL, NULL, &mr) < 0);
	assert_true(rbk_region_import(end->session, sealed, MIB, 64, 0, NULL, &mr) < 0);
	assert_true(rbk_region_register(end->mr, "nosuch", &mr) < 0);
	assert_true(rbk_window_create(end->mr, 1, END_BYTES, REMOTE_ALL, NULL, &window) < 0);
	assert_null(mr);
	assert_null(window);
}

TEST(refused_requests_change_nothing_and_leak_nothing)
{
	/* A reserve would gain fds in the background. */
	const struct daemon *daemon = start_daemon(.config = "[broker]\nreserve = 0\n");

	daemon_use(daemon);

	struct pair pair = make_pair(NULL);
	int unsealed = make_memfd(4096, 0), sealed = make_memfd(4096, F_SEAL_SHRINK | F_SEAL_WRITE);
	unsigned daemon_fds = count_fds(daemon->process->pid), own_fds = count_fds(getpid());
	const Rbk__Status *before = daemon_status(daemon);

	/* Thrice, as the daemon's count may include a session that was just closing. */
	for (int i = 0; i < 3; i++)
		make_bad_requests(&pair.b, unsealed, sealed);
	assert_int_equal(count_fds(getpid()), own_fds);
	wait_until(count_fds(daemon->process->pid) <= daemon_fds);
	assert_int_equal(daemon_status(daemon)->regions, before->regions);
	assert_int_equal(daemon_status(daemon)->pinned_bytes, before->pinned_bytes);
	assert_int_equal(fcntl(unsealed, F_GET_SEALS), 0);
	make_region(pair.b.session, 64, ACCESS_ALL, .name = "refused");
	assert_data_moves(&pair);
	assert_ok(rbk_region_release(pair.b.mr));
}
