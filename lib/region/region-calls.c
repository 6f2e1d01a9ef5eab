/* Creating, opening, releasing and deleting regions. */
#include <string.h>

#include "lib/core/destroy.h"
#include "lib/region/mw.h"
#include "lib/region/region.h"
#include "proto/text.h"

#define CREATE_FLAGS (RBK_REGION_KEEP | RBK_REGION_SAME_ADDRESS | RBK_REGION_EXCLUSIVE)
#define OPEN_FLAGS (RBK_REGION_SAME_ADDRESS | RBK_REGION_EXCLUSIVE | RBK_REGION_FRESH_RKEY)

static int read_options(struct rbk_region_opts *opts, const struct rbk_region_opts *given,
			uint32_t known_flags, struct error *error)
{
	if (api_read_options(opts, sizeof(*opts), given, error) < 0 ||
	    api_check_flags(opts->flags, known_flags, error) < 0)
		return -error->errnum;
	return device_check_name(opts->device, error);
}

static int check_name(const char *name, struct error *error)
{
	return name ? name_check(name, "name", error) : api_null("name", error);
}

/* A call that takes the name as an argument. */
static int check_same_name(const char *name, const struct rbk_region_opts *opts,
			   struct error *error)
{
	return api_check_unused(opts->name && strcmp(opts->name, name) != 0, "name", error);
}

int region_prepare_create(struct rbk_session *session, Rbk__CreateRegion *create, uint64_t length,
			  uint32_t access, struct rbk_region_opts *opts,
			  const struct rbk_region_opts *given, struct error *error)
{
	uint32_t known_flags = CREATE_FLAGS | (create->reopen ? OPEN_FLAGS : 0U) |
			       (create->report_progress ? RBK_REGION_PROGRESS : 0U);

	if (read_options(opts, given, known_flags, error) < 0 ||
	    api_check_number(opts->numa_node, "numa_node", error) < 0 ||
	    (opts->name && check_name(opts->name, error) < 0))
		return -error->errnum;
	if (opts->owner && *opts->owner)
		return error_set(
			error, RBK_E_INVALID_ARGUMENT, "owner",
			"a region cannot be created in another domain; use rbk_region_open()");
	create->length = length;
	create->rights_case = RBK__CREATE_REGION__RIGHTS_ACCESS;
	create->access = access;
	create->name = api_text(opts->name);
	create->device = api_text(opts->device);
	create->keep = !!(opts->flags & RBK_REGION_KEEP);
	create->page_size = opts->page_size;
	create->numa_node = api_number(opts->numa_node);
	create->exclusive = !!(opts->flags & RBK_REGION_EXCLUSIVE);
	create->fresh_rkey = !!(opts->flags & RBK_REGION_FRESH_RKEY);
	create->report_progress = !!(opts->flags & RBK_REGION_PROGRESS);
	create->linger_ms = opts->linger_ms;
	return pd_to_wire(session, opts->pd, &create->pd, &create->device, error);
}

int region_create(struct rbk_session *handle, struct rbk_pool *pool, uint64_t length,
		  uint32_t access, const struct rbk_region_opts *given, struct ibv_mr **mr,
		  struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__CreateRegion create = RBK__CREATE_REGION__INIT;
	struct rbk_region_opts opts;

	if (!session ||
	    region_prepare_create(session, &create, length, access, &opts, given, error) < 0)
		return -error->errnum;

	struct acquisition acquisition = region_new_acquisition(session, &opts, length);
	acquisition.pool = pool;
	acquisition.call.extra_ms = patience_for_ms(length);
	return region_acquire(&acquisition, REQUEST(CREATE_REGION, create_region, &create), mr,
			      error);
}

int rbk_region_create(struct rbk_session *session, uint64_t length, uint32_t access,
		      const struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	struct error error;

	return api_result(__func__, region_create(session, NULL, length, access, opts, mr, &error),
			  &error);
}

static int open_or_create(struct rbk_session *handle, const char *name, uint64_t length,
			  uint32_t access, const struct rbk_region_opts *given, struct ibv_mr **mr,
			  struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__CreateRegion create = RBK__CREATE_REGION__INIT;
	struct rbk_region_opts opts;

	create.reopen = true;
	if (!session || check_name(name, error) < 0 ||
	    region_prepare_create(session, &create, length, access, &opts, given, error) < 0 ||
	    check_same_name(name, &opts, error) < 0)
		return -error->errnum;
	create.name = api_text(name);
	create.keep = true;

	struct acquisition acquisition = region_new_acquisition(session, &opts, length);
	acquisition.call.extra_ms = patience_for_ms(length);
	return region_acquire(&acquisition, REQUEST(CREATE_REGION, create_region, &create), mr,
			      error);
}

int rbk_region_open_or_create(struct rbk_session *session, const char *name, uint64_t length,
			      uint32_t access, const struct rbk_region_opts *opts,
			      struct ibv_mr **mr)
{
	struct error error;

	return api_result(__func__, open_or_create(session, name, length, access, opts, mr, &error),
			  &error);
}

static int start_create(struct rbk_session *handle, uint64_t length, uint32_t access,
			const struct rbk_region_opts *given, void *user_data, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__CreateRegion create = RBK__CREATE_REGION__INIT;
	struct rbk_region_opts opts;

	create.report_progress = true;
	if (!session ||
	    region_prepare_create(session, &create, length, access, &opts, given, error) < 0)
		return -error->errnum;

	CLEANUP(free_pointer) struct event *event = event_new(RBK_EVENT_REGION_READY, user_data);
	CLEANUP(free_pointer) struct acquisition *acquisition = malloc(sizeof(*acquisition));
	if (!event || !acquisition)
		return error_no_memory(error);
	*acquisition = region_new_acquisition(session, &opts, length);
	acquisition->event = event;
	if (transport_submit(&acquisition->call, REQUEST(CREATE_REGION, create_region, &create)) <
	    0) {
		*error = acquisition->call.error;
		return -error->errnum;
	}
	event = NULL;
	acquisition = NULL;
	transport_drain(session);
	return 0;
}

int rbk_region_create_async(struct rbk_session *session, uint64_t length, uint32_t access,
			    const struct rbk_region_opts *opts, void *user_data)
{
	struct error error;

	return api_result(__func__, start_create(session, length, access, opts, user_data, &error),
			  &error);
}

static int read_open_options(const char *name, struct rbk_region_opts *opts,
			     const struct rbk_region_opts *given, struct error *error)
{
	if (check_name(name, error) < 0 ||
	    read_options(opts, given, OPEN_FLAGS | RBK_REGION_READ_ONLY | RBK_REGION_NO_KEYS,
			 error) < 0 ||
	    check_same_name(name, opts, error) < 0 ||
	    api_check_unused(opts->page_size, "page_size", error) < 0 ||
	    api_check_unused(opts->numa_node, "numa_node", error) < 0 ||
	    api_check_unused(opts->linger_ms, "linger_ms", error) < 0)
		return error_result(error);
	return opts->owner && *opts->owner ? name_check(opts->owner, "owner", error) : 0;
}

static int open_region(struct rbk_session *handle, const char *name,
		       const struct rbk_region_opts *given, struct ibv_mr **mr, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__OpenRegion open = RBK__OPEN_REGION__INIT;
	struct rbk_region_opts opts;

	if (!session || read_open_options(name, &opts, given, error) < 0)
		return -error->errnum;
	open.name = api_text(name);
	open.device = api_text(opts.device);
	open.owner = api_text(opts.owner);
	open.exclusive = !!(opts.flags & RBK_REGION_EXCLUSIVE);
	open.fresh_rkey = !!(opts.flags & RBK_REGION_FRESH_RKEY);
	open.read_only = !!(opts.flags & RBK_REGION_READ_ONLY);
	open.no_keys = !!(opts.flags & RBK_REGION_NO_KEYS);
	if (api_check_unused(open.no_keys && opts.pd, "pd", error) < 0 ||
	    pd_to_wire(session, opts.pd, &open.pd, &open.device, error) < 0)
		return -error->errnum;

	struct acquisition acquisition = region_new_acquisition(session, &opts, 0);
	acquisition.call.open_ended = true;
	return region_acquire(&acquisition, REQUEST(OPEN_REGION, open_region, &open), mr, error);
}

int rbk_region_open(struct rbk_session *session, const char *name,
		    const struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	struct error error;

	return api_result(__func__, open_region(session, name, opts, mr, &error), &error);
}

int region_check_releasable(const struct region *region, struct error *error)
{
	if (region->pool)
		return error_set(
			error, RBK_E_IN_USE, "mr",
			"the region is a slab of a pool; put its buffers back, and trim the pool");
	return mw_check_unbound(&region->object, error);
}

static int release_region(struct ibv_mr *mr, bool by_pool, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);

	if (!session)
		return -error->errnum;

	struct region *region = container_of(mr, struct region, mr);
	struct mapping *mapping = region->mapping;

	if (by_pool ? mw_check_unbound(&region->object, error)
		    : region_check_releasable(region, error))
		return -error->errnum;
	mapping_begin_release(mapping);
	int result = session_destroy(&region->object, patience_for_ms(mr->length), error);
	bool gone = object_is_gone(result, error);
	if (gone) {
		region->mapping = NULL;
		region->object.free(&region->object);
	} else if (by_pool && error->code == RBK_E_TIMEOUT) {
		/* The daemon may yet release it, so its buffers are of no more use. */
		__atomic_store_n(&region->revoked, true, __ATOMIC_RELAXED);
	}
	/* Unmapping can be slow, and need not hold up the session's other threads. */
	session_leave(&session);
	mapping_end_release(mapping, gone);
	return result;
}

int rbk_region_release(struct ibv_mr *mr)
{
	struct error error;

	return api_result(__func__, release_region(mr, false, &error), &error);
}

int region_release_slab(struct ibv_mr *mr, struct error *error)
{
	return release_region(mr, true, error);
}

static int delete_region(struct rbk_session *handle, const char *name, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct call call = { .session = session,
			     .expect = RBK__REPLY__BODY_DONE,
			     .open_ended = true };
	Rbk__DeleteRegion delete = RBK__DELETE_REGION__INIT;

	if (!session || check_name(name, error) < 0)
		return -error->errnum;
	delete.name = api_text(name);
	return transport_call(&call, REQUEST(DELETE_REGION, delete_region, &delete), error);
}

int rbk_region_delete(struct rbk_session *session, const char *name)
{
	struct error error;

	return api_result(__func__, delete_region(session, name, &error), &error);
}
