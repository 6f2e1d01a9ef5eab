#include "tests/bench/loads/first-byte.h"

#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "tests/bench/broker.h"
#include "tests/bench/process.h"
#include "tests/bench/stock.h"

#define SERVED_BYTE 'R'
#define REFILL_DELAY_US 120000

struct race {
	struct broker *broker;
	struct child server;
	char host[RBK_ADDRESS_SIZE];
	char port[8];
};

static void serve_one(struct rdma_cm_id *listener, const struct offer *offer)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } };
	struct rdma_conn_param param = { .private_data = offer,
					 .private_data_len = sizeof(*offer),
					 .responder_resources = 1 };
	struct rdma_cm_event *disconnected;
	struct rdma_cm_id *id;

	done(rdma_get_request(listener, &id), "take a request");
	done(rdma_create_qp(id, listener->pd, &attr), "make a QP");
	done(rdma_accept(id, &param), "accept");
	done(rdma_get_cm_event(id->channel, &disconnected), "wait for the client to leave");
	rdma_ack_cm_event(disconnected);
	rdma_disconnect(id);
	rdma_destroy_ep(id);
}

/* Both programs meet the same stock server. It reports its port, and then each client's end. */
static _Noreturn void serve(const char *host, struct child parent)
{
	static char byte = SERVED_BYTE;
	struct rdma_cm_id *listener;
	struct addrinfo *address;

	if (getaddrinfo(host, NULL, &(struct addrinfo){ .ai_flags = AI_NUMERICHOST }, &address))
		fail("the device has no IP address");
	done(rdma_create_id(NULL, &listener, NULL, RDMA_PS_TCP), "make an rdma_cm id");
	done(rdma_bind_addr(listener, address->ai_addr), "bind");
	done(rdma_listen(listener, 1), "listen");

	struct ibv_mr *mr =
		made(ibv_reg_mr(listener->pd, &byte, 1, IBV_ACCESS_REMOTE_READ), "a memory region");
	struct offer offer = { (uintptr_t)&byte, mr->rkey };

	for (;;) {
		child_send(parent, be16toh(rdma_get_src_port(listener)));
		serve_one(listener, &offer);
	}
}

static void *open_race(const struct row *row)
{
	struct rbk_device_info device = RBK_INIT(rbk_device_info);
	struct race *race = allocate(sizeof(*race));

	race->broker = broker_start(row);

	/* It is closed again, so that each program finds a daemon with no other client. */
	struct rbk_session *session = broker_session(race->broker);
	must(rbk_device_query(session, NULL, &device));
	rbk_close(session);
	copy_string(race->host, sizeof(race->host), device.address);
	setenv("RDMABROKER_DIR", race->broker->dir, true);

	race->server = child_fork();
	if (race->server.pid == 0)
		serve(race->host, race->server);
	snprintf(race->port, sizeof(race->port), "%.0f", child_receive(race->server, "the server"));
	return race;
}

static double time_program(const struct race *race, const char *name)
{
	char byte = 0;
	uint64_t start = monotonic_ns();
	struct child program = child_run((const char *[]){ name, race->host, race->port, NULL });
	bool arrived = read(program.socket, &byte, 1) == 1 && byte == SERVED_BYTE;
	double milliseconds = microseconds_since(start) / 1e3;

	if (!child_wait(program) || !arrived)
		fail("%s did not get the server's byte", name);
	child_receive(race->server, "the server");
	return milliseconds;
}

static double time_brokered(void *state, const struct row *row)
{
	const struct race *race = state;
	double milliseconds = time_program(race, "bench-start-brokered");

	/* The reserve is refilled after a delay, which must not fall in the other side's sample. */
	usleep(REFILL_DELAY_US);
	broker_await_reserve(race->broker, 1);
	return milliseconds;
}

static double time_stock(void *race, const struct row *row)
{
	return time_program(race, "bench-start-stock");
}

static void close_race(void *state)
{
	struct race *race = state;

	child_kill(race->server);
	broker_stop(race->broker);
	free(race);
}

const struct side brokered_start = { "rdmabroker", open_race, time_brokered, close_race };
const struct side stock_start = { "a stock rdma_cm program", NULL, time_stock, NULL };
