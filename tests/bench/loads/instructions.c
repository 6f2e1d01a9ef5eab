#include "tests/bench/loads/instructions.h"

#include <limits.h>

#include "tests/bench/broker.h"
#include "tests/bench/process.h"

#define PROGRAM "bench-mlx5 under callgrind"

struct counter {
	struct broker *broker;
	struct child child;
};

struct counts {
	double post;
	double poll;
};

static void *start_counter(const struct row *row)
{
	const struct counted_writes *load = row->load;
	struct counter *counter = allocate(sizeof(*counter));
	char chain[16], output[PATH_MAX];

	counter->broker = broker_start(row);
	snprintf(chain, sizeof(chain), "%u", load->chain);
	snprintf(output, sizeof(output), "--callgrind-out-file=%s/counts", counter->broker->dir);
	counter->child = child_run((const char *[]){
		"valgrind", "--quiet", "--vgdb=no", "--tool=callgrind", "--instr-atstart=no",
		"--toggle-collect=counted_*", output, "bench-mlx5", row->device,
		counter->broker->dir, chain, load->is_inline ? "inline" : "sge", NULL });
	return counter;
}

static struct counts count(const struct counter *counter, enum interface interface)
{
	child_send(counter->child, interface);

	double post = child_receive(counter->child, PROGRAM);
	return (struct counts){ post, child_receive(counter->child, PROGRAM) };
}

static double count_ours(void *state, const struct row *row)
{
	struct counts ours = count(state, BROKERED);

	return ours.post + ours.poll;
}

/* A program may post by one interface and poll by the other. */
static double count_libmlx5(void *state, const struct row *row)
{
	struct counts classic = count(state, STOCK_CLASSIC);
	struct counts extended = count(state, STOCK_EXTENDED);

	return MIN(classic.post, extended.post) + MIN(classic.poll, extended.poll);
}

static void stop_counter(void *state)
{
	struct counter *counter = state;

	child_kill(counter->child);
	broker_stop(counter->broker);
	free(counter);
}

const struct side brokered_instructions = { "rdmabroker", start_counter, count_ours, stop_counter };
const struct side libmlx5_instructions = { "libmlx5, by its faster interface", NULL, count_libmlx5,
					   NULL };
