/* The tutorial's key-value server and its client. */
#include <stdio.h>
#include <unistd.h>

#include "client/examples/kv.h"
#include "tests/support/broker.h"
#include "tests/support/support.h"

struct server {
	struct process *process;
	const char *address;
};

static struct server start_server(const char *address)
{
	struct process *process = start("kv-server", address);
	char granted[RBK_ADDRESS_SIZE];

	assert_int_equal(sscanf(process_await_output(process, "listening on "), "listening on %79s",
				granted),
			 1);
	return (struct server){ process, format("%s", granted) };
}

static struct server start_first_server(void)
{
	delete_at_end("kv");
	return start_server("127.0.0.1:0");
}

static const char *get(const struct server *server, const char *key)
{
	return run_ok("kv-client", server->address, "get", key)->out;
}

static void put(const struct server *server, const char *key, const char *value)
{
	run_ok("kv-client", server->address, "put", key, value);
}

/* Connects as kv-client does, and sets `mailbox` to what the server offers. */
static struct end connect_peer(const struct server *server, struct rbk_descriptor *mailbox)
{
	struct end end = make_end(open_session(), NULL);
	struct rbk_private_data reply;

	assert_ok(rbk_connect(end.qp, server->address, NULL, &reply));
	assert_ok(rbk_descriptor_unpack(reply.bytes, reply.length, mailbox));
	return end;
}

TEST(a_get_gives_the_last_put_and_reports_a_miss)
{
	struct server server = start_first_server();

	assert_contains(server.process->out, "created an empty store");
	put(&server, "colour", "turquoise");
	put(&server, "shape", "round");
	put(&server, "colour", "red");
	assert_string_equal(get(&server, "colour"), "red\n");
	assert_string_equal(get(&server, "shape"), "round\n");
	assert_contains(assert_status(run("kv-client", server.address, "get", "size"), 1)->err,
			"size: not found");
}

TEST(the_data_outlives_a_killed_server)
{
	struct server server = start_first_server();

	put(&server, "colour", "red");
	process_stop(server.process, SIGKILL);
	server = start_server(server.address);
	assert_contains(server.process->out, "recovered the store after a crash");
	assert_string_equal(get(&server, "colour"), "red\n");
}

TEST(a_peer_reaches_only_its_own_mailbox)
{
	struct server server = start_first_server();
	struct rbk_descriptor first_box, second_box;
	struct end first = connect_peer(&server, &first_box);
	struct end second = connect_peer(&server, &second_box);

	assert_int_equal(attempt(IBV_WR_RDMA_READ, &first, &first_box), IBV_WC_SUCCESS);
	assert_access_fails(IBV_WR_RDMA_READ, &first, &second_box);
	assert_int_equal(attempt(IBV_WR_RDMA_READ, &second, &second_box), IBV_WC_SUCCESS);
}

static void connect_and_idle(void *server)
{
	struct rbk_descriptor mailbox;

	connect_peer(server, &mailbox);
	dprintf(STDOUT_FILENO, "connected\n");
	pause();
}

static bool holds_only_the_store(void)
{
	Rbk__Status *status = daemon_status(shared_daemon());

	return status->regions == 1 && status->qps == 0 && status->cqs == 0;
}

TEST(the_server_frees_what_a_dead_peer_had)
{
	struct server server = start_first_server();
	struct process *peer = start_with(.function = connect_and_idle, .argument = &server);

	process_await_output(peer, "connected");
	assert_false(holds_only_the_store());
	process_stop(peer, SIGKILL);
	wait_until(holds_only_the_store());
	put(&server, "colour", "red");
}

TEST(the_server_goes_on_after_a_restart_of_the_daemon, NEEDS_ONCE)
{
	struct broker *broker = start_broker();
	struct server server = start_server("127.0.0.1:0");
	struct rbk_descriptor mailbox;

	put(&server, "colour", "red");
	connect_peer(&server, &mailbox);
	broker_restart(broker, SIGKILL);
	wait_until(daemon_status(broker->daemon)->listeners == 1);
	assert_string_equal(get(&server, "colour"), "red\n");
}

TEST(a_second_server_is_refused, NEEDS_ONCE)
{
	start_first_server();
	assert_contains(assert_status(run("kv-server", "127.0.0.1:0"), 1)->err, "\"kv\"");
}

TEST(a_key_or_value_that_is_too_long_is_refused, NEEDS_ONCE)
{
	const char *key = format("%*d", KV_KEY_SIZE, 1), *value = format("%*d", KV_VALUE_SIZE, 1);
	struct server server = start_first_server();

	assert_contains(assert_status(run("kv-client", server.address, "get", key), 2)->err,
			"at most 63");
	assert_contains(assert_status(run("kv-client", server.address, "put", "k", value), 2)->err,
			"at most 1023");
	put(&server, key + 1, value + 1);
	assert_string_equal(get(&server, key + 1), format("%s\n", value + 1));
}
