#include "tests/faults/census.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>

#include "tests/support/faulty.h"
#include "tests/support/support.h"

/* As in docs/protocol.md. */
#define RECORD_SLOT_SIZE 512
#define RECORD_LENGTH_OFFSET 8

static const char *const measure_names[MEASURE_COUNT] = {
	[MEASURE_SESSIONS] = "sessions",
	[MEASURE_MAPPINGS] = "mappings",
	[MEASURE_PINNED_KIB] = "KiB pinned by the kernel",
	[MEASURE_KERNEL_OBJECTS] = "kernel objects",
	[MEASURE_FDS] = "fds",
	[MEASURE_BLOCKS] = "heap blocks",
	[MEASURE_STORED_FDS] = "fds in the store",
	[MEASURE_RECORD_ENTRIES] = "entries in the state record",
};

bool subject_spawn(struct subject *subject, struct order order)
{
	int ends[2];

	close_fd(&subject->orders);
	assert_sys(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	assert_sys(fcntl(ends[1], F_SETFD, 0));
	assert_sys(setenv(ORDERS_VARIABLE, format("%d", ends[1]), 1));
	subject->orders = ends[0];
	assert_sys(send(subject->orders, &order, sizeof(order), 0));
	broker_spawn(subject->broker);
	close(ends[1]);

	struct process *daemon = subject->broker->daemon->process;
	wait_until(process_has_ended(daemon) ||
		   (process_read_output(daemon), strstr(daemon->err, "ready in")));
	return !daemon->ended;
}

void subject_survey(struct subject *subject)
{
	daemon_admit_all(subject->broker->daemon);
	subject->keeper = await_keeper(subject->broker->daemon);
	close_fd(&subject->record);
	subject->record = broker_record(subject->broker);
}

struct subject subject_start(const char *config)
{
	struct subject subject = { make_broker(.config = config), .orders = -1, .record = -1 };

	assert_sys(setenv("PATH", format("%s:%s", faulty_daemon_folder(), getenv("PATH")), 1));
	if (!subject_spawn(&subject, (struct order){ 0 }))
		fail_test("the daemon has ended:\n%s",
			  process_wait(subject.broker->daemon->process)->err);
	subject_survey(&subject);
	await_quiet(subject.keeper);
	/* It holds the record. */
	subject.keepers_own_fds = count_fds(subject.keeper) - 1;
	return subject;
}

struct report subject_steer(const struct subject *subject, struct order order)
{
	struct report report;

	send(subject->orders, &order, sizeof(order), MSG_NOSIGNAL);
	if (!is_readable(subject->orders, WAIT_LIMIT_MS))
		fail_test("the daemon does not come to rest");
	if (recv(subject->orders, &report, sizeof(report), 0) != sizeof(report))
		fail_test("the daemon has ended:\n%s",
			  process_wait(subject->broker->daemon->process)->err);
	return report;
}

static uint64_t count_record_entries(int record)
{
	uint32_t slots[128][RECORD_SLOT_SIZE / sizeof(uint32_t)];
	ssize_t size = assert_sys(pread(record, slots, sizeof(slots), 0));
	uint64_t count = 0;

	/* More would mean that slots are not being used again. */
	assert_true((size_t)size < sizeof(slots));
	for (ssize_t i = 1; i < size / RECORD_SLOT_SIZE; i++)
		count += slots[i][RECORD_LENGTH_OFFSET / sizeof(uint32_t)] != 0;
	return count;
}

struct census census_take(const struct subject *subject)
{
	struct report report;

	/* The keeper must come to hold just what the daemon believes. */
	wait_until(!(report = subject_steer(subject, (struct order){ .hurry = true })).retrying &&
		   count_fds(subject->keeper) - subject->keepers_own_fds == report.stored_fds);

	struct census census = { .newest_block_site = report.newest_block_site };
	pid_t pid = subject->broker->daemon->process->pid;
	uint64_t *amount = census.amount;

	memcpy(amount, report.usage, RESOURCE_COUNT * sizeof(*amount));
	amount[MEASURE_SESSIONS] = report.sessions;
	/* Each piece of the reserve is a block, an fd and a mapping, and it may be left empty. */
	amount[MEASURE_BLOCKS] = report.blocks - report.reserve_pieces;
	amount[MEASURE_FDS] = count_fds(pid) - report.reserve_pieces;
	amount[MEASURE_MAPPINGS] = count_shared_mappings(pid) - report.reserve_pieces;
	amount[MEASURE_STORED_FDS] = report.stored_fds;
	amount[MEASURE_RECORD_ENTRIES] = count_record_entries(subject->record);
	if (test_offers() & NEEDS_VERBS) {
		amount[MEASURE_PINNED_KIB] = status_number(pid, "VmPin");
		amount[MEASURE_KERNEL_OBJECTS] = count_own_kernel_objects();
	}
	return census;
}

/* Empty if there are none. */
static const char *differences(const struct census *found, enum likeness likeness,
			       const struct census *expected)
{
	const char *text = "";

	for (int i = 0; i < MEASURE_COUNT; i++) {
		bool may_be_less = likeness == AT_MOST ||
				   (likeness == BUT_FOR_RESTARTS && i >= MEASURE_BLOCKS);
		uint64_t amount = found->amount[i];

		if (amount > expected->amount[i] || (amount < expected->amount[i] && !may_be_less))
			text = format("%s\n%" PRIu64 " %s, not %" PRIu64, text, amount,
				      i < RESOURCE_COUNT ? format("charged of resource %d", i)
							 : measure_names[i],
				      expected->amount[i]);
	}
	return text;
}

void census_await(const struct subject *subject, enum likeness likeness,
		  const struct census *expected, const char *when)
{
	for (uint64_t since = monotonic_ms();;) {
		struct census found = census_take(subject);
		const char *text = differences(&found, likeness, expected);

		if (!*text)
			return;
		if (!keep_waiting(since))
			fail_test("%s, the daemon has:%s\nits newest block is from %#" PRIx64, when,
				  text, found.newest_block_site);
	}
}
