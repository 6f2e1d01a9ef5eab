/* What the relay promises a client that keeps to the rules, on a device or on `local`. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/queue/relay.h"
#include "tests/support/support.h"

#define STREAM_DEPTH 32
#define STREAM_LENGTH 256
#define OUTSTANDING 5

static volatile sig_atomic_t trapped;

static void on_trap(int number)
{
	(void)number;
	trapped = true;
}

/* The doorbell must still work, so it counts its own rings, which pread() fetches. */
static void trap_system_calls(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pread64, 4, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	assert_sys(sigaction(SIGSYS, &(struct sigaction){ .sa_handler = on_trap }, NULL));
	assert_sys(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_sys(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
			 &(struct sock_fprog){ ARRAY_SIZE(rules), rules }));
}

/* Posts a request for each one that completes. */
static void stream(const struct end *end, struct ibv_send_wr *request)
{
	struct ibv_wc wc;

	for (int done = 0; done < STREAM_LENGTH; done++) {
		while (!ibv_poll_cq(end->qp->send_cq, 1, &wc))
			continue;
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		post(end, request);
	}
}

/* A client that loses its processor lets the relay park, so one clean stretch is the proof. */
static void stream_until_clean(void *unused)
{
	struct pair pair = make_pair(NULL);
	struct ibv_send_wr *request = make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region);
	int doorbell = assert_sys(open(format("/proc/self/fdinfo/%d", qp_of(pair.a.qp)->device->fd),
				       O_RDONLY | O_CLOEXEC));
	char before[256] = "", after[256] = "";

	(void)unused;
	for (int i = 0; i < STREAM_DEPTH; i++)
		post(&pair.a, request);
	stream(&pair.a, request);
	assert_sys(pread(doorbell, after, sizeof(after) - 1, 0));
	assert_contains(after, "eventfd-count");
	trap_system_calls();
	do {
		memcpy(before, after, sizeof(before));
		trapped = false;
		stream(&pair.a, request);
		assert_sys(pread(doorbell, after, sizeof(after) - 1, 0));
	} while (trapped || strcmp(before, after) != 0);
	syscall(SYS_exit_group, 0);
}

TEST(a_busy_stream_takes_no_system_call, NEEDS_RELAY | NEEDS_PARALLEL)
{
	assert_status(run_with(.function = stream_until_clean), 0);
}

static void poll_in_vain(void *unused)
{
	struct ibv_cq *cq = make_cq(open_session(), 1);
	struct ibv_wc wc;

	(void)unused;
	trap_system_calls();
	for (int i = 0; i < 1000; i++)
		ibv_poll_cq(cq, 1, &wc);
	syscall(SYS_exit_group, !trapped);
}

TEST(an_idle_poller_on_local_gives_up_its_processor, NEEDS_LOCAL)
{
	assert_status(run_with(.function = poll_in_vain), 0);
}

/* The pauses sweep across the moment at which the relay parks an idle QP. */
static void pause_near_parking(unsigned turn)
{
	for (uint64_t end = monotonic_ns() + turn * 7919ULL % 400000; monotonic_ns() < end;)
		continue;
}

TEST(no_request_is_missed_as_the_relay_falls_asleep, NEEDS_RELAY)
{
	struct pair pair = make_pair(NULL);

	for (unsigned turn = 0; turn < 500; turn++) {
		pause_near_parking(turn);
		assert_int_equal(attempt(IBV_WR_RDMA_WRITE, &pair.a, &pair.b.region),
				 IBV_WC_SUCCESS);
	}
}

TEST(no_late_receive_or_notification_is_missed, NEEDS_RELAY)
{
	struct pair pair = connect_pair(NULL);
	struct ibv_cq *cq = pair.b.qp->recv_cq;
	struct ibv_wc wc;
	int fd;

	assert_ok(rbk_cq_fd(cq, &fd));
	for (unsigned turn = 0; turn < 150; turn++) {
		/* iWARP takes no late receive, so there the send is late. */
		if (device_is_iwarp())
			post_receive(&pair.b, turn, 0, 8);
		else
			post(&pair.a, make_request(IBV_WR_SEND, &pair.a, 8, NULL));
		pause_near_parking(turn);
		if (device_is_iwarp())
			post(&pair.a, make_request(IBV_WR_SEND, &pair.a, 8, NULL));
		else
			post_receive(&pair.b, turn, 0, 8);
		pause_near_parking(turn % 4);
		assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
		while (!ibv_poll_cq(cq, 1, &wc)) {
			assert_true(is_readable(fd, WAIT_LIMIT_MS));
			assert_ok(rbk_cq_ack(cq));
			assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
		}
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, turn);
		expect_success(pair.a.qp->send_cq);
	}
}

/* ThreadSanitizer adds a thread that wakes ten times a second. */
#ifndef __SANITIZE_THREAD__
static uint64_t processor_time_ns(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	assert_int_equal(clock_getcpuclockid(pid, &clock), 0);
	assert_sys(clock_gettime(clock, &time));
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* That nothing happens can only be seen over some time. */
static bool stays_idle(pid_t pid, int notifications)
{
	uint64_t sleeps = count_sleeps(pid), used = processor_time_ns(pid);

	assert_false(is_readable(notifications, 250));
	return count_sleeps(pid) == sleeps && processor_time_ns(pid) == used;
}

TEST(idle_connections_cost_no_processor_time, NEEDS_RELAY)
{
	struct pair pair = connect_pair(NULL);
	int fd;

	post_receive(&pair.a, 1, 0, 8);
	post_receive(&pair.b, 2, 0, 8);
	assert_data_moves(&pair);
	assert_ok(rbk_cq_fd(pair.b.qp->recv_cq, &fd));
	assert_int_equal(ibv_req_notify_cq(pair.b.qp->recv_cq, 0), 0);
	await_quiet(shared_daemon()->process->pid);
	wait_until(stays_idle(shared_daemon()->process->pid, fd));
	assert_data_moves(&pair);
}
#endif

TEST(a_small_request_overtakes_another_clients_stream, NEEDS_RELAY)
{
	share_one_pd();

	/* More than a QP gets through in one turn, of the relay or of the device. */
	const uint32_t count = driver_is("mlx5") ? 512 : 128;
	const uint32_t length = test_offers() & NEEDS_LOCAL ? MIB : END_BYTES;
	struct pair busy =
		make_pair(RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL, .send_depth = count));
	struct pair modest = make_pair(NULL);
	struct ibv_mr *bulk = make_region(busy.a.session, 2ULL * length, ACCESS_ALL);
	struct rbk_descriptor target = describe(bulk);
	struct ibv_send_wr *large = make_request(IBV_WR_RDMA_WRITE, &busy.a, length, &target);

	*large->sg_list = (struct ibv_sge){ target.address + length, length, bulk->lkey };
	large->send_flags = 0;
	fill_pattern(busy.a.bytes, 8, 1);
	fill_pattern(modest.a.bytes, 8, 2);

	/* The small request reads the word that the last of the stream writes. */
	daemon_pause(shared_daemon());
	for (uint32_t i = 1; i < count; i++)
		post(&busy.a, large);
	post(&busy.a, make_request(IBV_WR_RDMA_WRITE, &busy.a, 8, &busy.b.region));
	post(&modest.a, make_request(IBV_WR_RDMA_READ, &modest.a, 8, &busy.b.region));
	daemon_resume(shared_daemon());
	expect_success(modest.a.qp->send_cq);
	assert_true(is_zero(modest.a.bytes, 8));
	expect_success(busy.a.qp->send_cq);
	assert_int_equal(await_delivery(busy.a.qp), IBV_WC_SUCCESS);
	assert_pattern(busy.b.bytes, 8, 1);
}

TEST(a_client_that_never_polls_stalls_only_itself, NEEDS_RELAY)
{
	struct rbk_session *session = open_session();
	struct ibv_cq *cq = make_cq(session, 4);
	struct pair lazy = { make_end(session, RBK_OPTS(rbk_qp_opts, .send_cq = cq)),
			     make_end(open_session(), NULL) };
	struct pair other = make_pair(NULL);

	connect_ends(&lazy.a, &lazy.b);
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	for (int i = 0; i < cq->cqe + 8; i++)
		post(&lazy.a, make_request(IBV_WR_RDMA_WRITE, &lazy.a, 8, &lazy.b.region));
	assert_ptr_equal(expect_event(session, RBK_EVENT_CQ_ERROR)->cq, cq);
	assert_data_moves(&other);
	await_quiet(shared_daemon()->process->pid);
}

/* Like a proxy whose reader has stopped. A pipe stays locked while splice() waits. */
static void splice_to_a_full_socket(void *argument)
{
	static const char filler[4096];
	int ends[2];

	assert_sys(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	while (send(ends[0], filler, sizeof(filler), MSG_DONTWAIT) > 0)
		continue;
	splice(*(int *)argument, NULL, ends[0], NULL, sizeof(uint64_t), 0);
	pause();
}

TEST(a_client_that_blocks_on_its_cqs_fd_stalls_only_itself, NEEDS_RELAY)
{
	struct pair pair = make_pair(NULL), other = make_pair(NULL);
	struct ibv_cq *cq = pair.a.qp->send_cq;
	int fd = cq_of(cq)->fd;

	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	post(&pair.a, make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region));
	assert_true(is_readable(fd, WAIT_LIMIT_MS));
	await_quiet(start_with(.function = splice_to_a_full_socket, .argument = &fd)->pid);
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	post(&pair.a, make_request(IBV_WR_RDMA_WRITE, &pair.a, 8, &pair.b.region));
	expect_success(cq);
	expect_success(cq);
	assert_data_moves(&other);
}

TEST(the_client_holds_nothing_of_the_device, NEEDS_RELAY | NEEDS_VERBS)
{
	struct pair pair = connect_pair(NULL);
	const char *fds = run_ok("ls", "-l", format("/proc/%d/fd", getpid()))->out;

	assert_data_moves(&pair);
	assert_contains(fds, "socket:");
	assert_lacks(fds, "infiniband");
	assert_lacks(run_ok("cat", format("/proc/%d/maps", getpid()))->out, "infiniband");
}

TEST(insisting_on_the_direct_path_is_refused, NEEDS_RELAY)
{
	struct rbk_session *session = NULL;
	struct ibv_qp *qp;

	assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .flags = RBK_OPEN_DIRECT), &session)
			       ?: rbk_qp_create(session, NULL, &qp),
		       EOPNOTSUPP, RBK_E_DATAPATH, "direct", test_device());
	rbk_close(session);
}

TEST(status_and_qps_show_the_path_in_use)
{
	const char *path = test_datapath() == RBK_DATAPATH_DIRECT ? "direct" : "relay";
	json_object *status = json_parse(run_ok("rdmabrokerctl", "status", "--json")->out);

	assert_string_equal(json_text(json_item(status, "devices", 0), "datapath"), path);
	assert_int_equal(qp_info(make_qp(open_session())).datapath, test_datapath());
	assert_contains(run_ok("rdmabrokerctl", "qps")->out, path);
}

struct in_flight {
	struct daemon *daemon;
	struct pair pair;
	pid_t keeper;
	pid_t waiter; /* the daemon is killed once this process sleeps */
	unsigned flushed;
};

/* Sends, for which the peer has no receive, and receives wait. On iWARP the relay never sees those
 * sends. */
static struct in_flight *leave_requests_outstanding(void)
{
	struct in_flight *in_flight = allocate(sizeof(*in_flight));
	struct end *end = &in_flight->pair.a;

	in_flight->daemon = start_daemon();
	in_flight->keeper = await_keeper(in_flight->daemon);
	daemon_use(in_flight->daemon);
	in_flight->pair = make_pair(NULL);
	assert_data_moves(&in_flight->pair);
	for (unsigned i = 0; i < OUTSTANDING; i++)
		post_receive(end, OUTSTANDING + i, 0, 8);
	if (device_is_iwarp())
		daemon_pause(in_flight->daemon);
	for (unsigned i = 0; i < OUTSTANDING; i++) {
		struct ibv_send_wr *request = make_request(IBV_WR_SEND, end, 8, NULL);

		request->wr_id = i;
		request->send_flags = i % 2 ? IBV_SEND_SIGNALED : 0;
		post(end, request);
	}
	return in_flight;
}

/* Returns whether all have now been flushed. */
static bool note_flush(struct in_flight *in_flight, const struct ibv_wc *wc)
{
	assert_int_equal(wc->status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(wc->qp_num, in_flight->pair.a.qp->qp_num);
	assert_true(wc->wr_id < 2ULL * OUTSTANDING);
	assert_false(in_flight->flushed & 1U << wc->wr_id);
	in_flight->flushed |= 1U << wc->wr_id;
	return in_flight->flushed == (1U << 2 * OUTSTANDING) - 1;
}

static bool poll_flushes(struct in_flight *in_flight)
{
	struct ibv_wc wc;
	bool all = false;

	while (ibv_poll_cq(in_flight->pair.a.qp->send_cq, 1, &wc) > 0)
		all = note_flush(in_flight, &wc);
	return all;
}

TEST(a_poller_gets_each_request_flushed_once_when_the_daemon_dies, NEEDS_RELAY)
{
	struct in_flight *in_flight = leave_requests_outstanding();

	kill_both(in_flight->daemon, in_flight->keeper);
	process_wait(in_flight->daemon->process);
	wait_until(poll_flushes(in_flight));
	post_receive(&in_flight->pair.a, 99, 0, 8);
	assert_int_equal(
		expect_completion(in_flight->pair.a.qp->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 99);
}

static void kill_once_the_test_sleeps(void *argument)
{
	const struct in_flight *in_flight = argument;

	await_quiet(in_flight->waiter);
	kill_both(in_flight->daemon, in_flight->keeper);
}

TEST(a_sleeper_gets_each_request_flushed_once_when_the_daemon_dies, NEEDS_RELAY)
{
	struct in_flight *in_flight = leave_requests_outstanding();
	struct ibv_cq *cq = in_flight->pair.a.qp->send_cq;
	struct ibv_wc wc;

	in_flight->waiter = getpid();

	struct process *killer =
		start_with(.function = kill_once_the_test_sleeps, .argument = in_flight);
	do
		assert_ok(rbk_cq_wait(cq, WAIT_LIMIT_MS, &wc));
	while (!note_flush(in_flight, &wc));
	assert_refused(rbk_cq_wait(cq, -1, &wc), ECONNRESET, RBK_E_SESSION_LOST);
	assert_status(process_wait(killer), 0);
	process_wait(in_flight->daemon->process);
}

TEST(an_event_loop_gets_each_request_flushed_once_when_the_daemon_dies, NEEDS_RELAY)
{
	struct in_flight *in_flight = leave_requests_outstanding();
	struct ibv_cq *cq = in_flight->pair.a.qp->send_cq;
	int fd;

	assert_ok(rbk_cq_fd(cq, &fd));
	while (rbk_cq_ack(cq) == 0)
		continue;
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	kill_both(in_flight->daemon, in_flight->keeper);
	process_wait(in_flight->daemon->process);
	assert_true(is_readable(fd, WAIT_LIMIT_MS));
	assert_ok(rbk_cq_ack(cq));
	assert_true(poll_flushes(in_flight));
	assert_refused(rbk_cq_ack(cq), ECONNRESET, RBK_E_SESSION_LOST);
}
