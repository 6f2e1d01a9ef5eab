/* Opening sessions, and what happens when one ends. */
#include <sys/mman.h>

#include "tests/support/support.h"

TEST(reports_the_device_and_its_data_path)
{
	struct rbk_device_info info = device_info(open_session(.device = test_device()));

	assert_string_equal(info.name, test_device());
	assert_int_equal(info.datapath, test_datapath());
	assert_int_equal(info.access & ACCESS_ALL, ACCESS_ALL);
	assert_true(info.max_queue_depth >= 64);
}

TEST(a_missing_daemon_is_named_with_its_socket)
{
	struct rbk_session *session = NULL;
	const char *dir = scratch_path("empty");

	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .dir = dir), &session), ENOTCONN,
		       RBK_E_NO_DAEMON, dir, "rdmabrokerd");
	assert_null(session);
}

TEST(an_unknown_device_is_refused_by_name)
{
	struct rbk_session *session;

	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .device = "nosuch"), &session), ENODEV,
		       RBK_E_NO_DEVICE, "nosuch");
}

TEST(can_insist_on_the_direct_path, NEEDS_DIRECT)
{
	struct ibv_qp *qp = make_qp(open_session(.flags = RBK_OPEN_DIRECT));

	assert_int_equal(qp_info(qp).datapath, RBK_DATAPATH_DIRECT);
}

TEST(a_daemon_that_does_not_answer_times_out)
{
	struct rbk_session *session;

	daemon_pause(shared_daemon());
	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .timeout_ms = 50), &session), ETIMEDOUT,
		       RBK_E_TIMEOUT);
	daemon_resume(shared_daemon());
}

TEST(with_no_event_the_fd_is_quiet_and_waiting_ends)
{
	struct pair pair = make_pair(NULL);
	struct rbk_event *event;
	int fd;

	assert_ok(rbk_event_fd(pair.a.session, &fd));
	assert_refused(rbk_event_next(pair.a.session, 0, &event), EAGAIN, RBK_E_NOT_READY);
	assert_refused(rbk_event_next(pair.a.session, 10, &event), ETIMEDOUT, RBK_E_TIMEOUT);
	assert_false(is_readable(fd, 0));
}

TEST(an_event_read_during_another_call_keeps_the_fd_readable)
{
	struct pair pair = connect_pair(NULL);
	struct rbk_event *event;
	int fd;

	assert_ok(rbk_event_fd(pair.b.session, &fd));
	assert_ok(rbk_disconnect(pair.a.qp));
	assert_true(is_readable(fd, WAIT_LIMIT_MS));
	qp_info(pair.b.qp);
	assert_true(is_readable(fd, 0));
	expect_event(pair.b.session, RBK_EVENT_DISCONNECTED);
	assert_refused(rbk_event_next(pair.b.session, 0, &event), EAGAIN, RBK_E_NOT_READY);
	assert_false(is_readable(fd, 0));
}

TEST(closing_gives_back_every_fd_and_mapping)
{
	unsigned fds = count_fds(getpid());
	struct pair pair = make_pair(NULL);

	make_listener(pair.a.session);
	close_session(pair.a.session);
	assert_int_equal(count_fds(getpid()), fds);
	assert_lacks(read_file("/proc/self/maps", NULL), "/memfd:");
	assert_lacks(read_file("/proc/self/maps", NULL), "/dev/infiniband/");
	assert_int_equal(msync(pair.a.bytes, 1, MS_ASYNC), -1);
}

TEST(no_fd_reaches_a_program_that_the_client_runs)
{
	const char *before = run_ok("ls", "/proc/self/fd")->out;

	make_pair(NULL);
	assert_string_equal(run_ok("ls", "/proc/self/fd")->out, before);
}

static void use_parents_session(void *argument)
{
	struct pair *pair = argument;
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(pair->a.session, 4096, ACCESS_ALL, NULL, &mr), EPERM,
		       RBK_E_FORKED);
	fill_pattern(pair->a.bytes, 64, 5);
	rbk_close(pair->a.session);
}

TEST(a_forked_child_shares_memory_and_cannot_harm_the_session)
{
	struct pair pair = make_pair(NULL);

	run_as(0, use_parents_session, &pair);
	assert_pattern(pair.a.bytes, 64, 5);
	assert_int_equal(qp_info(pair.a.qp).state, IBV_QPS_RTS);
	assert_data_moves(&pair);
}

enum ending {
	CLOSES,
	EXITS,
	IS_KILLED,
	EXITS_LEAVING_A_CHILD
};

struct owner {
	enum ending ending;
	const char *address;
	int lifeline[2]; /* a pipe, until whose closing a child stays */
};

/* Offers a region over a connection, and ends when it is sent a message. */
static void own_a_region(void *argument)
{
	const struct owner *owner = argument;
	struct end end = make_end(open_session(), NULL);
	uint8_t packed[RBK_DESCRIPTOR_SIZE];

	make_listener(end.session);
	post_receive(&end, 0, 0, 8);
	assert_ok(rbk_descriptor_pack(&end.region, packed));
	assert_ok(rbk_connect(end.qp, owner->address,
			      RBK_OPTS(rbk_connect_opts, .private_data = packed,
				       .private_data_length = sizeof(packed)),
			      NULL));
	expect_success(end.qp->recv_cq);
	if (owner->ending == CLOSES)
		return;
	if (owner->ending == IS_KILLED)
		raise(SIGKILL);
	/* The child keeps the socket open, so only the exit can tell the daemon. */
	if (owner->ending == EXITS_LEAVING_A_CHILD && assert_sys(fork()) == 0) {
		close(owner->lifeline[1]);
		is_readable(owner->lifeline[0], -1);
	}
	_exit(0);
}

static bool daemon_holds_only(uint64_t regions, uint64_t qps, uint64_t listeners)
{
	const Rbk__Status *status = daemon_status(shared_daemon());

	return status->regions == regions && status->qps == qps && status->listeners == listeners;
}

static void assert_peers_lose_access(enum ending ending)
{
	share_one_pd();

	struct pair bystander = make_pair(NULL);
	struct end peer = make_end(open_session(), NULL);
	struct rbk_listener *listener = make_listener(peer.session);
	struct owner owner = { .ending = ending, .address = rbk_listener_address(listener) };

	assert_sys(pipe(owner.lifeline));

	struct process *process = start_with(.function = own_a_region, .argument = &owner);
	struct rbk_request *request = next_request(listener);
	const struct rbk_private_data *data = rbk_request_data(request);
	struct rbk_descriptor region;

	assert_ok(rbk_descriptor_unpack(data->bytes, data->length, &region));
	assert_ok(rbk_accept(request, peer.qp, NULL));
	assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &peer, &region), IBV_WC_SUCCESS);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &bystander.a, &region), IBV_WC_SUCCESS);

	assert_ok(rbk_post_send(peer.qp, 0, peer.mr, peer.bytes, 8));
	assert_status(process, ending == IS_KILLED ? 128 + SIGKILL : 0);
	/* rbk_close() has waited for the daemon already. */
	if (ending != CLOSES)
		wait_until(daemon_holds_only(3, 3, 1) &&
			   attempt(IBV_WR_RDMA_READ, &bystander.b, &region) != IBV_WC_SUCCESS);
	else
		assert_access_fails(IBV_WR_RDMA_READ, &bystander.a, &region);
	assert_true(daemon_holds_only(3, 3, 1));
	assert_ptr_equal(expect_event(peer.session, RBK_EVENT_DISCONNECTED)->qp, peer.qp);
	assert_int_equal(qp_info(peer.qp).state, IBV_QPS_ERR);
	close(owner.lifeline[1]);
}

TEST(peers_lose_access_when_it_is_closed)
{
	assert_peers_lose_access(CLOSES);
}

TEST(peers_lose_access_when_its_process_exits)
{
	assert_peers_lose_access(EXITS);
}

TEST(peers_lose_access_when_its_process_is_killed)
{
	assert_peers_lose_access(IS_KILLED);
}

TEST(peers_lose_access_though_a_child_holds_its_socket)
{
	assert_peers_lose_access(EXITS_LEAVING_A_CHILD);
}

static void keep_a_region_and_die(void *unused)
{
	struct ibv_mr *mr = make_region(open_session(), 4096, ACCESS_ALL, .name = "survivor",
					.flags = RBK_REGION_KEEP);

	(void)unused;
	fill_pattern(mr->addr, 4096, 6);
	raise(SIGKILL);
}

TEST(a_kept_region_outlives_a_killed_client)
{
	delete_at_end("survivor");
	assert_status(run_with(.function = keep_a_region_and_die), 128 + SIGKILL);

	struct ibv_mr *mr = open_region(open_session(), "survivor");
	assert_pattern(mr->addr, 4096, 6);
}

TEST(zero_and_minus_one_are_not_taken_for_each_other, NEEDS_ONCE)
{
	struct rbk_session *session = open_session(.timeout_ms = -1), *none;
	struct ibv_qp *qp = make_qp(session);
	struct ibv_mr *mr;

	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .timeout_ms = RBK_EXACTLY(0)), &none),
		       EINVAL, RBK_E_INVALID_ARGUMENT, "timeout_ms");
	assert_refused(rbk_connect(qp, free_address(),
				   RBK_OPTS(rbk_connect_opts, .timeout_ms = RBK_ZERO), NULL),
		       EINVAL, RBK_E_INVALID_ARGUMENT, "timeout_ms");
	assert_refused(
		rbk_connect(qp, free_address(), RBK_OPTS(rbk_connect_opts, .rnr_retry = -1), NULL),
		EINVAL, RBK_E_INVALID_ARGUMENT, "rnr_retry", "RBK_ZERO");
	assert_refused(
		rbk_region_create(session, 1, 0, RBK_OPTS(rbk_region_opts, .numa_node = -1), &mr),
		EINVAL, RBK_E_INVALID_ARGUMENT, "numa_node", "RBK_ZERO");
}

TEST(a_structure_of_a_later_release_is_filled_or_read_as_far_as_known, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct {
		struct rbk_device_info known;
		uint64_t later;
	} info = { .known.size = sizeof(info), .later = 7 };
	struct {
		struct rbk_cq_opts known;
		uint64_t later;
	} opts = { .known.size = sizeof(opts) };
	struct ibv_cq *cq;

	assert_ok(rbk_device_query(session, NULL, &info.known));
	assert_string_equal(info.known.name, test_device());
	assert_int_equal(info.known.size, sizeof(info));
	assert_int_equal(info.later, 0);
	assert_ok(rbk_cq_create(session, 1, &opts.known, &cq));
	opts.later = 7;
	assert_refused(rbk_cq_create(session, 1, &opts.known, &cq), EOPNOTSUPP, RBK_E_UNSUPPORTED);
}
