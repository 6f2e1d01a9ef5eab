/* Memory from a daemon. */
#include "tests/bench/broker.h"
#include "tests/bench/loads/regions.h"
#include "tests/bench/loads/traffic.h"

#define KEPT_NAME "kept"

struct pool_client {
	struct client *client;
	struct rbk_pool *pool;
};

static void *open_pool(const struct row *row)
{
	const struct regions *load = row->load;
	struct pool_client *ours = allocate(sizeof(*ours));
	struct rbk_buffer *buffer;

	ours->client = client_open(row);
	must(rbk_pool_create(ours->client->session, TRAFFIC_ACCESS, NULL, &ours->pool));
	must(rbk_pool_get(ours->pool, load->size, &buffer));
	must(rbk_pool_put(ours->pool, buffer));
	broker_await_reserve(ours->client->broker, 1);
	return ours;
}

static double time_pool(void *state, const struct row *row)
{
	const struct regions *load = row->load;
	struct rbk_pool *pool = ((struct pool_client *)state)->pool;
	struct rbk_buffer *buffer;
	uint64_t start = monotonic_ns();

	for (unsigned i = 0; i < load->count; i++)
		if (rbk_pool_get(pool, load->size, &buffer) < 0 || rbk_pool_put(pool, buffer) < 0)
			must(-1);
	return microseconds_since(start) / load->count;
}

static void close_pool(void *state)
{
	struct pool_client *ours = state;

	client_close(ours->client);
	free(ours);
}

const struct side pool_cycles = { "rdmabroker", open_pool, time_pool, close_pool };

static double time_regions(const struct client *client, const struct regions *load)
{
	struct ibv_mr *mrs[BURST_MAX] = { 0 };
	uint64_t lengths[BURST_MAX];

	for (size_t i = 0; i < BURST_MAX; i++)
		lengths[i] = load->size;

	uint64_t start = monotonic_ns();
	if (load->batch)
		must(rbk_region_create_batch(client->session, load->count, lengths, TRAFFIC_ACCESS,
					     NULL, mrs));
	else
		for (unsigned i = 0; i < load->count; i++)
			must(rbk_region_create(client->session, load->size, TRAFFIC_ACCESS, NULL,
					       &mrs[i]));
	for (unsigned i = 0; load->touch && i < load->count; i++)
		touch_pages(mrs[i]->addr, load->size);
	double each = microseconds_since(start) / 1e3 / load->count;

	must(rbk_region_release_batch(mrs, load->count));
	return each;
}

static double time_burst(void *state, const struct row *row)
{
	const struct regions *load = row->load;
	const struct client *client = state;
	double each = time_regions(client, load);

	broker_await_reserve(client->broker, load->count);
	return each;
}

static double time_large(void *state, const struct row *row)
{
	const struct client *client = state;
	double each = time_regions(client, row->load);

	broker_settle(client->broker);
	return each;
}

const struct side brokered_burst = { "rdmabroker", client_open, time_burst, client_close };
const struct side brokered_large = { "rdmabroker", client_open, time_large, client_close };

/* Makes the call of a program that has just started, in a session of its own. */
static double time_kept(const struct client *client, const struct regions *load, bool is_new)
{
	struct rbk_session *session = broker_session(client->broker);
	struct ibv_mr *mr;

	broker_settle(client->broker);

	uint64_t start = monotonic_ns();
	must(rbk_region_open_or_create(session, KEPT_NAME, load->size, TRAFFIC_ACCESS, NULL, &mr));
	double milliseconds = microseconds_since(start) / 1e3;

	char *last = (char *)mr->addr + load->size - 1;
	if (*last != !is_new)
		fail("the kept region does not hold what it should");
	*last = 1;
	rbk_close(session);
	return milliseconds;
}

static void *open_kept(const struct row *row)
{
	struct client *client = client_open(row);

	time_kept(client, row->load, true);
	return client;
}

static double time_reopening(void *client, const struct row *row)
{
	return time_kept(client, row->load, false);
}

static double time_creation(void *state, const struct row *row)
{
	const struct client *client = state;

	must(rbk_region_delete(client->session, KEPT_NAME));
	return time_kept(client, row->load, true);
}

const struct side kept_reopening = { "rdmabroker", open_kept, time_reopening, client_close };
const struct side kept_creation = { "creating it", NULL, time_creation, NULL };
