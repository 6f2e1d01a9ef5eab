/* A client of ours against rdma-core's ibv_rc_pingpong, which trades endpoints over TCP. */
#include <arpa/inet.h>
#include <unistd.h>

#include "tests/integration/queue/qp-helpers.h"

#define ROUNDS 5
#define MESSAGE_BYTES 4096

/* "LID:QPN:PSN:GID" in hexadecimal, with a closing zero. */
#define GID_AT (4 + 1 + 6 + 1 + 6 + 1)
#define GREETING_BYTES (GID_AT + 32 + 1)

static bool dial(int *fd, unsigned port, struct process *server)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons((uint16_t)port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	if (process_has_ended(server))
		fail_test("ibv_rc_pingpong ended with status %d:\n%s", server->status, server->err);
	*fd = assert_sys(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	if (connect(*fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return true;
	close(*fd);
	return false;
}

static uint32_t hex_at(const char *text, int at, int digits)
{
	return (uint32_t)strtoul(format("%.*s", digits, text + at), NULL, 16);
}

static struct rbk_endpoint trade_endpoints(int fd, const struct rbk_endpoint *own)
{
	const char *greeting = format("%04x:%06x:%06x:", own->lid, own->qpn, own->psn);
	char reply[GREETING_BYTES];

	for (size_t i = 0; i < sizeof(own->gid); i++)
		greeting = format("%s%02x", greeting, own->gid.raw[i]);
	assert_int_equal(send(fd, greeting, GREETING_BYTES, MSG_NOSIGNAL), GREETING_BYTES);
	assert_int_equal(recv(fd, reply, sizeof(reply), MSG_WAITALL), sizeof(reply));

	struct rbk_endpoint peer = { .lid = (uint16_t)hex_at(reply, 0, 4),
				     .qpn = hex_at(reply, 5, 6),
				     .psn = hex_at(reply, 12, 6) };
	for (int i = 0; i < 16; i++)
		peer.gid.raw[i] = (uint8_t)hex_at(reply, GID_AT + 2 * i, 2);
	return peer;
}

TEST(our_client_plays_against_the_stock_server, NEEDS_VERBS)
{
	require_ib_transport("connecting by hand");

	struct rbk_session *session = open_session();
	struct end end = make_end(session, RBK_OPTS(rbk_qp_opts, .send_cq = make_cq(session, 8),
						    .recv_cq = make_cq(session, 8)));
	struct rbk_endpoint own = endpoint_of(end.qp, TUNING(.mtu = 1024));
	unsigned port = port_of(free_address());
	struct process *server = start("ibv_rc_pingpong", "-d", test_device(), "-g",
				       format("%u", index_of_gid(session, &own.gid)), "-p",
				       format("%u", port), "-n", format("%d", ROUNDS), "-e");
	int fd;

	wait_until(dial(&fd, port, server));

	struct rbk_endpoint peer = trade_endpoints(fd, &own);
	assert_ok(rbk_qp_connect(end.qp, &peer));
	assert_int_equal(send(fd, "done", sizeof("done"), MSG_NOSIGNAL), sizeof("done"));
	close(fd);

	/* It sends from the buffer that it receives into, so each message comes back. */
	for (unsigned round = 0; round < ROUNDS; round++) {
		fill_pattern(end.bytes, MESSAGE_BYTES, round);
		post_receive(&end, round, MESSAGE_BYTES, MESSAGE_BYTES);
		assert_ok(rbk_post_send(end.qp, round, end.mr, end.bytes, MESSAGE_BYTES));
		expect_success(end.qp->send_cq);
		assert_int_equal(expect_success(end.qp->recv_cq).byte_len, MESSAGE_BYTES);
		assert_pattern(end.bytes + MESSAGE_BYTES, MESSAGE_BYTES, round);
	}
	assert_contains(assert_status(process_wait(server), 0)->out, format("%d iters", ROUNDS),
			format("QPN 0x%06x", own.qpn));
}
