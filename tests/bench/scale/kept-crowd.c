#include "tests/bench/broker.h"
#include "tests/bench/loads/regions.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/scale/crowd.h"

#define CREATIONS_PER_SAMPLE 16

static void create_kept(struct rbk_session *session, const char *stem, unsigned number)
{
	struct ibv_mr *mr;
	char name[32];

	snprintf(name, sizeof(name), "%s%u", stem, number);
	must(rbk_region_open_or_create(session, name, SMALL_REGION, TRAFFIC_ACCESS, NULL, &mr));
	must(rbk_region_release(mr));
}

static void *keep_share(const struct row *row, unsigned divisor)
{
	const struct crowd *crowd = row->load;
	struct client *client = client_open(row);

	for (unsigned i = 0; i < crowd->sessions * crowd->regions_each / divisor; i++)
		create_kept(client->session, "idle", i);
	broker_settle(client->broker);
	return client;
}

static void *keep_all(const struct row *row)
{
	return keep_share(row, 1);
}

static void *keep_hundredth(const struct row *row)
{
	return keep_share(row, 100);
}

static double time_creations(void *state, const struct row *row)
{
	const struct client *client = state;
	uint64_t start = monotonic_ns();
	char name[32];

	for (unsigned i = 0; i < CREATIONS_PER_SAMPLE; i++)
		create_kept(client->session, "new", i);

	double each = microseconds_since(start) / CREATIONS_PER_SAMPLE;
	for (unsigned i = 0; i < CREATIONS_PER_SAMPLE; i++) {
		snprintf(name, sizeof(name), "new%u", i);
		must(rbk_region_delete(client->session, name));
	}
	return each;
}

const struct side kept_in_crowd = { "rdmabroker", keep_all, time_creations, client_close };
const struct side kept_in_hundredth = { "a hundredth as many", keep_hundredth, time_creations,
					client_close };
