#include "tests/bench/scale/crowd.h"

#include "tests/bench/broker.h"
#include "tests/bench/loads/regions.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/process.h"

/* One process cannot map them all: vm.max_map_count is 65,530 by default. */
#define HOLDERS 4
#define CYCLES_PER_SAMPLE 8
#define REQUESTS_PER_CYCLE 3
#define HEAP_REGIONS 1000
#define HEAP_SESSIONS 200

static double time_pings(void *state, const struct row *row)
{
	const struct traffic *traffic = row->load;
	const struct client *client = state;
	uint64_t start = monotonic_ns();

	for (uint32_t i = 0; i < traffic->count; i++)
		must(rbk_ping(client->session));
	return microseconds_since(start) / traffic->count;
}

const struct side pings = { "rdmabroker", client_open, time_pings, client_close };

static void make_requests(struct rbk_session *session)
{
	struct ibv_mr *mr;

	must(rbk_ping(session));
	must(rbk_region_create(session, SMALL_REGION, TRAFFIC_ACCESS, NULL, &mr));
	must(rbk_region_release(mr));
}

struct crowded {
	struct client *client;
	struct child holders[HOLDERS];
};

static _Noreturn void hold(const struct broker *broker, struct crowd share, struct child parent)
{
	uint64_t lengths[RBK_BATCH_MAX];
	struct ibv_mr *mrs[RBK_BATCH_MAX];

	for (size_t i = 0; i < RBK_BATCH_MAX; i++)
		lengths[i] = SMALL_REGION;
	for (unsigned i = 0; i < share.sessions; i++)
		must(rbk_region_create_batch(broker_session(broker), share.regions_each, lengths,
					     TRAFFIC_ACCESS, NULL, mrs));
	child_send(parent, 0);
	for (;;)
		pause();
}

static void *gather(const struct row *row, unsigned divisor)
{
	struct crowded *crowded = allocate(sizeof(*crowded));
	struct crowd share = *(const struct crowd *)row->load;

	if (share.sessions % (divisor * HOLDERS))
		fail("the row's sessions cannot be shared out evenly");
	share.sessions /= divisor * HOLDERS;
	crowded->client = client_open(row);
	for (size_t i = 0; i < HOLDERS; i++) {
		crowded->holders[i] = child_fork();
		if (crowded->holders[i].pid == 0)
			hold(crowded->client->broker, share, crowded->holders[i]);
	}
	for (size_t i = 0; i < HOLDERS; i++)
		child_receive(crowded->holders[i], "a process that was to hold regions");
	broker_settle(crowded->client->broker);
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

static double time_requests(void *state, const struct row *row)
{
	const struct crowded *crowded = state;
	uint64_t start = monotonic_ns();

	for (int i = 0; i < CYCLES_PER_SAMPLE; i++)
		make_requests(crowded->client->session);
	return microseconds_since(start) / (CYCLES_PER_SAMPLE * REQUESTS_PER_CYCLE);
}

static void disperse(void *state)
{
	struct crowded *crowded = state;

	client_close(crowded->client);
	for (size_t i = 0; i < HOLDERS; i++)
		child_kill(crowded->holders[i]);
	free(crowded);
}

const struct side requests_in_crowd = { "rdmabroker", gather_all, time_requests, disperse };
const struct side requests_in_tenth = { "a tenth of each", gather_tenth, time_requests, disperse };

static double heap_kib(const struct client *client)
{
	broker_settle(client->broker);
	return process_memory_kib(client->broker->pid, "Anonymous:");
}

/* Nothing is released between samples, so that no sample can reuse the heap of the one before. */
static double grow_by_regions(void *state, const struct row *row)
{
	const struct client *client = state;
	double before = heap_kib(client);
	struct ibv_mr *mr;

	for (int i = 0; i < HEAP_REGIONS; i++)
		must(rbk_region_create(client->session, SMALL_REGION, TRAFFIC_ACCESS, NULL, &mr));
	return (heap_kib(client) - before) / HEAP_REGIONS;
}

/* The sessions end with the daemon. */
static double grow_by_sessions(void *state, const struct row *row)
{
	const struct client *client = state;
	double before = heap_kib(client);

	for (int i = 0; i < HEAP_SESSIONS; i++)
		make_requests(broker_session(client->broker));
	return (heap_kib(client) - before) / HEAP_SESSIONS;
}

const struct side heap_per_region = { "rdmabrokerd", client_open, grow_by_regions, client_close };
const struct side heap_per_session = { "rdmabrokerd", client_open, grow_by_sessions, client_close };
