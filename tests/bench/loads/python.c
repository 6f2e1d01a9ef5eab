/* The reads of a row, made by a Python program with a daemon of its own. */
#include "tests/bench/broker.h"
#include "tests/bench/loads/traffic.h"
#include "tests/bench/process.h"

struct reader {
	struct broker *broker;
	struct child program;
};

static void *open_reader(const struct row *row)
{
	const struct traffic *traffic = row->load;
	struct reader *reader = allocate(sizeof(*reader));

	reader->broker = broker_start(row);
	setenv("RDMABROKER_DIR", reader->broker->dir, true);
	reader->program = child_run((const char *[]){ "bench-python", NULL });
	child_send(reader->program, traffic->size);
	child_send(reader->program, traffic->window);
	child_receive(reader->program, "bench-python");
	return reader;
}

static double read_batch(void *state, const struct row *row)
{
	const struct traffic *traffic = row->load;
	const struct reader *reader = state;

	child_send(reader->program, traffic->count);
	return (double)traffic->size * traffic->count / MIB /
	       child_receive(reader->program, "bench-python");
}

static void close_reader(void *state)
{
	struct reader *reader = state;

	child_kill(reader->program);
	broker_stop(reader->broker);
	free(reader);
}

const struct side python_reads = { "Python", open_reader, read_batch, close_reader };
