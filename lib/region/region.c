#include "lib/region/region.h"

#include <inttypes.h>
#include <string.h>

#include "lib/core/lifecycle.h"
#include "lib/region/marks.h"

static void release_region(void *self)
{
	struct region *region = self;

	pd_put(region->mr.pd);
	mapping_put(region->mapping);
	marks_remove(region->marks);
}

struct rbk_session *region_enter(const struct ibv_mr *mr, struct error *error)
{
	struct rbk_session *session = session_enter(mr, &region_type, error);

	if (!session || !region_of(mr)->is_own_memory)
		return session;
	session_leave(&session);
	error_set(error, RBK_E_UNSUPPORTED, "mr",
		  "the MR is of the program's own memory, and this call needs a region; "
		  "make one with rbk_region_create(), or call rbk_memory_register() again");
	return NULL;
}

static void use_keys(struct region *region, const Rbk__Keys *keys)
{
	region->mr.handle = keys->handle;
	region->mr.lkey = keys->lkey;
	region->mr.rkey = keys->rkey;
}

static uint32_t flags_of(const Rbk__Region *wire)
{
	return (wire->kept ? RBK_REGION_KEEP : 0U) | (wire->read_only ? RBK_REGION_READ_ONLY : 0U) |
	       (wire->created ? RBK_REGION_CREATED : 0U) |
	       (wire->unclean ? RBK_REGION_UNCLEAN : 0U) |
	       (wire->durable ? RBK_REGION_DURABLE : 0U);
}

static struct region *new_region(struct rbk_session *session, const Rbk__Region *wire,
				 struct error *error)
{
	size_t name_size = strlen(wire->name) + 1;
	struct region *region =
		object_new(session, &region_type, sizeof(*region) + name_size, error);

	if (!region)
		return NULL;
	region->object.id = wire->hold;
	region->object.slow = region_is_large(wire->length);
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
	region->flags = flags_of(wire);
	region->best_effort = wire->best_effort;
	region->page_size = wire->page_size;
	memcpy(region->name, wire->name, name_size);
	region->mr.length = wire->length;
	use_keys(region, wire->keys);
	return region;
}

static struct region_request *request_of(struct call *call)
{
	return container_of(call, struct region_request, call);
}

static int take_alias(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct region *region = request_of(call)->region;

	use_keys(region, reply->keys);
	return object_add(&region->object, &call->error);
}

static int ask_for_alias(struct region_request *request, const struct region *region)
{
	Rbk__AliasRegion *alias = MESSAGE(AliasRegion, alias_region, .hold = region->object.id,
					  .address = (uintptr_t)region->mr.addr);
	struct call *call = &request->call;

	call->expect = RBK__REPLY__BODY_KEYS;
	call->expect_fds = 0;
	call->on_reply = take_alias;
	return call_submit(call, REQUEST(ALIAS_REGION, alias_region, alias));
}

static int place(struct region_request *request, struct region *region, const Rbk__Region *wire,
		 int fd)
{
	struct rbk_session *session = request->call.session;
	struct error *error = &request->call.error;
	const struct region *other = request->same_memory;

	if (request->flags & RBK_REGION_DMABUF) {
		region->mr.addr = (void *)(uintptr_t)wire->address;
	} else if (other && other->descriptor.address == wire->address &&
		   other->mr.length == wire->length &&
		   !(other->flags & RBK_REGION_READ_ONLY) == !wire->read_only) {
		region->mapping = mapping_hold(other->mapping);
		region->mr.addr = other->mr.addr;
	} else {
		region->mapping = mapping_get(wire, fd, session->daemon, &region->mr.addr, error);
	}
	if (!region->mapping && !(request->flags & RBK_REGION_DMABUF))
		return error_result(error);
	if (request->flags & RBK_REGION_SAME_ADDRESS && !region_is_at_own_address(region))
		return error_limit(error, RBK_E_ADDRESS_TAKEN, "address", wire->address, 0,
				   "the region's address %#" PRIx64 " is not free in this process",
				   wire->address);
	if (request->flags & RBK_REGION_NO_KEYS)
		return object_add(&region->object, error);
	region->device = device_get(session, wire->device, error);
	if (!region->device)
		return error_result(error);

	struct pd *pd = pd_from_wire(region->device, wire->pd);
	if (!pd)
		return reply_malformed(error, "names a PD that the session does not have");
	region->mr.context = &region->device->context;
	region->mr.pd = pd_get(pd);
	region->mr.pd->handle = wire->pd_handle;
	if (!region_is_at_own_address(region))
		return ask_for_alias(request, region);
	return object_add(&region->object, error);
}

static int take_region(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct region_request *request = request_of(call);

	if (!reply->region->keys)
		return reply_malformed(&call->error, "lacks the region's keys");
	if (reply->region->length < request->length)
		return reply_malformed(&call->error, "gives a shorter region than was asked for");
	if (request->pool && reply->region->read_only)
		return reply_malformed(&call->error, "gives a pool memory that it cannot write");

	struct region *region = new_region(call->session, reply->region, &call->error);
	if (!region)
		return error_result(&call->error);
	region->pool = request->pool;
	region->flags |=
		request->flags & (RBK_REGION_EXCLUSIVE | RBK_REGION_NO_KEYS | RBK_REGION_DMABUF);

	int result = place(request, region, reply->region, fds->fd[0]);
	if (result < 0)
		object_free(&region->object);
	else
		request->region = region;
	return result;
}

void region_discard(struct region *region)
{
	struct rbk_session *session = region->object.session;
	uint64_t hold = region->object.id;

	object_free(&region->object);
	reply_discard(session, &region_type, hold);
}

static void end_request(struct call *call, const Rbk__Reply *reply)
{
	struct region_request *request = request_of(call);

	if (call->result < 0 && request->region) {
		region_discard(request->region);
		request->region = NULL;
	}
	if (!call->event)
		return;
	events_drop(call->session, &request->progress);
	call->event->public.mr = request->region ? &request->region->mr : NULL;
	call_report(call, request->region ? &request->region->object.events : NULL,
		    RBK_EVENT_REGION_FAILED, "rbk_region_create_async");
}

struct region_request *region_async_request(struct call *call)
{
	return call->on_done == end_request && call->event ? request_of(call) : NULL;
}

struct region_request region_request_init(struct rbk_session *session, uint32_t flags,
					  uint64_t length)
{
	return (struct region_request){
		.call = *CALL(session, REGION, .expect_fds = !(flags & RBK_REGION_DMABUF),
			      .on_reply = take_region, .on_done = end_request,
			      .slow = region_is_large(length)),
		.length = length == RBK_TO_END ? 0 : length,
		.flags = flags,
	};
}

int region_request_run(struct region_request *request, Rbk__Request *wire, struct ibv_mr **mr,
		       struct error *error)
{
	if (api_require(mr, "mr", error) < 0 || call_run(&request->call, wire, error) < 0)
		return error_result(error);
	if (request->region->device)
		device_await(request->call.session, request->region->device);
	*mr = &request->region->mr;
	return 0;
}

/* Such a hold is not yet among the session's objects. */
static struct region *find_waiting_for_alias(struct rbk_session *session, uint64_t id)
{
	for (struct call *call = session->transport.pending; call; call = call->hh.next)
		if (call->on_reply == take_alias && request_of(call)->region->object.id == id)
			return request_of(call)->region;
	return NULL;
}

static void take_new_keys(struct rbk_session *session, const Rbk__Event *wire)
{
	struct region *known = object_find(session, &region_type, wire->object);
	struct region *region = known ? known : find_waiting_for_alias(session, wire->object);

	if (!region || !wire->keys)
		return;
	region->descriptor.rkey = wire->keys->rkey;
	region->descriptor.generation = wire->generation;
	region->handle = wire->keys->handle;
	region->lkey = wire->keys->lkey;
	use_keys(region, wire->alias_keys ? wire->alias_keys : wire->keys);
	if (known)
		events_report(&region->object,
			      EVENT(REGION_REKEYED, .mr = &region->mr, .pool = region->pool), NULL);
}

static void take_revocation(struct rbk_session *session, const Rbk__Event *wire)
{
	struct region *region = object_find(session, &region_type, wire->object);
	struct error error;

	if (!region)
		return;
	region_set_revoked(&region->mr);
	events_report(&region->object,
		      EVENT(REGION_REVOKED, .mr = &region->mr, .pool = region->pool),
		      reply_read_error(&error, wire->error, RBK_E_REVOKED));
}

static void take_restart(void *self)
{
	struct region *region = self;
	struct error error;

	if (!region->ends_with_daemon)
		return;
	region->object.dead = true;
	region_set_revoked(&region->mr);
	error_set(&error, RBK_E_RESTARTED, NULL,
		  "the MR did not survive the daemon's restart; release it, and register the "
		  "memory again");
	events_report(&region->object, EVENT(REGION_REVOKED, .mr = &region->mr), &error);
}

static void take_progress(struct rbk_session *session, const Rbk__Event *wire)
{
	struct call *call;

	HASH_FIND(hh, session->transport.pending, &wire->object, sizeof(wire->object), call);
	if (!call || !region_async_request(call))
		return;

	struct event *event =
		event_make(EVENT(REGION_PROGRESS, .user_data = call->event->public.user_data,
				 .bytes_done = wire->bytes_done, .bytes_total = wire->bytes_total));
	if (!event)
		return;
	events_drop(session, &request_of(call)->progress);
	events_push(session, event, &request_of(call)->progress);
}

const struct object_type region_type = {
	.argument = "mr",
	.noun = "region",
	.offset = offsetof(struct region, object),
	.reply = RBK__REPLY__BODY_REGION,
	.id_offset = offsetof(Rbk__Region, hold),
	.destroy_request = RBK__REQUEST__BODY_RELEASE_REGION,
	.gives_access = true,
	.release = release_region,
	.on_restart = take_restart,
	.on_event[RBK__EVENT__KIND__REGION_REKEYED] = take_new_keys,
	.on_event[RBK__EVENT__KIND__REGION_REVOKED] = take_revocation,
	.on_event[RBK__EVENT__KIND__PROGRESS] = take_progress,
	/* On a relayed adapter, an MR inside a region is a window to the daemon. */
	.on_event[RBK__EVENT__KIND__WINDOW_REKEYED] = take_new_keys,
	.on_event[RBK__EVENT__KIND__WINDOW_ENDED] = take_revocation,
};
