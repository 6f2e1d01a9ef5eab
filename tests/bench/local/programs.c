/* ucx_perftest, and perftest through `rdmabrokerctl run`. */
#include "tests/bench/broker.h"
#include "tests/bench/local/cores.h"
#include "tests/bench/local/two-cores.h"
#include "tests/bench/pair.h"

/* Fields of ucx_perftest's last line. */
#define UCX_OVERALL_LATENCY 3
#define UCX_OVERALL_BANDWIDTH 5

struct programs {
	struct command *ends[2];
	unsigned field;
	struct broker *broker; /* or NULL */
};

static void add_words(struct command *command, const char *const *words)
{
	while (*words)
		command_add(command, "%s", *words++);
}

/* Both programs name the size and the count alike. */
static struct programs *compose(const struct row *row, const char *const *words, unsigned field)
{
	const struct exchange *exchange = row->load;
	struct programs *programs = allocate(sizeof(*programs));

	keep_to_two_cores();
	programs->field = field;
	for (unsigned i = 0; i < 2; i++) {
		struct command *command = programs->ends[i] = allocate(sizeof(*command));

		add_words(command, (const char *[]){ "taskset", "--cpu-list", NULL });
		command_add(command, "%u", core_number(i));
		add_words(command, words);
		command_add(command, "-s%u", exchange->size);
		command_add(command, "-n%u", exchange->count);
	}
	return programs;
}

static void *open_ucx_ping_pong(const struct row *row)
{
	return compose(
		row,
		(const char *[]){ "ucx_perftest", "-fv", "-tput_lat", "-xposix", "-dmemory", NULL },
		UCX_OVERALL_LATENCY);
}

static void *open_ucx_stream(const struct row *row)
{
	return compose(row,
		       (const char *[]){ "ucx_perftest", "-fv", "-tput_bw", "-xcma", "-dmemory",
					 "-Dzcopy", "-w1000", NULL },
		       UCX_OVERALL_BANDWIDTH);
}

static void *open_perftest(const struct row *row, const char *program, const char *output)
{
	struct programs *programs = compose(row,
					    (const char *[]){ "rdmabrokerctl", "run", "--", program,
							      output, "--CPU-freq", NULL },
					    0);

	programs->broker = broker_start(row);
	setenv("RDMABROKER_DIR", programs->broker->dir, true);
	return programs;
}

static void *open_heap_ping_pong(const struct row *row)
{
	struct programs *programs = open_perftest(row, "ib_write_lat", "--output=latency");

	/* In place of the count, which could take an hour by the relay. */
	for (unsigned i = 0; i < 2; i++) {
		free(programs->ends[i]->words[--programs->ends[i]->count]);
		command_add(programs->ends[i], "--duration=1");
	}
	return programs;
}

static void *open_heap_stream(const struct row *row)
{
	return open_perftest(row, "ib_write_bw", "--output=bandwidth");
}

static double run_programs(void *state, const struct row *row)
{
	const struct exchange *exchange = row->load;
	const struct programs *programs = state;
	CLEANUP(spinner_stop) struct child spinner = spinner_start(exchange->has_spinner);

	return run_pair(programs->ends[0], programs->ends[1], programs->field);
}

static void close_programs(void *state)
{
	struct programs *programs = state;

	if (programs->broker)
		broker_stop(programs->broker);
	command_free(programs->ends[0]);
	command_free(programs->ends[1]);
	free(programs);
}

const struct side ucx_ping_pong = { "UCX's put_lat on shared memory", open_ucx_ping_pong,
				    run_programs, close_programs };
const struct side ucx_stream = { "UCX's put_bw by cma", open_ucx_stream, run_programs,
				 close_programs };
const struct side heap_ping_pong = { "ib_write_lat", open_heap_ping_pong, run_programs,
				     close_programs };
const struct side heap_stream = { "ib_write_bw", open_heap_stream, run_programs, close_programs };
