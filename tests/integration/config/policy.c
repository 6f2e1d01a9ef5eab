/* Each key is enforced, and its refusal names the key, the limit and the use. */
#include "tests/integration/config/policy-helpers.h"

#define assert_over_quota(call, ...) assert_refused(call, EDQUOT, RBK_E_QUOTA, __VA_ARGS__)
#define assert_forbidden(call, ...) assert_refused(call, EACCES, RBK_E_POLICY, __VA_ARGS__)

static struct rbk_session *session_under(const char *line)
{
	use_policy(format("[default]\n%s\n", line));
	return open_session();
}

TEST(max_pinned_holds_until_something_is_released)
{
	struct rbk_session *session = session_under("max-pinned = 192K");
	struct ibv_mr *mr = make_region(session, 128 * KIB, ACCESS_ALL);

	assert_over_quota(try_region(session, 128 * KIB), "max-pinned for domain", "is 192 KiB",
			  "128 KiB in use");
	assert_string_equal(rbk_last_error()->field, "max-pinned");
	assert_int_equal(rbk_last_error()->limit, 192 * KIB);
	assert_ok(rbk_region_release(mr));
	assert_ok(try_region(session, 192 * KIB));
}

TEST(max_regions_covers_all_of_a_users_sessions, NEEDS_ONCE)
{
	assert_ok(try_region(session_under("max-regions = 1"), 1));
	assert_over_quota(try_region(open_session(), 1), "max-regions", "is 1, with 1 in use");
}

TEST(max_holds, NEEDS_ONCE)
{
	struct ibv_mr *mr;

	make_region(session_under("max-holds = 1"), 1, ACCESS_ALL, .name = "a");
	assert_over_quota(rbk_region_open(open_session(), "a", NULL, &mr), "max-holds",
			  "is 1, with 1 in use");
}

TEST(max_windows, NEEDS_ONCE)
{
	struct ibv_mr *mr = make_region(session_under("max-windows = 1"), PAGE, ACCESS_ALL);
	struct rbk_window *window;

	assert_ok(rbk_window_create(mr, 0, 8, IBV_ACCESS_REMOTE_READ, NULL, &window));
	assert_over_quota(rbk_window_create(mr, 0, 8, IBV_ACCESS_REMOTE_READ, NULL, &window),
			  "max-windows", "is 1, with 1 in use");
}

TEST(max_cqs, NEEDS_ONCE)
{
	struct rbk_session *session = session_under("max-cqs = 1");
	struct ibv_cq *cq = make_cq(session, 4);

	assert_over_quota(rbk_cq_create(session, 4, NULL, &cq), "max-cqs", "is 1, with 1 in use");
}

TEST(max_qps)
{
	struct rbk_session *session = session_under("max-qps = 1");
	struct ibv_qp *qp = make_qp(session);

	assert_over_quota(rbk_qp_create(session, NULL, &qp), "max-qps", "is 1, with 1 in use");
}

TEST(max_queue_memory, NEEDS_ONCE)
{
	struct rbk_session *session = session_under("max-queue-memory = 256K");
	struct ibv_cq *cq = make_cq(session, 4);

	assert_over_quota(rbk_cq_create(session, 16384, NULL, &cq), "max-queue-memory",
			  "is 256 KiB", "KiB in use");
}

TEST(max_listeners, NEEDS_ONCE)
{
	struct rbk_session *session = session_under("max-listeners = 1");
	struct rbk_listener *listener = make_listener(session);

	assert_over_quota(rbk_listen(session, "127.0.0.1:0", NULL, &listener), "max-listeners",
			  "is 1, with 1 in use");
}

TEST(max_sessions_leaves_the_administrator_a_way_in, NEEDS_ONCE)
{
	struct daemon *daemon = use_policy("[default]\nmax-sessions = 1");

	open_session();
	assert_over_quota(try_session(NULL, NULL), "max-sessions", "is 1, with 1 in use");
	assert_int_equal(daemon_status(daemon)->sessions, 1);
}

/* Makes regions until one is refused. */
static int take_every_fd(struct rbk_session *session)
{
	int result = 0;

	for (int i = 0; i < 200 && result == 0; i++)
		result = try_region(session, 1);
	return result;
}

TEST(max_fds, NEEDS_ONCE)
{
	struct rbk_session *session = session_under("max-fds = 16");

	assert_refused(take_every_fd(session), EMFILE, RBK_E_FD_LIMIT, "max-fds",
		       "is 16, with 16 in use");
}

TEST(max_mappings, NEEDS_RELAY)
{
	struct rbk_session *session = session_under("max-mappings = 0");
	struct ibv_cq *cq;

	assert_over_quota(rbk_cq_create(session, 4, NULL, &cq), "max-mappings",
			  "is 0, with 0 in use");
}

TEST(allow_access_binds_regions_windows_and_qps)
{
	struct rbk_session *session = session_under("allow-access = local-write, remote-read");
	uint32_t allowed = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	struct ibv_mr *mr = make_region(session, PAGE, allowed);
	struct ibv_qp *qp = make_qp(session, .access = IBV_ACCESS_REMOTE_READ);
	struct rbk_window *window;

	assert_forbidden(rbk_region_create(session, 1, ACCESS_ALL, NULL, &mr), "allow-access",
			 "is local-write,remote-read",
			 device_has(IBV_ACCESS_REMOTE_ATOMIC)
				 ? "remote-write,remote-atomic was asked for"
				 : "remote-write was asked for");
	assert_true(rbk_window_create(mr, 0, 8, IBV_ACCESS_REMOTE_WRITE, NULL, &window) < 0);
	assert_forbidden(rbk_qp_create(session, RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL), &qp),
			 "allow-access");
}

TEST(devices, NEEDS_ONCE)
{
	struct rbk_session *session = session_under("devices = other0");
	struct rbk_region_opts opts = RBK_INIT(rbk_region_opts, .device = test_device());
	struct ibv_mr *mr;

	assert_forbidden(rbk_region_create(session, 1, 0, &opts, &mr), "devices", "is other0",
			 test_device());
	assert_forbidden(try_region(session, 1), "devices", "is other0");
}

TEST(the_brokers_devices_are_served, NEEDS_ONCE)
{
	Rbk__Status *status = daemon_status(start_daemon(.device = "", .datapath = "auto",
							 .config = "[broker]\ndevices = local"));

	assert_int_equal(status->n_devices, 1);
	assert_string_equal(status->devices[0]->name, "local");
}

TEST(listen_ports_also_bind_a_port_that_the_daemon_chooses)
{
	unsigned port = port_of(free_address());
	struct rbk_session *session = session_under(format("listen-ports = %u", port));
	struct rbk_listener *listener;

	assert_forbidden(rbk_listen(session, "127.0.0.1:1025", NULL, &listener), "listen-ports",
			 format("is %u", port), "port 1025");
	assert_ok(rbk_listen(session, "127.0.0.1:0", NULL, &listener));
	assert_int_equal(port_of(rbk_listener_address(listener)), port);
}

TEST(datapath_relay_withholds_the_direct_path, NEEDS_DIRECT)
{
	struct rbk_session *session;

	use_policy(format("[user %u]\ndatapath = relay", geteuid()));
	assert_int_equal(qp_info(make_qp(open_session())).datapath, RBK_DATAPATH_RELAY);
	session = open_session(.flags = RBK_OPEN_DIRECT);
	assert_true(try_region(session, 1) < 0);
	assert_int_equal(rbk_last_error()->code, RBK_E_DATAPATH);
}

TEST(datapath_direct_never_falls_back, NEEDS_LOCAL)
{
	use_policy(format("[user %u]\ndatapath = direct", geteuid()));
	assert_true(try_region(open_session(), 1) < 0);
	assert_int_equal(rbk_last_error()->code, RBK_E_DATAPATH);
}

TEST(a_host_total_covers_all_domains, NEEDS_ONCE)
{
	use_policy(format("[broker]\nmax-regions = 1\n[domain team-a]\nusers = %u\n"
			  "[domain team-b]\nusers = %u\n",
			  geteuid(), geteuid()));
	assert_ok(try_region(open_session(.domain = "team-a"), 1));
	assert_over_quota(try_region(open_session(.domain = "team-b"), 1),
			  "max-regions for the host is 1, with 1 in use");
}

static void make_a_region(void *unused)
{
	(void)unused;
	assert_ok(try_region(open_session(), 1));
}

TEST(by_default_one_user_cannot_take_every_fd, NEEDS_ROOT | NEEDS_ONCE)
{
	daemon_use(start_daemon(.launch.limits = { LIMIT(RLIMIT_NOFILE, 160) }));
	assert_refused(take_every_fd(open_session()), EMFILE, RBK_E_FD_LIMIT, "max-fds for domain");
	run_as(OTHER_UID, make_a_region, NULL);
}

TEST(by_default_one_user_cannot_take_all_memory, NEEDS_ONCE)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * PAGE;

	assert_over_quota(try_region(open_session(), memory / 2 + MIB), "max-pinned for domain");
	assert_in_range(rbk_last_error()->limit, 1, memory / 2);
}
