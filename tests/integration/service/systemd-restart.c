/* What a restart, a kill and a stop of the service do to clients and their peers. */
#include "tests/integration/service/systemd-helpers.h"
#include "tests/integration/service/systemd-peer.h"
#include "tests/support/memory.h"
#include "tests/support/support.h"

#define PATTERN_AT 4096
#define PATTERN_BYTES 4096
#define SEED 7
/* systemd's default is to give up after five starts in ten seconds. */
#define QUICK_STARTS 7

struct server {
	struct rbk_session *session;
	struct rbk_listener *listener;
	struct ibv_mr *mr;
	struct rbk_descriptor region;
};

struct stream {
	struct stock_peer *peer;
	struct process *process;
	struct ibv_qp *qp;
	const volatile uint64_t *target;
};

static void signal_daemon(int signal)
{
	pid_t pid = (pid_t)service_status()->pid;

	assert_sys(kill(pid, signal));
	await_successor(pid);
}

static void kill_daemon(void)
{
	signal_daemon(SIGKILL);
}

/* As is done after the upgrade of a library that both use. */
static void restart_both(void)
{
	pid_t keeper = service_keeper_pid();

	systemctl("restart", SERVICE, KEEPER_SERVICE);
	assert_int_not_equal(service_keeper_pid(), keeper);
}

static void restart_daemon(void)
{
	systemctl("restart", SERVICE);
}

static void (*const replacements[])(void) = { restart_daemon, kill_daemon };

static struct server make_server(void)
{
	/* So that a new client finds the keys that the server has. */
	share_one_pd();

	struct server server = { .session = open_session() };

	assert_ok(rbk_region_open_or_create(server.session, "cache", END_BYTES, ACCESS_ALL, NULL,
					    &server.mr));
	assert_true(region_info(server.mr).flags & RBK_REGION_DURABLE);
	fill_pattern((char *)server.mr->addr + PATTERN_AT, PATTERN_BYTES, SEED);
	server.region = describe(server.mr);
	assert_ok(rbk_listen(server.session, device_address(server.session, 0), NULL,
			     &server.listener));
	return server;
}

/* As a new client finds it. */
static struct rbk_descriptor reopen_intact(const struct server *server)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = open_region(session, "cache");
	struct rbk_descriptor region = describe(mr);

	assert_int_equal(region.address, server->region.address);
	assert_pattern((char *)mr->addr + PATTERN_AT, PATTERN_BYTES, SEED);
	close_session(session);
	return region;
}

static void assert_flows(const struct stream *stream)
{
	uint64_t next = stream->peer->written + 2;

	wait_until(stream->peer->written >= next || process_has_ended(stream->process));
	if (stream->process->ended)
		fail_test("the peer has ended: %s", stream->process->err);
	assert_true(*stream->target >= next);
}

/* Each stream has a word of the region to itself. */
static struct stream start_stream(const struct server *server, size_t word)
{
	struct stream stream = { .peer = allocate_shared(sizeof(*stream.peer)),
				 .qp = make_qp(server->session, .access = REMOTE_ALL),
				 .target = (uint64_t *)server->mr->addr + word };

	stream.peer->host = format("%s", device_info(server->session).address);
	stream.peer->port = format("%u", port_of(rbk_listener_address(server->listener)));
	stream.peer->address = server->region.address + word * sizeof(uint64_t);
	stream.peer->rkey = server->region.rkey;
	stream.process = start_with(.function = stock_peer_run, .argument = stream.peer);
	assert_ok(rbk_accept(next_request(server->listener), stream.qp, NULL));
	assert_flows(&stream);
	return stream;
}

static void expect_disconnected(const struct end *end)
{
	assert_ptr_equal(expect_event(end->session, RBK_EVENT_DISCONNECTED)->qp, end->qp);
	assert_int_equal(qp_info(end->qp).state, IBV_QPS_ERR);
}

static void expect_restarted(const struct pair *pair)
{
	expect_event(pair->a.session, RBK_EVENT_RESTARTED);
	expect_event(pair->b.session, RBK_EVENT_RESTARTED);
}

TEST(a_stock_peer_writes_through_a_restart_and_a_kill_until_a_stop, NEEDS_SYSTEMD)
{
	test_set_timeout(120);
	start_service(.confined = true);

	struct server server = make_server();
	struct stream first = start_stream(&server, 0);

	for (size_t i = 0; i < ARRAY_SIZE(replacements); i++) {
		(i ? replacements[i] : restart_both)();
		expect_event(server.session, RBK_EVENT_RESTARTED);
		assert_flows(&first);

		struct rbk_descriptor region = reopen_intact(&server);
		assert_memory_equal(&region, &server.region, sizeof(region));
		assert_int_equal(server.mr->rkey, region.rkey);
		assert_int_equal(qp_info(first.qp).state, IBV_QPS_RTS);

		struct stream later = start_stream(&server, 1 + i);
		later.peer->hang_up = true;
		assert_status(later.process, 0);
		assert_ptr_equal(expect_event(server.session, RBK_EVENT_DISCONNECTED)->qp,
				 later.qp);
	}
	assert_int_equal(service_status()->restarts, ARRAY_SIZE(replacements));

	/* The client still holds the context, so it takes more than closing the daemon's fds. */
	systemctl("stop", SERVICE);

	uint64_t last = *first.target;
	wait_until(process_has_ended(first.process));
	assert_status(first.process, PEER_LOST_ACCESS);
	assert_int_equal(*first.target, last);
	expect_event(server.session, RBK_EVENT_SESSION_LOST);
	reopen_intact(&server);

	systemctl("stop", SERVICE, KEEPER_SERVICE);
	wait_until(strstr(service_journal("cat", "SYSLOG_IDENTIFIER=" KEEPER_PROGRAM),
			  "16 KiB of 1 kept region"));

	struct ibv_mr *mr;
	assert_refused(rbk_region_open(open_session(), "cache", NULL, &mr), ENOENT,
		       RBK_E_NO_SUCH_REGION);
}

TEST(inherited_connections_run_and_end_from_either_side, NEEDS_SYSTEMD)
{
	start_service();

	struct server server = make_server();
	struct stream stream = start_stream(&server, 0);
	struct pair pairs[] = { connect_pair(NULL), connect_pair(NULL) };

	for (size_t i = 0; i < ARRAY_SIZE(replacements); i++) {
		replacements[i]();
		expect_event(server.session, RBK_EVENT_RESTARTED);
		for (size_t j = 0; j < ARRAY_SIZE(pairs); j++) {
			expect_restarted(&pairs[j]);
			assert_data_moves(&pairs[j]);
		}
	}
	assert_ok(rbk_disconnect(pairs[0].a.qp));
	expect_disconnected(&pairs[0].b);
	assert_ok(rbk_qp_destroy(pairs[1].b.qp));
	expect_disconnected(&pairs[1].a);

	assert_flows(&stream);
	stream.peer->hang_up = true;
	expect_disconnected(&(struct end){ .session = server.session, .qp = stream.qp });
	assert_status(stream.process, 0);
}

/* After RBK_EVENT_RESTARTED, in any order: one for each region, the QP and its CQ. */
static void expect_relay_events(const struct server *server, const struct end *end)
{
	unsigned seen = 0;

	expect_event(server->session, RBK_EVENT_RESTARTED);
	while (seen != 0xf) {
		struct rbk_event *event;

		assert_ok(rbk_event_next(server->session, WAIT_LIMIT_MS, &event));

		bool rekeyed = event->type == RBK_EVENT_REGION_REKEYED;
		unsigned bit =
			(rekeyed && event->mr == server->mr ? 1U : 0) |
			(rekeyed && event->mr == end->mr ? 2U : 0) |
			(event->type == RBK_EVENT_DISCONNECTED && event->qp == end->qp ? 4U : 0) |
			(event->type == RBK_EVENT_CQ_ERROR && event->cq == end->qp->send_cq ? 8U
											    : 0);
		if (!bit || seen & bit)
			fail_test("a surplus event of type %d", event->type);
		seen |= bit;
		rbk_event_free(event);
	}
}

TEST(the_relay_keeps_bytes_and_addresses_and_tells_of_the_rest, NEEDS_SYSTEMD)
{
	start_service(.confined = true, .config = "[default]\ndatapath = relay\n");

	struct server server = make_server();

	assert_int_equal(device_info(server.session).datapath, RBK_DATAPATH_RELAY);
	for (size_t i = 0; i < ARRAY_SIZE(replacements); i++) {
		struct stream stream = start_stream(&server, i);
		struct end end = { .qp = stream.qp,
				   .mr = make_region(server.session, 4096, ACCESS_ALL) };

		fill_pattern(end.mr->addr, 4096, SEED);
		replacements[i]();
		expect_relay_events(&server, &end);
		wait_until(process_has_ended(stream.process));
		assert_status(stream.process, PEER_LOST_ACCESS);
		assert_pattern(end.mr->addr, 4096, SEED);

		struct rbk_descriptor region = reopen_intact(&server);
		assert_int_not_equal(region.generation, server.region.generation);
		server.region = describe(server.mr);
		assert_memory_equal(&region, &server.region, sizeof(region));
		assert_ok(rbk_qp_destroy(end.qp));
		assert_ok(rbk_region_release(end.mr));
	}
	start_stream(&server, ARRAY_SIZE(replacements));
}

TEST(the_confined_keeper_ends_a_window_while_the_daemon_stays_dead, NEEDS_SYSTEMD)
{
	start_service(.confined = true, .settings = "RestartSec=1h\n");

	struct pair pair = connect_pair(NULL);
	struct rbk_descriptor through;
	struct rbk_window *window;

	assert_ok(rbk_window_create(pair.b.mr, 0, 8, IBV_ACCESS_REMOTE_WRITE,
				    RBK_OPTS(rbk_window_opts, .lifetime_ms = 1000), &window));
	assert_ok(rbk_window_describe(window, &through));
	signal_and_await(service_pid(), SIGKILL);
	wait_until(attempt(IBV_WR_RDMA_WRITE, &pair.a, &through) != IBV_WC_SUCCESS);
	assert_int_equal(service_pid(), 0);
	systemctl("restart", SERVICE);
}

TEST(restarting_every_unit_at_once_loses_no_kept_region, NEEDS_SYSTEMD)
{
	start_service();

	struct rbk_session *session = open_session();
	fill_pattern(
		make_region(session, 4096, ACCESS_ALL, .name = "cache", .flags = RBK_REGION_KEEP)
			->addr,
		4096, 1);
	close_session(session);
	assert_contains(run("systemctl", "restart", "rdmabroker*")->err, KEEPER_SOCKET_UNIT);
	systemctl("start", SERVICE);
	assert_pattern(open_region(open_session(), "cache")->addr, 4096, 1);
}

TEST(quick_crashes_and_handovers_do_not_make_systemd_give_up, NEEDS_SYSTEMD)
{
	start_service(.settings = "RestartSec=0\n");

	struct server server = make_server();

	for (int i = 0; i < QUICK_STARTS; i++)
		signal_daemon(i % 2 ? SIGUSR2 : SIGKILL);
	assert_int_equal(reopen_intact(&server).rkey, server.region.rkey);
}
