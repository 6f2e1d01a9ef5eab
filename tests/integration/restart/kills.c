/* SIGKILL for the daemon and the keeper, in random order and at random moments, under a mixed load.
 */
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "tests/integration/restart/kills-load.h"
#include "tests/integration/service/systemd-helpers.h"
#include "tests/support/broker.h"
#include "tests/support/support.h"

#define SERVING_US_MAX 150000
#define CLIENTS 3
#define DIRECT_CLIENTS (CLIENTS - 1)
#define FIRST_UID 61000U

enum {
	MRS,
	CQS,
	QPS,
	CM_IDS,
	PDS,
	CONTEXTS,
	KINDS
};

static const char *const kinds[KINDS] = { "mr", "cq", "qp", "cm_id", "pd", "ctx" };

struct rig {
	struct broker *broker; /* NULL under systemd */
	const char *log;       /* without systemd, of the daemons that have ended */
	unsigned kills_wanted;
	atomic_uint phase;
	struct load loads[CLIENTS];
	struct process *clients[CLIENTS];
	uint64_t foreign[KINDS]; /* what the kernel had before the service started */
	unsigned short random[3];
	uint64_t start_us; /* from a successor's first thread to its first answer */
	unsigned keepers_own_fds;
	unsigned kills;
	unsigned keeper_kills; /* of those */
	unsigned kills_during_start;
};

static const struct daemon *daemon_of(const struct rig *rig)
{
	static const struct daemon service = { .dir = WIRE_DEFAULT_DIR };

	return rig->broker ? rig->broker->daemon : &service;
}

static const char *complaints(const struct rig *rig)
{
	if (!rig->broker)
		return service_journal("cat", "PRIORITY=3", "PRIORITY=4");

	char *log = format("%s%s", rig->log, daemon_log(rig->broker->daemon));
	const char *found = "";

	for (const char *line; (line = strsep(&log, "\n"));)
		if (strstr(line, "warning: ") || strstr(line, "record is"))
			found = format("%s%s\n", found, line);
	return found;
}

static void seed_moments(struct rig *rig)
{
	const char *given = getenv("RBK_TEST_SEED");
	uint32_t seed = (uint32_t)(given ? strtoul(given, NULL, 10) : monotonic_ns());

	printf("RBK_TEST_SEED=%" PRIu32 "\n", seed);
	fflush(stdout);
	memcpy(&rig->random[1], &seed, sizeof(seed));
}

static void pause_up_to(struct rig *rig, uint64_t microseconds)
{
	usleep((useconds_t)(erand48(rig->random) * (double)microseconds));
}

static void assert_clients_run(const struct rig *rig)
{
	for (size_t i = 0; i < CLIENTS; i++)
		if (process_has_ended(rig->clients[i]))
			fail_test("client %zu ended after %u kills:\n%s%s\n%s", i, rig->kills,
				  rig->clients[i]->out, rig->clients[i]->err, complaints(rig));
}

/* The clients finish their rounds, do one more, and rest. */
static void rest_clients(struct rig *rig)
{
	for (size_t i = 0; i < CLIENTS; i++)
		rig->loads[i].round_limit = rig->loads[i].rounds + 2;
	for (size_t i = 0; i < CLIENTS; i++) {
		const struct load *load = &rig->loads[i];

		wait_until((assert_clients_run(rig),
			    load->rounds >= load->round_limit && load->resting));
	}
}

static uint64_t in_kernel(const struct rig *rig, size_t kind)
{
	return count_kernel_objects(test_device(), kinds[kind]) - rig->foreign[kind];
}

/* The daemon has what the clients hold, and the kernel what the daemon has. */
static void assert_books_agree(const struct rig *rig, uint64_t clients, uint64_t direct)
{
	const Rbk__Status *status;

	wait_until((status = daemon_status(daemon_of(rig)))->regions == clients * LOAD_REGIONS);
	assert_int_equal(status->listeners, clients * LOAD_LISTENERS);
	wait_until((status = daemon_status(daemon_of(rig)))->qps == direct * LOAD_QPS &&
		   status->cqs == status->qps);
	wait_until(in_kernel(rig, MRS) == status->regions + clients * LOAD_WINDOWS);
	wait_until(in_kernel(rig, QPS) == status->qps);
	wait_until(in_kernel(rig, CQS) == status->cqs);
	wait_until(in_kernel(rig, CM_IDS) == status->listeners + direct * LOAD_CM_IDS);
}

/* How many fds the keeper holds, once the daemon agrees. */
static uint64_t settled_store(const struct rig *rig)
{
	uint64_t stored;

	wait_until((stored = count_fds(await_keeper(daemon_of(rig))) - rig->keepers_own_fds) ==
		   daemon_status(daemon_of(rig))->fd_store_used);
	return stored;
}

/* The daemon starts its workers just before it takes over. */
static bool has_threads(pid_t pid)
{
	struct stat tasks;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return stat(path, &tasks) == 0 && tasks.st_nlink > 3;
}

static bool listens(const struct daemon *daemon)
{
	CLEANUP(close_fd)
	int socket = wire_connect(daemon->dir, WIRE_CONTROL_SOCKET, WAIT_LIMIT_MS);

	return socket >= 0;
}

/* Without systemd it makes its sockets just before it takes over. */
static pid_t start_successor(struct rig *rig)
{
	const struct daemon *old = rig->broker->daemon;

	assert_status(old->process, 128 + SIGKILL);
	rig->log = format("%s%s", rig->log, daemon_log(old));
	broker_spawn(rig->broker);
	for (uint64_t since = monotonic_ms(); !listens(rig->broker->daemon); usleep(3000))
		assert_true(monotonic_ms() - since < WAIT_LIMIT_MS);
	return rig->broker->daemon->process->pid;
}

static pid_t await_takeover(struct rig *rig, pid_t old)
{
	uint64_t since = monotonic_ms();
	pid_t pid;

	if (rig->broker)
		return old ? start_successor(rig) : rig->broker->daemon->process->pid;
	/* wait_until() looks too seldom. */
	while (!(pid = service_pid()) || pid == old || !has_threads(pid)) {
		assert_true(monotonic_ms() - since < WAIT_LIMIT_MS);
		usleep(3000);
	}
	return pid;
}

/* It becomes readable once the daemon serves. */
static struct raw *send_probe(const struct rig *rig)
{
	struct raw *probe = raw_connect(daemon_of(rig)->dir, WIRE_CONTROL_SOCKET);

	raw_send(probe, REQUEST(HELLO, hello, MESSAGE(Hello, hello, .version = WIRE_VERSION)),
		 NULL);
	return probe;
}

/* The clients are told of a disturbance, as a kept region may be refused until the next has come.
 */
static void kill_keeper(struct rig *rig)
{
	pid_t old = await_keeper(daemon_of(rig));

	rig->phase |= 1;
	assert_sys(kill(old, SIGKILL));
	rig->kills++;
	rig->keeper_kills++;
	wait_until(await_keeper(daemon_of(rig)) != old);
	rig->phase++;
	pause_up_to(rig, SERVING_US_MAX);
}

static void kill_successor(struct rig *rig, pid_t pid)
{
	struct raw *probe = send_probe(rig);
	uint64_t since = monotonic_ns();

	if (erand48(rig->random) < 0.3 && rig->start_us) {
		pause_up_to(rig, rig->start_us);
	} else {
		assert_true(is_readable(probe->fd, WAIT_LIMIT_MS));
		rig->start_us = (monotonic_ns() - since) / 1000;
		rig->phase += rig->phase % 2;
		pause_up_to(rig, SERVING_US_MAX);
		while (erand48(rig->random) < 0.6)
			kill_keeper(rig);
	}
	rig->phase |= 1;
	rig->kills_during_start += !is_readable(probe->fd, 0);
	assert_sys(kill(pid, SIGKILL));
	rig->kills++;
	raw_close(probe);
}

static void start_clients(struct rig *rig)
{
	for (unsigned i = 0; i < CLIENTS; i++) {
		rig->loads[i].uid = FIRST_UID + i;
		rig->loads[i].relayed = i >= DIRECT_CLIENTS;
		rig->loads[i].phase = &rig->phase;
		rig->clients[i] = start_with(.function = load_run, .argument = &rig->loads[i]);
	}
}

static void kill_under_load(struct rig *rig)
{
	pid_t pid = 0;

	for (size_t i = 0; i < CLIENTS; i++)
		rig->loads[i].round_limit = UINT_MAX;
	while (rig->kills < rig->kills_wanted || rig->kills_during_start < rig->kills_wanted / 20) {
		pid = await_takeover(rig, pid);
		kill_successor(rig, pid);
		assert_clients_run(rig);
	}
	pid = await_takeover(rig, pid);
	assert_int_equal(daemon_status(daemon_of(rig))->pid, pid);
	rig->phase++;
}

/*
 * A kill can fall between a region's entry and its fd, while it is being created or deleted. The
 * successor warns of that, and on the relay also that it cannot register the region.
 */
static void assert_no_complaint(const struct rig *rig)
{
	char *log = format("%s", complaints(rig));

	for (const char *line; (line = strsep(&log, "\n")) && *line;)
		if (strstr(line, "cannot register"))
			assert_contains(line, "memfd was lost");
		else
			assert_contains(line, "region \"passing\"", "has lost its memfd");
}

static const char *config(void)
{
	return format("[user %u]\ndatapath = relay\n", FIRST_UID + DIRECT_CLIENTS);
}

static struct rig *make_rig(unsigned kills)
{
	struct rig *rig = allocate_shared(sizeof(*rig));

	test_set_timeout(400);
	seed_moments(rig);
	rig->kills_wanted = kills;
	rig->log = "";
	for (size_t kind = 0; kind < KINDS; kind++)
		rig->foreign[kind] = in_kernel(rig, kind);
	return rig;
}

static void assert_kills_lose_and_leak_nothing(struct rig *rig)
{
	await_quiet(await_keeper(daemon_of(rig)));
	/* It holds the record. */
	rig->keepers_own_fds = count_fds(await_keeper(daemon_of(rig))) - 1;
	start_clients(rig);
	rest_clients(rig);
	assert_books_agree(rig, CLIENTS, DIRECT_CLIENTS);

	uint64_t pds = in_kernel(rig, PDS), contexts = in_kernel(rig, CONTEXTS);
	uint64_t stored = settled_store(rig);

	kill_under_load(rig);
	rest_clients(rig);
	printf("%u kills, %u of the keeper and %u during a start; the first client did %u rounds\n",
	       rig->kills, rig->keeper_kills, rig->kills_during_start, rig->loads[0].rounds);
	assert_books_agree(rig, CLIENTS, DIRECT_CLIENTS);
	wait_until(in_kernel(rig, PDS) == pds && in_kernel(rig, CONTEXTS) == contexts);
	wait_until(settled_store(rig) == stored);

	for (size_t i = 0; i < CLIENTS; i++) {
		rig->loads[i].finish = true;
		assert_status(rig->clients[i], 0);
	}
	assert_books_agree(rig, 0, 0);
	/* Only the state record. */
	wait_until(settled_store(rig) == 1);
	assert_no_complaint(rig);
}

TEST(two_hundred_under_load_lose_and_leak_nothing, NEEDS_DIRECT | NEEDS_GUEST | NEEDS_ONCE)
{
	struct rig *rig = make_rig(200);

	rig->broker = start_broker(.config = config());
	assert_kills_lose_and_leak_nothing(rig);
}

TEST(thirty_under_systemd_lose_and_leak_nothing, NEEDS_SYSTEMD)
{
	struct rig *rig = make_rig(30);

	start_service(.settings = "RestartSec=0\n", .keeper_settings = "RestartSec=0\n",
		      .config = config());
	assert_kills_lose_and_leak_nothing(rig);
	/* A daemon that crashed by itself would have been replaced too. */
	assert_int_equal(strtoul(service_property("NRestarts"), NULL, 10),
			 rig->kills - rig->keeper_kills);
}
