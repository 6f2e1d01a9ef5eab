/* Creating, opening and deleting regions. */
#include <string.h>

#include "lib/core/wait.h"
#include "lib/region/region.h"
#include "proto/text.h"

#define CREATE_FLAGS (RBK_REGION_KEEP | RBK_REGION_SAME_ADDRESS | RBK_REGION_EXCLUSIVE)
#define OPEN_FLAGS (RBK_REGION_SAME_ADDRESS | RBK_REGION_EXCLUSIVE | RBK_REGION_FRESH_RKEY)

static int read_options(struct rbk_region_opts *opts, const struct rbk_region_opts *given,
			uint32_t known_flags, struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    api_check_flags(opts->flags, known_flags, error) < 0)
		return error_result(error);
	return device_check_name(opts->device, error);
}

static int check_name(const char *name, struct error *error)
{
	return name ? name_check(name, "name", error) : api_null("name", error);
}

/* For a call that takes the name as an argument. */
static int check_same_name(const char *name, const char *option, struct error *error)
{
	return api_check_unused(option && strcmp(option, name) != 0, "name", error);
}

int region_prepare_create(struct rbk_session *session, Rbk__CreateRegion *create,
			  const struct rbk_region_opts *given, struct region_request *request,
			  struct error *error)
{
	uint32_t known_flags = CREATE_FLAGS | (create->reopen ? OPEN_FLAGS : 0U) |
			       (create->report_progress ? RBK_REGION_PROGRESS : 0U);
	struct rbk_region_opts opts;

	if (read_options(&opts, given, known_flags, error) < 0 ||
	    api_check_number(opts.numa_node, "numa_node", error) < 0 ||
	    (opts.name && check_name(opts.name, error) < 0))
		return error_result(error);
	if (opts.owner && *opts.owner)
		return error_set(
			error, RBK_E_INVALID_ARGUMENT, "owner",
			"a region cannot be created in another domain; use rbk_region_open()");
	*request = region_request_init(
		session, opts.flags | (create->dmabuf ? RBK_REGION_DMABUF : 0U), create->length);
	create->rights_case = RBK__CREATE_REGION__RIGHTS_ACCESS;
	create->name = (char *)opts.name;
	create->device = api_text(opts.device);
	create->keep = !!(opts.flags & RBK_REGION_KEEP);
	create->page_size = opts.page_size;
	create->numa_node = api_number(opts.numa_node);
	create->exclusive = !!(opts.flags & RBK_REGION_EXCLUSIVE);
	create->fresh_rkey = !!(opts.flags & RBK_REGION_FRESH_RKEY);
	create->report_progress = !!(opts.flags & RBK_REGION_PROGRESS);
	create->linger_ms = opts.linger_ms;
	return pd_to_wire(session, opts.pd, &create->pd, &create->device, error);
}

int region_create(struct rbk_session *handle, struct rbk_pool *pool, uint64_t length,
		  uint32_t access, const struct rbk_region_opts *given, struct ibv_mr **mr,
		  struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, &session_type, error);
	Rbk__CreateRegion *create =
		MESSAGE(CreateRegion, create_region, .length = length, .access = access);
	struct region_request request;

	if (!session || region_prepare_create(session, create, given, &request, error) < 0)
		return error_result(error);
	request.pool = pool;
	return region_request_run(&request, REQUEST(CREATE_REGION, create_region, create), mr,
				  error);
}

int rbk_region_create(struct rbk_session *session, uint64_t length, uint32_t access,
		      const struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	struct error error;

	return api_result(__func__, region_create(session, NULL, length, access, opts, mr, &error),
			  &error);
}

int rbk_region_open_or_create(struct rbk_session *session, const char *name, uint64_t length,
			      uint32_t access, const struct rbk_region_opts *opts,
			      struct ibv_mr **mr)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__CreateRegion *create = MESSAGE(CreateRegion, create_region, .length = length,
					    .access = access, .reopen = true);
	struct region_request request;

	if (!entered || check_name(name, &error) < 0 ||
	    region_prepare_create(session, create, opts, &request, &error) < 0 ||
	    check_same_name(name, create->name, &error) < 0)
		return api_fail(__func__, &error);
	create->name = api_text(name);
	create->keep = true;
	if (region_request_run(&request, REQUEST(CREATE_REGION, create_region, create), mr,
			       &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

static int read_open_options(const char *name, struct rbk_region_opts *opts,
			     const struct rbk_region_opts *given, struct error *error)
{
	if (check_name(name, error) < 0 ||
	    read_options(opts, given,
			 OPEN_FLAGS | RBK_REGION_READ_ONLY | RBK_REGION_NO_KEYS | RBK_REGION_DMABUF,
			 error) < 0 ||
	    check_same_name(name, opts->name, error) < 0 ||
	    api_check_unused(opts->page_size, "page_size", error) < 0 ||
	    api_check_unused(opts->numa_node, "numa_node", error) < 0 ||
	    api_check_unused(opts->linger_ms, "linger_ms", error) < 0)
		return error_result(error);
	return opts->owner && *opts->owner ? name_check(opts->owner, "owner", error) : 0;
}

int rbk_region_open(struct rbk_session *session, const char *name,
		    const struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__OpenRegion open = RBK__OPEN_REGION__INIT;
	struct rbk_region_opts options;

	if (!entered || read_open_options(name, &options, opts, &error) < 0)
		return api_fail(__func__, &error);
	open.name = api_text(name);
	open.device = api_text(options.device);
	open.owner = api_text(options.owner);
	open.exclusive = !!(options.flags & RBK_REGION_EXCLUSIVE);
	open.fresh_rkey = !!(options.flags & RBK_REGION_FRESH_RKEY);
	open.read_only = !!(options.flags & RBK_REGION_READ_ONLY);
	open.dmabuf = !!(options.flags & RBK_REGION_DMABUF);
	open.no_keys = !!(options.flags & RBK_REGION_NO_KEYS);

	struct region_request request = region_request_init(session, options.flags, RBK_TO_END);
	if (api_check_unused(open.no_keys && options.pd, "pd", &error) < 0 ||
	    pd_to_wire(session, options.pd, &open.pd, &open.device, &error) < 0 ||
	    region_request_run(&request, REQUEST(OPEN_REGION, open_region, &open), mr, &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

int rbk_region_delete(struct rbk_session *session, const char *name)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	Rbk__DeleteRegion *wire = MESSAGE(DeleteRegion, delete_region, .name = api_text(name));

	if (!entered || check_name(name, &error) < 0 ||
	    call_run(CALL(session, DONE, .slow = true), REQUEST(DELETE_REGION, delete_region, wire),
		     &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}
