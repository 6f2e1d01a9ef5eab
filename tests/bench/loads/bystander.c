/* How long one client's requests take while another makes and releases a large region. */
#include <poll.h>

#include "tests/bench/broker.h"
#include "tests/bench/loads/regions.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/process.h"

/* Without a pause the bystander would take a core, and lengthen the time it is judged against. */
#define PAUSE_MS 1
/* The daemon may still be tidying up when the release returns. */
#define AFTERMATH_US 200000

struct scene {
	struct client *client;
	struct child bystander;
	double registration_ms;
};

/* Ends one request's time and starts the next one's. */
static void lap(uint64_t *start, double *worst_us)
{
	double elapsed = microseconds_since(*start);

	*worst_us = MAX(*worst_us, elapsed);
	*start = monotonic_ns();
}

static double worst_wait_until_told(struct rbk_session *session, struct child parent)
{
	struct pollfd told = { .fd = parent.socket, .events = POLLIN };
	double worst_us = 0;

	do {
		uint64_t start = monotonic_ns();
		struct ibv_mr *mr;

		must(rbk_ping(session));
		lap(&start, &worst_us);
		must(rbk_region_create(session, SMALL_REGION, TRAFFIC_ACCESS, NULL, &mr));
		lap(&start, &worst_us);
		must(rbk_region_release(mr));
		lap(&start, &worst_us);
	} while (poll(&told, 1, PAUSE_MS) == 0);
	child_receive(parent, "the row");
	return worst_us / 1e3;
}

static void *open_scene(const struct row *row)
{
	struct scene *scene = allocate(sizeof(*scene));

	scene->client = client_open(row);
	scene->bystander = child_fork();
	if (scene->bystander.pid != 0)
		return scene;

	struct rbk_session *session = broker_session(scene->client->broker);
	for (;;) {
		child_send(scene->bystander, child_receive(scene->bystander, "the row"));
		child_send(scene->bystander, worst_wait_until_told(session, scene->bystander));
	}
}

static double worst_wait(void *state, const struct row *row)
{
	const struct regions *load = row->load;
	struct scene *scene = state;
	struct ibv_mr *mr;

	broker_settle(scene->client->broker);
	child_send(scene->bystander, 0);
	child_receive(scene->bystander, "the other client");

	uint64_t start = monotonic_ns();
	must(rbk_region_create(scene->client->session, load->size, TRAFFIC_ACCESS, NULL, &mr));
	scene->registration_ms = microseconds_since(start) / 1e3;
	must(rbk_region_release(mr));
	usleep(AFTERMATH_US);
	child_send(scene->bystander, 0);
	return child_receive(scene->bystander, "the other client");
}

static double registration_time(void *scene, const struct row *row)
{
	return ((struct scene *)scene)->registration_ms;
}

static void close_scene(void *state)
{
	struct scene *scene = state;

	child_kill(scene->bystander);
	client_close(scene->client);
	free(scene);
}

const struct side bystander_wait = { "another client", open_scene, worst_wait, close_scene };
const struct side bystander_cause = { "that registration", NULL, registration_time, NULL };
