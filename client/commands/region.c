/* create, delete, share and unshare. */
#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/output/json-output.h"
#include "client/query/lookup.h"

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

static int create_region(const struct invocation *call, struct rbk_region_info *info)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	struct rbk_region_opts opts =
		RBK_INIT(rbk_region_opts, .name = call->operand[0], .flags = RBK_REGION_KEEP,
			 .page_size = call->number[OPTION_PAGE_SIZE],
			 .linger_ms = call->number[OPTION_LINGER]);
	uint32_t access = (uint32_t)option_or(call, OPTION_ACCESS, RBK_ACCESS_DEFAULT);
	struct ibv_mr *mr;

	if (call->option[OPTION_NUMA_NODE])
		opts.numa_node = RBK_EXACTLY((int)call->number[OPTION_NUMA_NODE]);
	/* The default PD could be the last command's, and each region is to be served by itself. */
	if (session_open(call, &session) < 0 || rbk_pd_create(session, NULL, &opts.pd) < 0 ||
	    rbk_region_create(session, call->number[OPTION_SIZE], access, &opts, &mr) < 0)
		return fail_library();

	int status = rbk_region_query(mr, info) < 0 ? fail_library()
						    : register_on_other_devices(call, session, mr);
	if (status && (rbk_region_release(mr) < 0 || rbk_region_delete(session, opts.name) < 0))
		report("\"%s\" is left behind: " ERROR_FORMAT, opts.name,
		       ERROR_WORDS(rbk_last_error()));
	return status;
}

int run_create(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };
	CLEANUP(object_close) struct object region = { .listing = &region_listing };
	struct rbk_region_info info = RBK_INIT(rbk_region_info);
	int status = create_region(call, &info);

	if (status || !call->option[OPTION_JSON])
		return status;
	region.id = info.id;
	status = session_open_with_keys(call, &control) < 0 ? fail_library()
							    : object_fetch(&control, &region);
	if (!status && !region.row)
		return fail("%ju is no longer among the regions", (uintmax_t)region.id);
	return status ? status
		      : json_write(stdout, columns_to_json(region_listing.columns, region.row),
				   "\n");
}

int run_delete(const struct invocation *call)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;

	if (session_open(call, &session) < 0 || rbk_region_delete(session, call->operand[0]) < 0)
		return fail_library();
	return 0;
}

int run_share(const struct invocation *call)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	enum rbk_share mode =
		call->option[OPTION_WRITABLE] ? RBK_SHARE_WRITABLE : RBK_SHARE_READ_ONLY;

	if (session_open(call, &session) < 0 ||
	    rbk_region_share(session, call->operand[0], call->operand[1], mode) < 0)
		return fail_library();
	return 0;
}

int run_unshare(const struct invocation *call)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;

	if (session_open(call, &session) < 0 ||
	    rbk_region_unshare(session, call->operand[0], call->operand[1]) < 0)
		return fail_library();
	return 0;
}
