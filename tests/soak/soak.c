/* Runs the crowd in rounds, after each of which the daemon must be as it was. See ./run soak. */
#include "tests/soak/soak.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "tests/support/broker.h"
#include "tests/support/memory.h"

#define DOMAINS 4
#define OPERATOR_PERIOD_MS 5000
#define SECONDS_PER_CRASH 30
#define ROUND_SECONDS 60
/* What the allocator keeps of freed memory varies from round to round. */
#define HEAP_SLACK_KIB 256
#define HEAP_SLACK_PERCENT 10
/* The loop, the workers that stay when idle, and a sanitizer's own. */
#define IDLE_THREADS_MAX 10

struct soak {
	struct broker *broker;
	struct crowd *crowd;
	pid_t *clients;
	uint64_t kills;
	unsigned crashes;
	unsigned retiring_domain;
};

static unsigned setting(const char *name, unsigned otherwise)
{
	return getenv(name) ? (unsigned)strtoul(getenv(name), NULL, 10) : otherwise;
}

/* Without root, all share one domain. */
static uid_t user_of(unsigned seat)
{
	return geteuid() == 0 ? OTHER_UID + seat % DOMAINS : 0;
}

static void seat_client(struct soak *soak, unsigned seat)
{
	unsigned seed = (unsigned)random();

	fflush(NULL);
	soak->clients[seat] = assert_sys(fork());
	if (soak->clients[seat])
		return;
	defer_forget();
	if (user_of(seat))
		become_user(user_of(seat));
	client_run(soak->crowd, seat, seed);
}

static void assert_killed(int status)
{
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		fail_test("a client failed, with wait status %#x", status);
}

static void replace_next_dead(struct soak *soak)
{
	int status;
	pid_t dead = assert_sys(wait(&status));
	unsigned seat = 0;

	while (seat < soak->crowd->size && soak->clients[seat] != dead)
		seat++;
	if (seat == soak->crowd->size)
		fail_test("the daemon ended, with wait status %#x", status);
	assert_killed(status);
	soak->kills++;
	seat_client(soak, seat);
}

/* librdmacm keeps a context from its first use on. */
static void warm_up(void *unused)
{
	connect_pair(NULL);
}

/* The next daemon takes over whatever the clients were in the middle of. */
static void crash_daemon(struct soak *soak)
{
	siginfo_t unused;

	for (unsigned seat = 0; seat < soak->crowd->size; seat++)
		assert_sys(kill(soak->clients[seat], SIGSTOP));
	for (unsigned seat = 0; seat < soak->crowd->size; seat++)
		assert_sys(waitid(P_PID, (id_t)soak->clients[seat], &unused,
				  WSTOPPED | WEXITED | WNOWAIT));
	broker_restart(soak->broker, SIGKILL);
	run_as(0, warm_up, NULL);
	soak->crashes++;
}

static void disperse(struct soak *soak)
{
	int status;

	for (unsigned seat = 0; seat < soak->crowd->size; seat++)
		assert_sys(kill(soak->clients[seat], SIGKILL));
	for (unsigned seat = 0; seat < soak->crowd->size; seat++) {
		assert_sys(waitpid(soak->clients[seat], &status, 0));
		assert_killed(status);
		soak->crowd->seats[seat].port = 0;
		soak->kills++;
	}
	soak->crowd->dispersing = false;
}

static void retire_domain(void *argument)
{
	const struct soak *soak = argument;
	struct rbk_session *session = open_session();

	for (unsigned seat = soak->retiring_domain; seat < soak->crowd->size; seat += DOMAINS)
		client_retire(soak->crowd, seat, session);
}

static bool every_job_was_done(const struct crowd *crowd)
{
	for (enum job job = 0; job < JOB_COUNT; job++)
		if (crowd->applies[job] &&
		    crowd->done[job] < (job < JOB_RARE ? crowd->size / 2 : 1))
			return false;
	return true;
}

static void run_round(struct soak *soak, unsigned seconds, bool ends_in_crash)
{
	uint64_t end = monotonic_ms() + seconds * 1000ULL;
	uint64_t operator_due = 0;

	for (unsigned seat = 0; seat < soak->crowd->size; seat++)
		seat_client(soak, seat);
	do {
		replace_next_dead(soak);
		if (monotonic_ms() >= operator_due) {
			run_as(0, operate, soak->broker->daemon);
			operator_due = monotonic_ms() + OPERATOR_PERIOD_MS;
		}
	} while (monotonic_ms() < end || !every_job_was_done(soak->crowd));
	soak->crowd->dispersing = true;
	if (ends_in_crash)
		crash_daemon(soak);
	disperse(soak);
	for (soak->retiring_domain = 0; soak->retiring_domain < DOMAINS; soak->retiring_domain++)
		run_as(user_of(soak->retiring_domain), retire_domain, soak);
}

/* All that the daemon holds and that can be counted exactly, but for its reserve. */
static const char *holdings(const struct daemon *daemon)
{
	pid_t pid = daemon->process->pid;

	await_quiet(pid);

	unsigned fds = count_fds(pid), mappings = count_shared_mappings(pid);
	const Rbk__Status *status = daemon_status(daemon);
	const char *text = format("%u fds, %u shared mappings, %" PRIu64 " KiB pinned, %" PRIu64
				  " kernel objects",
				  fds - status->reserve_memfds, mappings - status->reserve_memfds,
				  status_number(pid, "VmPin"), count_own_kernel_objects());
	for (size_t i = 0; i < status->n_usage; i++)
		text = format("%s, %" PRIu64 " of %s", text, status->usage[i]->used,
			      status->usage[i]->key);
	return text;
}

static void await_holdings(const struct daemon *daemon, const char *expected)
{
	const char *actual;

	for (uint64_t since = monotonic_ms(); strcmp(actual = holdings(daemon), expected) != 0;)
		if (!keep_waiting(since))
			fail_test("the daemon holds\n%s, and began with\n%s", actual, expected);
}

/* The runner hides what a passing test prints. */
static void report(const struct soak *soak, unsigned round, uint64_t heap_kib)
{
	const char *path = getenv("RBK_TEST_SOAK_REPORT");
	FILE *file = path ? fopen(path, "ae") : stdout;
	uint64_t jobs = 0;

	assert_non_null(file);
	for (enum job job = 0; job < JOB_COUNT; job++)
		jobs += soak->crowd->done[job];
	fprintf(file,
		"round %u: %" PRIu64 " jobs, %" PRIu64 " sessions, %" PRIu64
		" connections, %" PRIu64 " kills, %u crashes of the daemon, %" PRIu64
		" MiB checked; the daemon has %" PRIu64 " KiB and %" PRIu64 " threads\n",
		round, jobs, soak->crowd->done[JOB_START], soak->crowd->done[JOB_VISIT],
		soak->kills, soak->crashes, (uint64_t)(soak->crowd->bytes_checked / MIB), heap_kib,
		status_number(soak->broker->daemon->process->pid, "Threads"));
	if (path)
		fclose(file);
}

TEST(killed_clients_corrupt_nothing_and_leave_nothing)
{
	bool local = !(test_offers() & NEEDS_VERBS);
	unsigned size = setting("RBK_TEST_SOAK_CLIENTS", local ? 40 : 8);
	unsigned seconds = setting("RBK_TEST_SOAK_SECONDS", 2);
	unsigned rounds = MAX(1, seconds / ROUND_SECONDS);
	struct soak soak = { start_broker(),
			     allocate_shared(sizeof(struct crowd) + size * sizeof(struct seat)),
			     allocate(size * sizeof(pid_t)) };
	pid_t pid = soak.broker->daemon->process->pid;
	uint64_t early_heap_kib = 0;

	test_set_timeout(3 * seconds + 120);
	srandom((unsigned)monotonic_ms());
	soak.crowd->size = size;
	soak.crowd->rest_ms = size * (local ? 1 : 20);
	for (enum job job = 0; job < JOB_COUNT; job++)
		soak.crowd->applies[job] = job_applies(job);
	if (soak.crowd->applies[JOB_DMABUF])
		soak.crowd->dmabuf = make_udmabuf((size / 16 + 1) * 16ULL * BLOCK_BYTES,
						  &soak.crowd->dmabuf_bytes);
	run_as(0, warm_up, NULL);

	const char *at_first = holdings(soak.broker->daemon);
	for (unsigned round = 1; round <= rounds; round++) {
		run_round(&soak, seconds / rounds, false);
		await_holdings(soak.broker->daemon, at_first);
		wait_until(status_number(pid, "Threads") <= IDLE_THREADS_MAX);

		/* A sanitizer holds freed memory back, and looks for leaks itself. */
		uint64_t heap_kib = status_number(pid, "RssAnon");
		report(&soak, round, heap_kib);
		if (round <= (rounds + 1) / 2)
			early_heap_kib = MAX(early_heap_kib, heap_kib);
		else if (!SANITIZED)
			assert_in_range(heap_kib, 0,
					early_heap_kib * (100 + HEAP_SLACK_PERCENT) / 100 +
						HEAP_SLACK_KIB);
	}
	/* These come last, since a new daemon would hide what the old one has leaked. */
	while (soak.crashes < seconds / SECONDS_PER_CRASH + local) {
		run_round(&soak, seconds < SECONDS_PER_CRASH ? 0 : 2, true);
		await_holdings(soak.broker->daemon, at_first);
		report(&soak, rounds + soak.crashes,
		       status_number(soak.broker->daemon->process->pid, "RssAnon"));
	}
}
