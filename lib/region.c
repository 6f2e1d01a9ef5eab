#include "lib/region.h"

#include <inttypes.h>
#include <string.h>

#include "lib/mw.h"
#include "lib/reply.h"
#include "proto/text.h"

/* Pinning and unpinning take time in proportion to size, and under emulation a great deal. */
#define PATIENCE_MS_PER_MIB 100

int64_t region_patience_ms(uint64_t length)
{
	return (int64_t)MIN(length / MIB * PATIENCE_MS_PER_MIB, INT_MAX);
}

static void free_region(struct object *object)
{
	struct region *region = container_of(object, struct region, object);

	object_remove(object);
	mapping_put(region->mapping);
	free(region);
}

static void use_keys(struct region *region, const Rbk__Keys *keys)
{
	region->mr.handle = keys->handle;
	region->mr.lkey = keys->lkey;
	region->mr.rkey = keys->rkey;
}

static struct region *new_region(struct rbk_session *session, const Rbk__Region *wire)
{
	size_t name_size = strlen(wire->name) + 1;
	struct region *region = calloc(1, sizeof(*region) + name_size);

	if (!region)
		return NULL;
	region->object = (struct object){
		.handle = &region->mr,
		.kind = OBJECT_REGION,
		.id = wire->hold,
		.session = session,
		.free = free_region,
	};
	region->descriptor = (struct rbk_descriptor){
		.address = wire->address,
		.length = wire->length,
		.generation = wire->generation,
		.access = wire->access,
		.rkey = wire->keys->rkey,
	};
	region->id = wire->id;
	region->handle = wire->keys->handle;
	region->lkey = wire->keys->lkey;
	region->kept = wire->kept;
	region->read_only = wire->read_only;
	region->best_effort = wire->best_effort;
	region->page_size = wire->page_size;
	memcpy(region->name, wire->name, name_size);
	region->mr.length = wire->length;
	use_keys(region, wire->keys);
	return region;
}

static int take_alias(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct region *region = container_of(call, struct acquisition, call)->region;

	(void)fds;
	use_keys(region, reply->keys);
	return object_add(&region->object, &call->error);
}

static int ask_for_alias(struct acquisition *acquisition, const struct region *region)
{
	Rbk__AliasRegion alias = RBK__ALIAS_REGION__INIT;
	struct call *call = &acquisition->call;

	if (acquisition->same_address)
		return error_limit(&call->error, RBK_E_ADDRESS_TAKEN, "address",
				   region->descriptor.address, 0,
				   "the region's address %#" PRIx64 " is not free in this process",
				   region->descriptor.address);
	alias.hold = region->object.id;
	alias.address = (uintptr_t)region->mr.addr;
	call->expect = RBK__REPLY__BODY_KEYS;
	call->expect_fds = 0;
	call->on_reply = take_alias;
	return transport_submit(call, REQUEST(ALIAS_REGION, alias_region, &alias));
}

static int place(struct acquisition *acquisition, struct region *region, const Rbk__Region *wire,
		 int fd)
{
	struct rbk_session *session = acquisition->call.session;
	struct error *error = &acquisition->call.error;
	const struct region *sibling = acquisition->sibling;

	if (sibling && sibling->descriptor.address == wire->address &&
	    sibling->mr.length == wire->length) {
		region->mapping = mapping_hold(sibling->mapping);
		region->mr.addr = sibling->mr.addr;
	} else {
		region->mapping = mapping_get(wire, fd, session->daemon, &region->mr.addr, error);
	}
	if (!region->mapping)
		return -error->errnum;
	region->device = device_get(session, wire->device, error);
	if (!region->device)
		return -error->errnum;
	region->mr.context = &region->device->context;
	region->mr.pd = &region->device->pd;
	if (!region_is_at_own_address(region))
		return ask_for_alias(acquisition, region);
	return object_add(&region->object, error);
}

static int take_region(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct acquisition *acquisition = container_of(call, struct acquisition, call);

	if (!reply->region->keys)
		return reply_malformed(&call->error, "lacks the region's keys");

	struct region *region = new_region(call->session, reply->region);
	if (!region)
		return error_no_memory(&call->error);

	int result = place(acquisition, region, reply->region, fds->fd[0]);
	if (result < 0)
		free_region(&region->object);
	else
		acquisition->region = region;
	return result;
}

static void announce(struct acquisition *acquisition)
{
	struct region *region = acquisition->region;
	struct event *event = acquisition->event;

	if (region) {
		event->public.mr = &region->mr;
	} else {
		event->public.type = RBK_EVENT_REGION_FAILED;
		event->error = acquisition->call.error;
		event_set_error(event, "rbk_region_create_async");
	}
	events_push(acquisition->call.session, event, region ? &region->object : NULL);
	free(acquisition);
}

static void end_acquisition(struct call *call)
{
	struct acquisition *acquisition = container_of(call, struct acquisition, call);

	if (call->result < 0 && acquisition->region) {
		uint64_t hold = acquisition->region->object.id;

		free_region(&acquisition->region->object);
		acquisition->region = NULL;
		session_discard(call->session, OBJECT_REGION, hold);
	}
	if (acquisition->event)
		announce(acquisition);
}

struct acquisition region_new_acquisition(struct rbk_session *session,
					  const struct rbk_region_opts *opts)
{
	return (struct acquisition){
		.call = {
			.session = session,
			.expect = RBK__REPLY__BODY_REGION,
			.expect_fds = 1,
			.on_reply = take_region,
			.on_done = end_acquisition,
		},
		.same_address = opts->flags & RBK_REGION_SAME_ADDRESS,
	};
}

int region_acquire(struct acquisition *acquisition, Rbk__Request *request, struct ibv_mr **mr,
		   struct error *error)
{
	if (!mr)
		return api_null("mr", error);
	if (transport_call(&acquisition->call, request, error) < 0)
		return -error->errnum;
	device_await(acquisition->call.session, acquisition->region->device);
	*mr = &acquisition->region->mr;
	return 0;
}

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

int region_prepare_create(Rbk__CreateRegion *create, uint64_t length, uint32_t access,
			  struct rbk_region_opts *opts, const struct rbk_region_opts *given,
			  struct error *error)
{
	if (read_options(opts, given, RBK_REGION_KEEP | RBK_REGION_SAME_ADDRESS, error) < 0 ||
	    (opts->name && check_name(opts->name, error) < 0))
		return -error->errnum;
	create->length = length;
	create->rights_case = RBK__CREATE_REGION__RIGHTS_ACCESS;
	create->access = access;
	create->name = api_text(opts->name);
	create->device = api_text(opts->device);
	create->keep = !!(opts->flags & RBK_REGION_KEEP);
	create->page_size = opts->page_size;
	create->numa_node = opts->numa_node;
	return 0;
}

static int create_region(struct rbk_session *handle, uint64_t length, uint32_t access,
			 const struct rbk_region_opts *given, struct ibv_mr **mr,
			 struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__CreateRegion create = RBK__CREATE_REGION__INIT;
	struct rbk_region_opts opts;

	if (!session || region_prepare_create(&create, length, access, &opts, given, error) < 0)
		return -error->errnum;

	struct acquisition acquisition = region_new_acquisition(session, &opts);
	acquisition.call.extra_ms = region_patience_ms(length);
	return region_acquire(&acquisition, REQUEST(CREATE_REGION, create_region, &create), mr,
			      error);
}

int rbk_region_create(struct rbk_session *session, uint64_t length, uint32_t access,
		      const struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	struct error error;

	return api_result(__func__, create_region(session, length, access, opts, mr, &error),
			  &error);
}

static int start_create(struct rbk_session *handle, uint64_t length, uint32_t access,
			const struct rbk_region_opts *given, void *user_data, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__CreateRegion create = RBK__CREATE_REGION__INIT;
	struct rbk_region_opts opts;

	if (!session || region_prepare_create(&create, length, access, &opts, given, error) < 0)
		return -error->errnum;

	CLEANUP(free_pointer) struct event *event = event_new(RBK_EVENT_REGION_READY, user_data);
	CLEANUP(free_pointer) struct acquisition *acquisition = malloc(sizeof(*acquisition));
	if (!event || !acquisition)
		return error_no_memory(error);
	*acquisition = region_new_acquisition(session, &opts);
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

static int open_region(struct rbk_session *handle, const char *name,
		       const struct rbk_region_opts *given, struct ibv_mr **mr, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	Rbk__OpenRegion open = RBK__OPEN_REGION__INIT;
	struct rbk_region_opts opts;

	if (!session || check_name(name, error) < 0 ||
	    read_options(&opts, given, RBK_REGION_SAME_ADDRESS, error) < 0)
		return -error->errnum;
	open.name = api_text(name);
	open.device = api_text(opts.device);

	struct acquisition acquisition = region_new_acquisition(session, &opts);
	return region_acquire(&acquisition, REQUEST(OPEN_REGION, open_region, &open), mr, error);
}

int rbk_region_open(struct rbk_session *session, const char *name,
		    const struct rbk_region_opts *opts, struct ibv_mr **mr)
{
	struct error error;

	return api_result(__func__, open_region(session, name, opts, mr, &error), &error);
}

static int release_region(struct ibv_mr *mr, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(mr, OBJECT_REGION, error);

	if (!session)
		return -error->errnum;

	struct region *region = container_of(mr, struct region, mr);
	struct mapping *mapping = region->mapping;

	if (mw_check_unbound(&region->object, error) < 0)
		return -error->errnum;
	mapping_begin_release(mapping);
	int result = session_destroy(&region->object, region_patience_ms(mr->length), error);
	bool gone = object_is_gone(result, error);
	if (gone) {
		region->mapping = NULL;
		free_region(&region->object);
	}
	/* Unmapping can be slow, and need not hold up the session's other threads. */
	session_leave(&session);
	mapping_end_release(mapping, gone);
	return result;
}

int rbk_region_release(struct ibv_mr *mr)
{
	struct error error;

	return api_result(__func__, release_region(mr, &error), &error);
}

static int delete_region(struct rbk_session *handle, const char *name, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct call call = { .session = session, .expect = RBK__REPLY__BODY_DONE };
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
