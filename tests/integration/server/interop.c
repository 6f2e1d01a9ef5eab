/* Programs that share no code with the project, and its first example. */
#include <endian.h>

#include "tests/support/support.h"

#define PING_BYTES 3000
#define PINGS 3

/* How rping's client names a buffer. The server's "go ahead" has the same size. */
struct rping_buffer {
	uint64_t address;
	uint32_t rkey;
	uint32_t length;
};

enum {
	SOURCE_AT = 0,
	SINK_AT = 4096,
	OFFER_AT = 8192,
	GO_AHEAD_AT = 8256
};

static void offer_buffer(const struct end *end, size_t offset)
{
	struct rping_buffer offer = { htobe64(end->region.address + offset),
				      htobe32(end->region.rkey), htobe32(PING_BYTES) };

	memcpy(end->bytes + OFFER_AT, &offer, sizeof(offer));
	post_receive(end, 0, GO_AHEAD_AT, sizeof(offer));
	assert_ok(rbk_post_send(end->qp, 0, end->mr, end->bytes + OFFER_AT, sizeof(offer)));
	expect_success(end->qp->send_cq);
	expect_success(end->qp->recv_cq);
}

/* A QP connects only once, and rping does not say when it is listening. */
static bool connect_new_qp(struct end *end, const char *address, struct process *server)
{
	if (server && process_has_ended(server))
		fail_test("rping ended with status %d:\n%s", server->status, server->err);
	assert_ok(rbk_qp_destroy(end->qp));
	end->qp = make_qp(end->session, .access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);

	int result = rbk_connect(end->qp, address, NULL, NULL);
	if (result != -ECONNREFUSED)
		assert_ok(result);
	return !result;
}

static struct process *start_rping_server(const char *address, unsigned port)
{
	return start("stdbuf", "-oL", "rping", "-s", "-v", "-a", address, "-p", format("%u", port),
		     "-S", format("%d", PING_BYTES));
}

static const char *ping_text(int number)
{
	return format("brokered ping %d %0*d", number, PING_BYTES - 100, number);
}

/* The server reads the text, and writes it back. */
static void ping(const struct end *end, const char *text)
{
	memcpy(end->bytes + SOURCE_AT, text, strlen(text) + 1);
	offer_buffer(end, SOURCE_AT);
	offer_buffer(end, SINK_AT);
	assert_string_equal((char *)end->bytes + SINK_AT, text);
}

TEST(our_client_pings_an_rping_server, NEEDS_VERBS)
{
	struct end end = make_end(open_session(), NULL);
	unsigned port = port_of(free_address());
	struct process *server = start_rping_server(device_info(end.session).address, port);

	wait_until(connect_new_qp(&end, device_address(end.session, port), server));
	for (int i = 0; i < PINGS; i++) {
		ping(&end, ping_text(i));
		process_await_output(server, ping_text(i));
	}
	assert_ok(rbk_disconnect(end.qp));
	process_await_output(server, "DISCONNECT");
}

struct unprivileged_ping {
	unsigned port;
	_Atomic bool connected, daemon_stopped, done;
};

static void ping_without_privileges(void *argument)
{
	struct unprivileged_ping *shared = argument;
	struct end end = make_end(open_session(), NULL);

	assert_int_equal(access("/dev/infiniband/uverbs0", F_OK), -1);
	wait_until(connect_new_qp(&end, device_address(end.session, shared->port), NULL));
	shared->connected = true;
	wait_until(shared->daemon_stopped);
	for (int i = 0; i < PINGS; i++)
		ping(&end, ping_text(i));
	shared->done = true;
}

TEST(an_unprivileged_client_pings_rping_while_the_daemon_is_stopped, NEEDS_DIRECT | NEEDS_GUEST)
{
	struct unprivileged_ping *shared = allocate_shared(sizeof(*shared));

	shared->port = port_of(free_address());

	struct process *server =
		start_rping_server(device_info(open_session()).address, shared->port);
	hide_device_nodes();

	struct process *client =
		start_with(.function = ping_without_privileges, .argument = shared,
			   .uid = OTHER_UID, .limits = { LIMIT(RLIMIT_MEMLOCK, 0) });
	wait_until(shared->connected || process_has_ended(client));
	daemon_pause(shared_daemon());
	shared->daemon_stopped = true;
	wait_until(shared->done || process_has_ended(client));
	assert_true(threads_are(shared_daemon()->process->pid, 'T'));
	daemon_resume(shared_daemon());
	assert_status(client, 0);
	process_await_output(server, ping_text(PINGS - 1));
}

static struct rbk_descriptor take_offer(const struct end *end)
{
	struct rping_buffer offer;

	assert_int_equal(expect_success(end->qp->recv_cq).byte_len, sizeof(offer));
	memcpy(&offer, end->bytes + OFFER_AT, sizeof(offer));
	post_receive(end, 0, OFFER_AT, sizeof(offer));
	assert_int_equal(be32toh(offer.length), PING_BYTES);
	return (struct rbk_descriptor){ .address = be64toh(offer.address),
					.length = PING_BYTES,
					.access = ACCESS_ALL,
					.rkey = be32toh(offer.rkey) };
}

static void answer_offer(const struct end *end, enum ibv_wr_opcode opcode)
{
	struct rbk_descriptor remote = take_offer(end);
	struct ibv_send_wr *go_ahead =
		make_request(IBV_WR_SEND, end, sizeof(struct rping_buffer), NULL);

	post(end, make_request(opcode, end, PING_BYTES, &remote));
	expect_success(end->qp->send_cq);
	go_ahead->send_flags = 0;
	post(end, go_ahead);
}

TEST(our_server_answers_an_rping_client, NEEDS_VERBS)
{
	struct rbk_session *session = open_session();
	struct end end = make_end(session, RBK_OPTS(rbk_qp_opts, .send_cq = make_cq(session, 16),
						    .recv_cq = make_cq(session, 16)));
	struct rbk_device_info device = device_info(session);
	struct rbk_listener *listener;

	assert_ok(rbk_listen(session, device_address(session, 0), NULL, &listener));

	/* With -V it checks that what is written back is what it offered. */
	struct process *client = start("rping", "-c", "-V", "-C", "1", "-a", device.address, "-p",
				       format("%u", port_of(rbk_listener_address(listener))), "-S",
				       format("%d", PING_BYTES));
	post_receive(&end, 0, OFFER_AT, sizeof(struct rping_buffer));
	assert_ok(rbk_accept(next_request(listener), end.qp, NULL));
	answer_offer(&end, IBV_WR_RDMA_READ);
	assert_contains((char *)end.bytes, "rdma-ping-0: ");
	answer_offer(&end, IBV_WR_RDMA_WRITE);
	assert_lacks(assert_status(client, 0)->err, "mismatch");
	expect_event(session, RBK_EVENT_DISCONNECTED);
}

TEST(the_first_example_reads_remote_memory)
{
	assert_string_equal(run_ok("first")->out, "Hello over RDMA\n");
}

TEST(a_python_client_needs_only_the_proto_file, NEEDS_ONCE)
{
	delete_at_end("from-python");
	run_ok("protoc", "-I", source_path("proto"), format("--python_out=%s", scratch_path("")),
	       "rdmabroker.proto");

	struct process *client =
		run_with(.argv = LIST("/usr/bin/python3", "-B",
				      source_path("tests/integration/server/client.py"),
				      "from-python", "written in Python"),
			 .env = LIST(format("PYTHONPATH=%s", scratch_path(""))));
	assert_status(client, 0);

	json_object *region = json_parse(client->out);
	struct rbk_descriptor remote = { .address = json_number(region, "address"),
					 .rkey = (uint32_t)json_number(region, "rkey") };
	struct rbk_session *session = open_session();

	open_region(session, "from-python");

	struct pair pair = { make_end(session, NULL), make_end(session, NULL) };
	connect_ends(&pair.a, &pair.b);
	post(&pair.a, make_request(IBV_WR_RDMA_READ, &pair.a, 64, &remote));
	expect_success(pair.a.qp->send_cq);
	assert_string_equal((char *)pair.a.bytes, "written in Python");
}
