/* create, delete, share, unshare, load and dump: the commands on a region of this host. */
#include <string.h>

#include "client/cli/arguments.h"
#include "client/cli/progress.h"
#include "client/cli/report.h"
#include "client/query/listing.h"
#include "client/query/session.h"
#include "client/transfer/file.h"
#include "client/transfer/sink.h"
#include "client/transfer/source.h"

#define CHUNK_SIZE MIB

static int parse_placement(const struct invocation *call, struct rbk_region_opts *opts)
{
	int node = 0;
	int status = option_size(call, OPTION_PAGE_SIZE, &opts->page_size);

	if (!status && call->option[OPTION_PAGE_SIZE] && !opts->page_size)
		return fail_usage("--page-size is 0; give 2M or 1G, or leave it out");
	if (!status)
		status = option_index(call, OPTION_NUMA_NODE, &node);
	if (call->option[OPTION_NUMA_NODE])
		opts->numa_node = RBK_EXACTLY(node);
	return status;
}

/* A kept region stays registered on a device after the hold on it is released. */
static int register_on_other_devices(const struct invocation *call, struct rbk_session *session,
				     const struct ibv_mr *mr)
{
	for (unsigned int i = 1; i < call->device_count; i++) {
		struct ibv_mr *other;
		struct ibv_pd *pd;

		if (rbk_pd_create(session, RBK_OPTS(rbk_pd_opts, .device = call->device[i]), &pd) <
			    0 ||
		    rbk_pd_register(pd, mr, &other) < 0 || rbk_region_release(other) < 0)
			return fail_library();
	}
	return 0;
}

static int create_region(const struct invocation *call, uint64_t size, uint32_t access,
			 struct rbk_region_opts *opts, struct rbk_region_info *info)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	struct ibv_mr *mr;
	int status = session_open(call, &session);

	if (status)
		return status;
	/* The default PD could be the last command's, and each region is to be served by itself. */
	if (rbk_pd_create(session, NULL, &opts->pd) < 0 ||
	    rbk_region_create(session, size, access, opts, &mr) < 0)
		return fail_library();
	status = rbk_region_query(mr, info) < 0 ? fail_library()
						: register_on_other_devices(call, session, mr);
	if (status && (rbk_region_release(mr) < 0 || rbk_region_delete(session, opts->name) < 0))
		report("\"%s\" is left behind: " ERROR_FORMAT, opts->name,
		       ERROR_WORDS(rbk_last_error()));
	return status;
}

int run_create(const struct invocation *call)
{
	struct rbk_region_opts opts =
		RBK_INIT(rbk_region_opts, .name = call->operand[0], .flags = RBK_REGION_KEEP);
	struct rbk_region_info info = RBK_INIT(rbk_region_info);
	uint32_t access = RBK_ACCESS_DEFAULT;
	uint64_t size = 0;
	int status = option_size(call, OPTION_SIZE, &size);

	if (!status)
		status = option_access(call, OPTION_ACCESS, &access);
	if (!status)
		status = parse_placement(call, &opts);
	if (!status)
		status = option_milliseconds(call, OPTION_LINGER, &opts.linger_ms);
	if (!status)
		status = create_region(call, size, access, &opts, &info);
	if (!status && call->option[OPTION_JSON])
		status = listing_print_object(call, &region_listing, info.id);
	return status;
}

int run_delete(const struct invocation *call)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	int status = session_open(call, &session);

	if (status)
		return status;
	return rbk_region_delete(session, call->operand[0]) < 0 ? fail_library() : 0;
}

int run_share(const struct invocation *call)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	enum rbk_share mode =
		call->option[OPTION_WRITABLE] ? RBK_SHARE_WRITABLE : RBK_SHARE_READ_ONLY;
	int status = session_open(call, &session);

	if (status)
		return status;
	return rbk_region_share(session, call->operand[0], call->operand[1], mode) < 0
		       ? fail_library()
		       : 0;
}

int run_unshare(const struct invocation *call)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	int status = session_open(call, &session);

	if (status)
		return status;
	return rbk_region_unshare(session, call->operand[0], call->operand[1]) < 0 ? fail_library()
										   : 0;
}

static int check_writable(const struct ibv_mr *mr, struct rbk_region_info *info)
{
	if (rbk_region_query(mr, info) < 0)
		return fail_library();
	if (info->flags & RBK_REGION_READ_ONLY)
		return fail("\"%s\" is read-only here; ask its owner for a writable one [%s]",
			    info->name, error_kind(RBK_E_READ_ONLY)->name);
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
	int status = session_check_news(call, session);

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
