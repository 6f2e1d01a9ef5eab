#include "lib/region/region.h"

#include <inttypes.h>
#include <string.h>

#include "lib/core/destroy.h"
#include "lib/core/reply.h"

static void free_region(struct object *object)
{
	struct region *region = container_of(object, struct region, object);

	object_remove(object);
	pd_put(region->mr.pd);
	mapping_put(region->mapping);
	free(region);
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
	region->flags = flags_of(wire);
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

static int refuse_address(const struct region *region, struct error *error)
{
	return error_limit(error, RBK_E_ADDRESS_TAKEN, "address", region->descriptor.address, 0,
			   "the region's address %#" PRIx64 " is not free in this process",
			   region->descriptor.address);
}

static int ask_for_alias(struct acquisition *acquisition, const struct region *region)
{
	Rbk__AliasRegion alias = RBK__ALIAS_REGION__INIT;
	struct call *call = &acquisition->call;

	if (acquisition->same_address)
		return refuse_address(region, &call->error);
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
	    sibling->mr.length == wire->length &&
	    !(sibling->flags & RBK_REGION_READ_ONLY) == !wire->read_only) {
		region->mapping = mapping_hold(sibling->mapping);
		region->mr.addr = sibling->mr.addr;
	} else {
		region->mapping = mapping_get(wire, fd, session->daemon, &region->mr.addr, error);
	}
	if (!region->mapping)
		return -error->errnum;
	if (acquisition->no_keys) {
		region->flags |= RBK_REGION_NO_KEYS;
		if (acquisition->same_address && !region_is_at_own_address(region))
			return refuse_address(region, error);
		return object_add(&region->object, error);
	}
	region->device = device_get(session, wire->device, error);
	if (!region->device)
		return -error->errnum;

	struct pd *pd = pd_from_wire(region->device, wire->pd);
	if (!pd)
		return reply_malformed(error, "names a PD that the session does not have");
	region->mr.context = &region->device->context;
	region->mr.pd = pd_get(pd);
	region->mr.pd->handle = wire->pd_handle;
	if (!region_is_at_own_address(region))
		return ask_for_alias(acquisition, region);
	return object_add(&region->object, error);
}

static int take_region(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct acquisition *acquisition = container_of(call, struct acquisition, call);

	if (!reply->region->keys)
		return reply_malformed(&call->error, "lacks the region's keys");
	if (reply->region->length < acquisition->length)
		return reply_malformed(&call->error, "gives a shorter region than was asked for");
	if (acquisition->pool && reply->region->read_only)
		return reply_malformed(&call->error, "gives a pool memory that it cannot write");

	struct region *region = new_region(call->session, reply->region);
	if (!region)
		return error_no_memory(&call->error);
	region->pool = acquisition->pool;
	if (acquisition->exclusive)
		region->flags |= RBK_REGION_EXCLUSIVE;

	int result = place(acquisition, region, reply->region, fds->fd[0]);
	if (result < 0)
		free_region(&region->object);
	else
		acquisition->region = region;
	return result;
}

/* A hold that waits for its alias is not yet among the session's objects. */
static struct region *find_hold(struct rbk_session *session, uint64_t id)
{
	struct object *object = object_find(session, OBJECT_REGION, id);

	if (object)
		return container_of(object, struct region, object);
	for (struct call *call = session->transport.pending; call; call = call->hh.next) {
		struct region *region =
			call->on_reply == take_alias
				? container_of(call, struct acquisition, call)->region
				: NULL;

		if (region && region->object.id == id)
			return region;
	}
	return NULL;
}

void region_take_keys(struct rbk_session *session, const Rbk__Event *wire)
{
	struct region *region = find_hold(session, wire->object);

	if (!region || !wire->keys)
		return;
	region->descriptor.rkey = wire->keys->rkey;
	region->descriptor.generation = wire->generation;
	region->handle = wire->keys->handle;
	region->lkey = wire->keys->lkey;
	use_keys(region, wire->alias_keys ? wire->alias_keys : wire->keys);

	bool is_known = object_find(session, OBJECT_REGION, wire->object);
	struct event *event = is_known ? event_new(RBK_EVENT_REGION_REKEYED, NULL) : NULL;
	if (!event)
		return;
	event->public.mr = &region->mr;
	event->public.pool = region->pool;
	events_push(session, event, &region->object);
}

void region_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	struct object *object = object_find(session, OBJECT_REGION, wire->object);

	if (!object)
		return;

	struct region *region = container_of(object, struct region, object);
	__atomic_store_n(&region->revoked, true, __ATOMIC_RELAXED);

	struct event *event = event_new(RBK_EVENT_REGION_REVOKED, NULL);
	if (!event)
		return;
	event->public.mr = &region->mr;
	event->public.pool = region->pool;
	reply_read_error(&event->error, wire->error, RBK_E_REVOKED);
	event_set_error(event, "rbk_event_next");
	events_push(session, event, object);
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

void region_discard(struct region *region)
{
	struct rbk_session *session = region->object.session;
	uint64_t hold = region->object.id;

	free_region(&region->object);
	session_discard(session, OBJECT_REGION, hold);
}

static void end_acquisition(struct call *call)
{
	struct acquisition *acquisition = container_of(call, struct acquisition, call);

	if (call->result < 0 && acquisition->region) {
		region_discard(acquisition->region);
		acquisition->region = NULL;
	}
	events_drop(&acquisition->progress);
	if (acquisition->event)
		announce(acquisition);
}

struct acquisition *region_unawaited_acquisition(struct call *call)
{
	if (call->on_done != end_acquisition)
		return NULL;

	struct acquisition *acquisition = container_of(call, struct acquisition, call);
	return acquisition->event ? acquisition : NULL;
}

struct acquisition region_new_acquisition(struct rbk_session *session,
					  const struct rbk_region_opts *opts, uint64_t length)
{
	return (struct acquisition){
		.call = {
			.session = session,
			.expect = RBK__REPLY__BODY_REGION,
			.expect_fds = 1,
			.on_reply = take_region,
			.on_done = end_acquisition,
		},
		.progress.session = session,
		.length = length,
		.same_address = opts->flags & RBK_REGION_SAME_ADDRESS,
		.exclusive = opts->flags & RBK_REGION_EXCLUSIVE,
		.no_keys = opts->flags & RBK_REGION_NO_KEYS,
	};
}

int region_acquire(struct acquisition *acquisition, Rbk__Request *request, struct ibv_mr **mr,
		   struct error *error)
{
	if (!mr)
		return api_null("mr", error);
	if (transport_call(&acquisition->call, request, error) < 0)
		return -error->errnum;
	if (acquisition->region->device)
		device_await(acquisition->call.session, acquisition->region->device);
	*mr = &acquisition->region->mr;
	return 0;
}
