/* get and put: streaming between a file and a served region. */
#include <string.h>

#include "client/cli/progress.h"
#include "client/commands/commands.h"
#include "client/transfer/pipeline.h"
#include "client/transfer/sink.h"
#include "client/transfer/source.h"
#include "proto/util.h"

/* `sink` gets the request's bytes, unless it is NULL. */
static int complete_one(struct pipeline *pipeline, struct sink *sink)
{
	const void *bytes;
	size_t length;
	int status = pipeline_complete(pipeline, &bytes, &length);

	if (!status && sink)
		status = sink_write(sink, bytes, length);
	if (!status)
		progress_add(length);
	return status;
}

static int read_region(struct pipeline *pipeline, uint64_t length, struct sink *sink)
{
	int status = 0;

	if (!isatty(sink->fd))
		progress_begin(length);
	while (!status) {
		uint64_t left = length - pipeline->offset;

		if (left && pipeline_free_slot(pipeline))
			status = pipeline_post(pipeline, MIN(left, pipeline->slot_size));
		else if (pipeline_in_flight(pipeline))
			status = complete_one(pipeline, sink);
		else
			break;
	}
	progress_end();
	return status;
}

int run_get(const struct invocation *call)
{
	CLEANUP(pipeline_close) struct pipeline pipeline;
	CLEANUP(sink_close) struct sink sink = SINK_INIT;
	int status = pipeline_open(&pipeline, call, IBV_ACCESS_REMOTE_READ);
	uint64_t length = pipeline.remote.length;

	if (!status && pipeline.knows_files)
		status = pipeline_ask(&pipeline, FILE_FIND, !!call->option[OPTION_ALL], &length);
	if (!status)
		status = sink_open(&sink, call->operand[1]);
	if (!status)
		status = read_region(&pipeline, length, &sink);
	if (!status && pipeline.knows_files)
		status = pipeline_ask(&pipeline, FILE_CHECK, 0, NULL);
	return status ? status : sink_commit(&sink);
}

struct reservation {
	bool is_made;
	uint64_t length;
	uint64_t earlier_length;
	uint64_t alive_due_ms;
};

static int complete_all(struct pipeline *pipeline)
{
	int status = 0;

	while (!status && pipeline_in_flight(pipeline))
		status = complete_one(pipeline, NULL);
	return status;
}

/* serve does not see the writes, and drops a silent peer so that others can write. */
static int keep_alive(struct pipeline *pipeline, struct reservation *reservation)
{
	if (!reservation->is_made || monotonic_ms() < reservation->alive_due_ms)
		return 0;

	int status = complete_all(pipeline);
	if (!status)
		status = pipeline_ask(pipeline, FILE_ALIVE, 0, NULL);
	reservation->alive_due_ms = monotonic_ms() + FILE_ALIVE_MS;
	return status;
}

/* Before the bytes that were just read are written. */
static int reserve(struct pipeline *pipeline, const struct source *source,
		   struct reservation *reservation)
{
	if (!pipeline->knows_files ||
	    (reservation->is_made && source->offset <= reservation->length))
		return 0;

	int status = complete_all(pipeline);
	reservation->is_made = true;
	reservation->alive_due_ms = monotonic_ms() + FILE_ALIVE_MS;
	reservation->length = source_reach(source);
	return status ? status
		      : pipeline_ask(pipeline, FILE_RESERVE, reservation->length,
				     &reservation->earlier_length);
}

static int post_input(struct pipeline *pipeline, struct source *source,
		      struct reservation *reservation, bool *ended)
{
	size_t length;
	int status = keep_alive(pipeline, reservation);

	if (status)
		return status;
	if (!source_wait(source, 0))
		return pipeline_wait_readable(pipeline, source->fd, FILE_ALIVE_MS);
	status = source_read(source, pipeline_free_slot(pipeline), pipeline->slot_size, &length);
	if (!status)
		status = reserve(pipeline, source, reservation);
	if (status)
		return status;
	*ended = !length;
	return length ? pipeline_post(pipeline, length) : 0;
}

/* Whether the requests in flight are to complete before more input is read. */
static bool must_complete(const struct pipeline *pipeline, const struct source *source)
{
	/* The next read may prove the input too long, and the refusal says what was copied. */
	bool may_overflow = source->limit - source->offset < pipeline->slot_size;

	/* Completions come before a wait for input, so that a failure is seen at once. */
	return may_overflow || !pipeline_free_slot(pipeline) || !source_wait(source, 0);
}

static int write_region(struct pipeline *pipeline, struct source *source,
			struct reservation *reservation)
{
	bool ended = false;
	int status = 0;

	if (!isatty(source->fd))
		progress_begin(source->size);
	while (!status && (!ended || pipeline_in_flight(pipeline))) {
		if (pipeline_in_flight(pipeline) && (ended || must_complete(pipeline, source)))
			status = complete_one(pipeline, NULL);
		else
			status = post_input(pipeline, source, reservation, &ended);
	}
	progress_end();
	return status;
}

static int write_zeros(struct pipeline *pipeline, struct reservation *reservation)
{
	uint64_t end = reservation->earlier_length;
	int status = 0;

	memset(pipeline->buffer->addr, 0, pipeline->slots * pipeline->slot_size);
	while (!status && pipeline->offset < end) {
		if (pipeline_free_slot(pipeline))
			status = pipeline_post(pipeline,
					       MIN(end - pipeline->offset, pipeline->slot_size));
		else
			status = complete_one(pipeline, NULL);
		if (!status)
			status = keep_alive(pipeline, reservation);
	}
	return status ? status : complete_all(pipeline);
}

int run_put(const struct invocation *call)
{
	CLEANUP(pipeline_close) struct pipeline pipeline = { 0 };
	CLEANUP(source_close) struct source source = SOURCE_INIT;
	struct reservation reservation = { 0 };
	int status = source_open(&source, call->operand[1]);

	if (!status)
		status = pipeline_open(&pipeline, call, IBV_ACCESS_REMOTE_WRITE);
	if (!status)
		status = source_set_limit(&source, pipeline.remote.length);
	if (!status)
		status = write_region(&pipeline, &source, &reservation);
	if (status || !pipeline.knows_files)
		return status;
	status = write_zeros(&pipeline, &reservation);
	return status ? status : pipeline_ask(&pipeline, FILE_FINISH, source.offset, NULL);
}
