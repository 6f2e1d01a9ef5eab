#include "tests/bench/scale/queue-crowd.h"

#include <sys/socket.h>

#include "proto/message.h"
#include "proto/wire.h"
#include "tests/bench/broker.h"
#include "tests/bench/loads/regions.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/local/cores.h"

#define CQ_ENTRIES 64
#define WAIT_MS 30000
#define CYCLES_PER_SAMPLE 4
#define CALLS_PER_CYCLE 15

/* The session that is measured holds all the QPs, so that a walk of its own objects shows too. */
struct crowded {
	struct client *client;
	struct ibv_cq *cq;
	struct rbk_listener *listener;
	struct rbk_session **sessions;
	unsigned session_count;
};

static struct rbk_listener *listen_in(struct rbk_session *session)
{
	struct rbk_listener *listener = NULL;

	must(rbk_listen(session, "127.0.0.1:0", NULL, &listener));
	return listener;
}

static struct ibv_qp *qp_in_new_pd(const struct crowded *crowded)
{
	struct ibv_qp *qp = NULL;
	struct ibv_pd *pd;

	must(rbk_pd_create(crowded->client->session, NULL, &pd));
	must(rbk_qp_create(crowded->client->session,
			   RBK_OPTS(rbk_qp_opts, .pd = pd, .send_cq = crowded->cq, .send_depth = 1,
				    .recv_depth = 1),
			   &qp));
	return qp;
}

static void connect_pair(const struct crowded *crowded, struct ibv_qp *pair[2])
{
	struct rbk_request *request;
	struct rbk_event *event;

	pair[0] = qp_in_new_pd(crowded);
	pair[1] = qp_in_new_pd(crowded);
	must(rbk_connect_async(pair[0], rbk_listener_address(crowded->listener), NULL, NULL));
	must(rbk_listener_next(crowded->listener, WAIT_MS, &request));
	must(rbk_accept(request, pair[1], NULL));
	must(rbk_event_next(crowded->client->session, WAIT_MS, &event));
	if (event->type != RBK_EVENT_CONNECTED)
		fail("a connection was not established");
	rbk_event_free(event);
}

static void ask(int socket, Rbk__Request *request)
{
	static uint8_t packet[WIRE_MESSAGE_MAX];
	static uint64_t last_id;

	request->id = ++last_id;

	ssize_t length = wire_send(socket, &request->base, NULL) < 0
				 ? -1
				 : recv(socket, packet, sizeof(packet), 0);
	Rbk__Reply *reply = length > 0 ? rbk__reply__unpack(NULL, (size_t)length, packet) : NULL;
	if (!reply || reply->body_case == RBK__REPLY__BODY_ERROR)
		fail("cannot create a domain: %s", reply ? reply->error->message : "no reply");
	rbk__reply__free_unpacked(reply, NULL);
}

/* The library has no call for it, and as many runs of rdmabrokerctl would take too long. */
static void create_domains(const struct broker *broker, unsigned count)
{
	CLEANUP(close_fd) int socket = wire_connect(broker->dir, WIRE_CONTROL_SOCKET, WAIT_MS);
	char name[32], *members = "users=nobody";

	ask(socket, REQUEST(HELLO, hello, MESSAGE(Hello, hello, .version = WIRE_VERSION)));
	for (unsigned i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "job-%u", i);
		ask(socket, REQUEST(CREATE_DOMAIN, create_domain,
				    MESSAGE(CreateDomain, create_domain, .name = name,
					    .settings = &members, .n_settings = 1)));
	}
}

static void *gather(const struct row *row, unsigned divisor)
{
	const struct queue_crowd *crowd = row->load;
	struct crowded *crowded = allocate(sizeof(*crowded));
	struct ibv_qp *pair[2];

	/* Else the figure tells on which cores the scheduler happens to keep a daemon's threads. */
	keep_to_core(0);

	struct broker *broker = broker_start(row);
	/* First, so that a walk of the domains or the listeners does not end early. */
	create_domains(broker, crowd->domains / divisor);
	crowded->session_count = crowd->sessions / divisor;
	crowded->sessions = allocate(crowded->session_count * sizeof(struct rbk_session *));
	for (unsigned i = 0; i < crowded->session_count; i++)
		listen_in(crowded->sessions[i] = broker_session(broker));
	crowded->client = allocate(sizeof(*crowded->client));
	*crowded->client = (struct client){ broker, broker_session(broker) };
	crowded->listener = listen_in(crowded->client->session);
	must(rbk_cq_create(crowded->client->session, CQ_ENTRIES, NULL, &crowded->cq));
	for (unsigned i = 0; i < crowd->qps / divisor; i += 2)
		connect_pair(crowded, pair);
	broker_settle(broker);
	return crowded;
}

static void *gather_all(const struct row *row)
{
	return gather(row, 1);
}

static void *gather_tenth(const struct row *row)
{
	return gather(row, 10);
}

static void run_cycle(const struct crowded *crowded)
{
	struct ibv_qp *pair[2];
	struct ibv_mr *mr;

	connect_pair(crowded, pair);
	must(rbk_region_create(crowded->client->session, SMALL_REGION, TRAFFIC_ACCESS, NULL, &mr));
	must(rbk_region_release(mr));
	for (size_t i = 0; i < ARRAY_SIZE(pair); i++) {
		struct ibv_pd *pd = pair[i]->pd;

		must(rbk_qp_destroy(pair[i]));
		must(rbk_pd_destroy(pd));
	}
	rbk_close(broker_session(crowded->client->broker));
}

static double time_mix(void *crowded, const struct row *row)
{
	uint64_t start = monotonic_ns();

	for (int i = 0; i < CYCLES_PER_SAMPLE; i++)
		run_cycle(crowded);
	return microseconds_since(start) / (CYCLES_PER_SAMPLE * CALLS_PER_CYCLE);
}

static void disperse(void *state)
{
	struct crowded *crowded = state;

	for (unsigned i = 0; i < crowded->session_count; i++)
		rbk_close(crowded->sessions[i]);
	client_close(crowded->client);
	free(crowded->sessions);
	free(crowded);
}

const struct side mix_in_crowd = { "rdmabroker", gather_all, time_mix, disperse };
const struct side mix_in_tenth = { "a tenth of each", gather_tenth, time_mix, disperse };
