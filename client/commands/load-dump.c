/* load and dump: copying between a file and a region of this host. */
#include <string.h>

#include "client/cli/progress.h"
#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/query/session.h"
#include "client/transfer/file.h"
#include "client/transfer/sink.h"
#include "client/transfer/source.h"

#define CHUNK_SIZE MIB

static int check_writable(const struct ibv_mr *mr, struct rbk_region_info *info)
{
	if (rbk_region_query(mr, info) < 0)
		return fail_library();
	if (info->flags & RBK_REGION_READ_ONLY)
		return fail_code(RBK_E_READ_ONLY,
				 "\"%s\" is read-only here; ask its owner for a writable one",
				 info->name);
	return 0;
}

/* If the region was taken away, that is the cause. */
static int fail_file(const struct invocation *call, struct rbk_session *session,
		     const struct error *error)
{
	int status = error->code == RBK_E_BAD_HANDLE ? session_check_region(call, session) : 0;

	return status ? status : fail_error(error);
}

/* The mapping outlasts the hold and its reservation, and another file may be there by then. */
static int write_while_held(const struct invocation *call, struct rbk_session *session, char *to,
			    const char *bytes, size_t length)
{
	int status = session_check_events(call, session);

	if (!status)
		memcpy(to, bytes, length);
	return status;
}

static int copy_in(const struct invocation *call, struct rbk_session *session,
		   struct source *source, struct file *file, bool *has_begun)
{
	/* Each chunk is known to fit before any of it reaches the region. */
	static char chunk[CHUNK_SIZE];
	static char zeros[CHUNK_SIZE];
	char *region = file->mr->addr;
	uint64_t reserved = 0;
	uint64_t earlier_length = 0;
	int waited_ms = 0;
	struct error error;
	size_t length;

	progress_begin(source->size);
	do {
		int status = source_read(source, chunk, sizeof(chunk), &length);

		if (status)
			return status;
		if (!file->ticket || source->offset > reserved) {
			reserved = source_reach(source);
			while (file_reserve(file, reserved, &earlier_length, &error) < 0)
				if (!file_wait_for_turn(error.code, &waited_ms))
					return fail_file(call, session, &error);
		}
		*has_begun = true;
		status = write_while_held(call, session, region + source->offset - length, chunk,
					  length);
		if (status)
			return status;
		progress_add(length);
	} while (length);
	progress_end();
	for (uint64_t at = source->offset; at < earlier_length; at += CHUNK_SIZE) {
		int status = write_while_held(call, session, region + at, zeros,
					      MIN(earlier_length - at, CHUNK_SIZE));

		if (status)
			return status;
	}
	return file_finish(file, source->offset, &error) < 0 ? fail_file(call, session, &error) : 0;
}

int run_load(const struct invocation *call)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	CLEANUP(source_close) struct source source = SOURCE_INIT;
	struct rbk_region_info info = RBK_INIT(rbk_region_info);
	bool has_begun = false;
	struct ibv_mr *mr;
	int status = source_open(&source, call->operand[1]);

	if (!status)
		status = session_open_region(call, 0, &session, &mr);
	if (!status)
		status = check_writable(mr, &info);
	if (!status)
		status = source_set_limit(&source, mr->length);
	if (!status)
		status = copy_in(call, session, &source,
				 &(struct file){ .mr = mr, .room = mr->length }, &has_begun);
	/* Closing would mark the region clean, and it is half written or not repaired. */
	if (status && (has_begun || info.flags & RBK_REGION_UNCLEAN))
		session = NULL;
	return status;
}

static int copy_out(const char *bytes, uint64_t total, struct sink *sink)
{
	if (!isatty(sink->fd))
		progress_begin(total);
	for (size_t offset = 0; offset < total; offset += CHUNK_SIZE) {
		size_t length = MIN(total - offset, CHUNK_SIZE);
		int status = sink_write(sink, bytes + offset, length);

		if (status)
			return status;
		progress_add(length);
	}
	progress_end();
	return 0;
}

int run_dump(const struct invocation *call)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	CLEANUP(sink_close) struct sink sink = SINK_INIT;
	struct error error;
	struct ibv_mr *mr;
	uint64_t length;
	int status = session_open_region(call, RBK_REGION_READ_ONLY, &session, &mr);

	if (status)
		return status;

	struct file file = { .mr = mr, .room = mr->length };
	if (file_find(&file, call->option[OPTION_ALL], &length, &error) < 0)
		return fail_file(call, session, &error);
	status = sink_open(&sink, call->operand[1] ? call->operand[1] : "-");
	if (!status)
		status = copy_out(mr->addr, length, &sink);
	if (!status && file_check(&file, &error) < 0)
		status = fail_file(call, session, &error);
	return status ? status : sink_commit(&sink);
}
