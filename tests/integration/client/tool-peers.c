/* serve, get and put with peers that misbehave. */
#include <dirent.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "tests/integration/client/tool-helpers.h"
#include "tests/integration/cm/peer-helpers.h"
#include "tests/integration/device/direct-helpers.h"
#include "tests/integration/server/bystander.h"

/* More than get has in flight. */
#define LONG_BYTES (2 * MIB + 300001)
#define OLD_BYTES 100
#define FLOOD 12

static void assert_serves(const struct server *server)
{
	assert_file_pattern(tool_ok("get", server->address, "-")->out_path, 4096, 1);
}

static void await_qps(const struct daemon *daemon, uint64_t count)
{
	wait_until(daemon_status(daemon)->qps == count);
}

TEST(serve_rejects_peers_past_its_quota_and_recovers, NEEDS_ONCE)
{
	struct daemon *daemon =
		use_own_daemon(.config = format("[user %u]\nmax-qps = 4\n", geteuid()));
	struct rbk_session *peers = open_other_domain(THIRD_UID);
	struct rbk_event *event;
	unsigned connected = 0;

	make_data(4096, ACCESS_ALL);

	struct server server = serve_data("--max-peers", "100");
	start_connecting(peers, server.address, FLOOD);
	for (int i = 0; i < FLOOD; i++) {
		assert_ok(rbk_event_next(peers, WAIT_LIMIT_MS, &event));
		if (event->type == RBK_EVENT_CONNECTED)
			connected++;
		else
			assert_int_equal(event->error->code, RBK_E_REJECTED);
		rbk_event_free(event);
	}
	assert_int_equal(connected, 4);
	process_await_output(server.process, "max-qps");
	close_session(peers);
	await_qps(daemon, 0);
	assert_serves(&server);
}

TEST(serve_outlasts_a_flood_of_peers_that_leave_at_any_point)
{
	make_data(4096, ACCESS_ALL);

	struct server server = serve_data();
	struct footprint before = take_footprint(shared_daemon());
	struct rbk_session *peers = open_other_domain(THIRD_UID);

	start_connecting(peers, server.address, FLOOD);
	close_session(peers);
	assert_serves(&server);
	await_footprint(&before);
	assert_status(process_stop(server.process, SIGTERM), 0);
}

static void leave_handshakes_hanging(void *unused)
{
	struct rbk_session *session = open_session();
	struct rdma_cm_id *peers[3];

	(void)unused;
	make_data(4096, ACCESS_ALL);

	struct server server = serve_data();
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		peers[i] = start_handshake(session, server.address);
		await_cm_event(peers[i], RDMA_CM_EVENT_CONNECT_RESPONSE);
	}
	assert_serves(&server);
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		abandon_handshake(peers[i]);
	await_qps(shared_daemon(), 0);
}

TEST(serve_takes_others_while_handshakes_hang, NEEDS_VERBS | NEEDS_ONCE)
{
	require_ib_transport("a third step in the handshake");
	run_as(0, leave_handshakes_hanging, NULL);
}

/* A file that a get is to replace, alone in its directory. */
static const char *make_old_file(void)
{
	assert_sys(mkdir(scratch_path("folder"), 0755));
	return scratch_file("folder/copy", make_pattern(OLD_BYTES, 2), OLD_BYTES);
}

static int is_no_dot(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int count_files(void)
{
	struct dirent **entries;
	int count = assert_sys(scandir(scratch_path("folder"), &entries, is_no_dot, NULL));

	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
	return count;
}

static void assert_only_old_file(const char *path)
{
	assert_file_pattern(path, OLD_BYTES, 2);
	assert_int_equal(count_files(), 1);
}

/* A server that the test plays itself. */
struct stand_in {
	struct rbk_session *session;
	struct rbk_listener *listener;
	const char *address;
	struct rbk_descriptor region;
};

static struct stand_in make_stand_in(uint64_t length)
{
	struct rbk_session *session = open_other_domain(THIRD_UID);
	struct rbk_listener *listener = make_listener(session);

	return (struct stand_in){ session, listener, rbk_listener_address(listener),
				  describe(make_region(session, length, ACCESS_ALL)) };
}

/* `responder_depth` is as in struct rbk_connect_opts. */
static struct ibv_qp *answer(const struct stand_in *server, const struct rbk_descriptor *told,
			     int responder_depth)
{
	struct ibv_qp *qp = make_qp(server->session, .access = REMOTE_ALL);
	uint8_t packed[RBK_DESCRIPTOR_SIZE];

	assert_ok(rbk_descriptor_pack(told, packed));
	assert_ok(rbk_accept(next_request(server->listener), qp,
			     RBK_OPTS(rbk_connect_opts, .private_data = packed,
				      .private_data_length = sizeof(packed),
				      .responder_depth = responder_depth)));
	return qp;
}

static void assert_descriptor_fails(const char *verb, const struct stand_in *server,
				    const char *path, struct rbk_descriptor told, const char *cause)
{
	struct process *process = start(TOOL, verb, server->address, path);

	answer(server, &told, 0);
	assert_complaint(process, 1, server->address, cause);
	assert_only_old_file(path);
}

static void assert_garbage_fails(const char *verb)
{
	struct stand_in server = make_stand_in(4096);
	const struct rbk_descriptor good = server.region;
	const char *path = make_old_file();
	const struct {
		struct rbk_descriptor told;
		const char *cause;
	} cases[] = {
#define TOLD(at, bytes, rights, key)                                                               \
	{ .address = (at), .length = (bytes), .access = (rights), .rkey = (key) }
		{ TOLD(good.address, 0, good.access, good.rkey), "no bytes" },
		{ TOLD(good.address, UINT64_MAX, good.access, good.rkey), "address space" },
		{ TOLD(good.address, 4096, ~(uint32_t)REMOTE_ALL, good.rkey), "does not allow" },
		{ TOLD(good.address, 4096, UINT32_MAX, good.rkey ^ 0x5a), "failed" },
		{ TOLD(0, UINT64_MAX, good.access, good.rkey), "failed" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_descriptor_fails(verb, &server, path, cases[i].told, cases[i].cause);
}

TEST(get_refuses_a_garbage_descriptor_and_keeps_the_old_file, NEEDS_ONCE)
{
	assert_garbage_fails("get");
}

TEST(put_refuses_a_garbage_descriptor, NEEDS_ONCE)
{
	assert_garbage_fails("put");
}

TEST(get_does_not_wait_for_a_peer_that_takes_no_reads)
{
	if (driver_is("siw"))
		test_not_applicable("siw answers as many reads as the peer asks for");

	struct stand_in server = make_stand_in(4096);
	const char *path = make_old_file();
	struct process *get = start(TOOL, "get", server.address, path);

	answer(&server, &server.region, RBK_ZERO);
	wait_until(process_has_ended(get));
	assert_complaint(get, 1, server.address, "no RDMA reads");
	assert_only_old_file(path);
}

TEST(get_and_put_notice_a_server_that_ends_before_it_answers, NEEDS_ONCE)
{
	struct stand_in server = make_stand_in(4096);
	const char *path = make_old_file();
	struct process *get = start(TOOL, "get", server.address, path);
	struct process *put = start(TOOL, "put", server.address, path);

	next_request(server.listener);
	next_request(server.listener);
	close_session(server.session);
	assert_complaint(get, 1, "rejected");
	assert_complaint(put, 1, "rejected");
	assert_only_old_file(path);
}

/* The kernel stops it as its first write to the folder returns. */
static void stop_in_mid_transfer(const struct process *get)
{
	int watch = assert_sys(inotify_init1(IN_CLOEXEC));

	assert_sys(fcntl(watch, F_SETFL, O_ASYNC));
	assert_sys(fcntl(watch, F_SETOWN, get->pid));
	assert_sys(fcntl(watch, F_SETSIG, SIGSTOP));
	assert_sys(inotify_add_watch(watch, scratch_path("folder"), IN_MODIFY));
	/* Later events merge with the first, which stays unread, and raise no signal. */
}

struct halted {
	struct stand_in server;
	struct ibv_qp *qp;
	struct process *get;
};

static struct halted halt_a_get(const char *path)
{
	struct halted halted = { .server = make_stand_in(LONG_BYTES) };

	halted.get = start(TOOL, "get", halted.server.address, path);
	stop_in_mid_transfer(halted.get);
	halted.qp = answer(&halted.server, &halted.server.region, 0);
	wait_until(threads_are(halted.get->pid, 'T'));
	return halted;
}

static void assert_notices_the_loss(struct process *get)
{
	assert_sys(kill(get->pid, SIGCONT));
	assert_complaint(get, 1, "lost");
}

TEST(a_server_that_ends_in_mid_transfer_leaves_no_file)
{
	const char *path = make_old_file();

	assert_sys(unlink(path));

	struct halted halted = halt_a_get(path);
	close_session(halted.server.session);
	assert_notices_the_loss(halted.get);
	assert_int_equal(count_files(), 0);
}

/* As after a power cut, no disconnect arrives. The daemon would send one, so it is not asked. */
static void fall_silent(struct ibv_qp *qp)
{
	struct ib_uverbs_modify_qp fail = { .qp_handle = qp->handle,
					    .attr_mask = IBV_QP_STATE,
					    .qp_state = IBV_QPS_ERR };

	command(qp->pd, MODIFY_QP, UVERBS_IN(fail));
}

TEST(a_server_that_falls_silent_fails_get_and_put_and_the_old_file_stays, NEEDS_DIRECT | NEEDS_ONCE)
{
	const char *path = make_old_file();
	struct halted halted = halt_a_get(path);
	struct pipe_ends input = make_pipe();
	struct process *put = start_with(.argv = LIST(TOOL, "put", halted.server.address, "-"),
					 .stdio[0] = input.read);

	fall_silent(answer(&halted.server, &halted.server.region, 0));
	fall_silent(halted.qp);
	assert_sys(write(input.write, "x", 1));
	assert_notices_the_loss(halted.get);
	assert_complaint(put, 1, "lost", "[wc-peer-silent]");
	assert_only_old_file(path);
}

TEST(a_get_that_is_killed_in_mid_transfer_harms_neither_the_old_file_nor_serve, NEEDS_ONCE)
{
	const char *path = make_old_file();

	make_data(LONG_BYTES, ACCESS_ALL);

	struct server server = serve_data();
	assert_sys(kill(server.process->pid, SIGSTOP));

	struct process *get = start(TOOL, "get", server.address, path);
	stop_in_mid_transfer(get);
	assert_sys(kill(server.process->pid, SIGCONT));
	wait_until(threads_are(get->pid, 'T'));
	process_stop(get, SIGKILL);
	assert_file_pattern(path, OLD_BYTES, 2);
	await_qps(shared_daemon(), 0);
	tool_ok("get", server.address, path);
	assert_file_pattern(path, LONG_BYTES, 1);
}
