#include "tests/bench/loads/connections.h"

#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "tests/bench/broker.h"
#include "tests/bench/process.h"
#include "tests/bench/stock.h"

#define DEPTH 4
#define CQ_ENTRIES 64
#define RESOLVE_LIMIT_MS 5000

/* A stock program's ids share one channel and one CQ, which is the cheapest way. */
struct stock_end {
	struct rdma_event_channel *channel;
	struct ibv_cq *cq;
};

struct race {
	struct client *client;
	struct ibv_cq *cq;
	struct stock_end stock;
	struct child server;
	struct addrinfo *address;
	char text[RBK_ADDRESS_SIZE + 16];
};

static void make_qp(struct stock_end *end, struct rdma_cm_id *id)
{
	if (!end->cq)
		end->cq = made(ibv_create_cq(id->verbs, CQ_ENTRIES, NULL, NULL, 0), "a CQ");

	struct ibv_qp_init_attr attr = { .send_cq = end->cq,
					 .recv_cq = end->cq,
					 .qp_type = IBV_QPT_RC,
					 .cap = { DEPTH, DEPTH, 1, 1, 0 } };
	done(rdma_create_qp(id, NULL, &attr), "make a QP");
}

static struct rdma_cm_event next_event(const struct stock_end *end)
{
	struct rdma_cm_event *event;

	done(rdma_get_cm_event(end->channel, &event), "wait for an rdma_cm event");

	struct rdma_cm_event copy = *event;
	rdma_ack_cm_event(event);
	return copy;
}

static void expect(const struct stock_end *end, enum rdma_cm_event_type type)
{
	enum rdma_cm_event_type got = next_event(end).event;

	if (got != type)
		fail("rdma_cm gave %s, and not %s", rdma_event_str(got), rdma_event_str(type));
}

/* It reports its port, and then each time that a turn's connections are all established. */
static _Noreturn void serve(const char *host, unsigned turn, struct child parent)
{
	struct stock_end end = { .channel = made(rdma_create_event_channel(), "a channel") };
	struct rdma_cm_id *listener;
	struct addrinfo *address;

	if (getaddrinfo(host, NULL, &(struct addrinfo){ .ai_flags = AI_NUMERICHOST }, &address))
		fail("the device has no IP address");
	done(rdma_create_id(end.channel, &listener, NULL, RDMA_PS_TCP), "make an rdma_cm id");
	done(rdma_bind_addr(listener, address->ai_addr), "bind");
	done(rdma_listen(listener, 1), "listen");
	child_send(parent, be16toh(rdma_get_src_port(listener)));
	for (unsigned established = 0;;) {
		struct rdma_cm_event event = next_event(&end);

		if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			make_qp(&end, event.id);
			done(rdma_accept(event.id, NULL), "accept");
		} else if (event.event != RDMA_CM_EVENT_ESTABLISHED) {
			fail("the server got %s", rdma_event_str(event.event));
		} else if (++established % turn == 0) {
			child_send(parent, established);
		}
	}
}

static void *open_race(const struct row *row)
{
	struct rbk_device_info device = RBK_INIT(rbk_device_info);
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV };
	struct race *race = allocate(sizeof(*race));
	char port[8];

	race->client = client_open(row);
	must(rbk_device_query(race->client->session, NULL, &device));
	race->server = child_fork();
	if (race->server.pid == 0)
		serve(device.address, *(const unsigned *)row->load, race->server);
	snprintf(port, sizeof(port), "%.0f", child_receive(race->server, "the server"));
	snprintf(race->text, sizeof(race->text), strchr(device.address, ':') ? "[%s]:%s" : "%s:%s",
		 device.address, port);
	if (getaddrinfo(device.address, port, &hints, &race->address))
		fail("the device has no IP address");
	must(rbk_cq_create(race->client->session, CQ_ENTRIES, NULL, &race->cq));
	race->stock.channel = made(rdma_create_event_channel(), "an rdma_cm channel");
	return race;
}

static void connect_brokered(struct race *race)
{
	struct ibv_qp *qp;

	must(rbk_qp_create(race->client->session,
			   RBK_OPTS(rbk_qp_opts, .send_cq = race->cq, .send_depth = DEPTH,
				    .recv_depth = DEPTH),
			   &qp));
	must(rbk_connect(qp, race->text,
			 RBK_OPTS(rbk_connect_opts, .initiator_depth = 1, .responder_depth = 1),
			 NULL));
}

static void connect_stock(struct race *race)
{
	struct rdma_conn_param param = { .initiator_depth = 1,
					 .responder_resources = 1,
					 .retry_count = 7 };
	struct stock_end *end = &race->stock;
	struct rdma_cm_id *id;

	done(rdma_create_id(end->channel, &id, NULL, RDMA_PS_TCP), "make an rdma_cm id");
	done(rdma_resolve_addr(id, NULL, race->address->ai_addr, RESOLVE_LIMIT_MS),
	     "resolve an address");
	expect(end, RDMA_CM_EVENT_ADDR_RESOLVED);
	done(rdma_resolve_route(id, RESOLVE_LIMIT_MS), "resolve a route");
	expect(end, RDMA_CM_EVENT_ROUTE_RESOLVED);
	make_qp(end, id);
	done(rdma_connect(id, &param), "connect");
	expect(end, RDMA_CM_EVENT_ESTABLISHED);
}

static double take_turn(struct race *race, const struct row *row, void (*connect)(struct race *))
{
	unsigned turn = *(const unsigned *)row->load;
	uint64_t start = monotonic_ns();

	for (unsigned i = 0; i < turn; i++)
		connect(race);
	child_receive(race->server, "the server");
	return turn * 1e6 / microseconds_since(start);
}

static double time_brokered(void *race, const struct row *row)
{
	return take_turn(race, row, connect_brokered);
}

static double time_stock(void *race, const struct row *row)
{
	return take_turn(race, row, connect_stock);
}

/* The stock ids end with the row's process. */
static void close_race(void *state)
{
	struct race *race = state;

	child_kill(race->server);
	client_close(race->client);
	freeaddrinfo(race->address);
	free(race);
}

const struct side brokered_connects = { "rdmabroker", open_race, time_brokered, close_race };
const struct side stock_connects = { "stock librdmacm", NULL, time_stock, NULL };
