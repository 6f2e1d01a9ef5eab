/* One client's life: sessions and jobs at random, until it is killed in the middle of one. */
#include <time.h>

#include "tests/soak/soak.h"

#define JOBS_PER_KILL 8
#define JOBS_PER_RARE_ONE 4
#define SECOND_NS 1000000000

/* From here on, visits to it may fail. */
static void announce_departure(struct client *client)
{
	client->crowd->seats[client->seat].port = 0;
	client->crowd->seats[client->seat].departures++;
}

static bool job_start(struct client *client)
{
	client->session = open_session();
	assert_ok(rbk_qp_pair(client->session, RBK_OPTS(rbk_qp_opts, .access = REMOTE_ALL),
			      &client->reader, &client->peer));
	visits_open(client);
	client->port = port_of(rbk_listener_address(make_listener(client->session)));
	return true;
}

static bool job_close(struct client *client)
{
	announce_departure(client);
	close_session(client->session);
	client->session = NULL;
	return true;
}

/* A kill from outside would nearly always find it resting. */
static void be_killed_within(uint64_t duration_ns)
{
	uint64_t delay = 1 + duration_ns * random_below(1000) / 1000;
	struct sigevent kill = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	struct itimerspec when = { .it_value = { delay / SECOND_NS, delay % SECOND_NS } };
	timer_t timer;

	assert_sys(timer_create(CLOCK_MONOTONIC, &kill, &timer));
	assert_sys(timer_settime(timer, 0, &when, NULL));
}

static void do_job(struct client *client, enum job job)
{
	static bool (*const jobs[JOB_COUNT])(struct client *) = {
		[JOB_START] = job_start,   [JOB_COPY] = job_copy,
		[JOB_KEEP] = job_keep,	   [JOB_WINDOW] = job_window,
		[JOB_POOL] = job_pool,	   [JOB_VISIT] = job_visit,
		[JOB_CLOSE] = job_close,   [JOB_PD] = job_pd,
		[JOB_SRQ] = job_srq,	   [JOB_CHANNEL] = job_channel,
		[JOB_UC] = job_uc,	   [JOB_DATAGRAM] = job_datagram,
		[JOB_IDS] = job_ids,	   [JOB_OWN_MEMORY] = job_own_memory,
		[JOB_DMABUF] = job_dmabuf, [JOB_STREAM] = job_stream,
		[JOB_IMPORT] = job_import,
	};
	struct crowd *crowd = client->crowd;
	uint64_t start = monotonic_ns();
	bool will_be_killed = random_below(JOBS_PER_KILL) == 0;

	if (will_be_killed) {
		announce_departure(client);
		be_killed_within(crowd->latest_ns[job]);
	}
	if (jobs[job](client)) {
		crowd->done[job]++;
		crowd->latest_ns[job] = monotonic_ns() - start;
	}
	if (will_be_killed)
		raise(SIGKILL);
	if (job == JOB_START)
		crowd->seats[client->seat].port = client->port;
}

static enum job choose_job(struct crowd *crowd)
{
	enum job job;

	if (random_below(JOBS_PER_RARE_ONE))
		return JOB_COPY + random_below(JOB_RARE - JOB_COPY);
	do
		job = JOB_RARE + crowd->rare_turn++ % (JOB_COUNT - JOB_RARE);
	while (!crowd->applies[job]);
	return job;
}

void client_run(struct crowd *crowd, unsigned seat, unsigned seed)
{
	struct client client = { crowd, seat };

	srandom(seed);
	for (;;) {
		if (!client.session)
			do_job(&client, JOB_START);
		visits_serve(&client, random_below(2 * crowd->rest_ms));
		do_job(&client, choose_job(crowd));
	}
}
