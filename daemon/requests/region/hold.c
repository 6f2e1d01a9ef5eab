/* The requests about a region that the session already holds. */
#include <fcntl.h>

#include "daemon/memory/dmabuf.h"
#include "daemon/region/own-mr.h"
#include "daemon/region/pin.h"
#include "daemon/region/window.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/region/region.h"

int hold_find(struct call *call, uint64_t id, struct hold **hold)
{
	*hold = object_find(call, &hold_type, id);
	return *hold ? region_await_idle(call, (*hold)->region) : error_result(&call->error);
}

int hold_find_with_keys(struct call *call, uint64_t id, struct hold **hold)
{
	int result = hold_find(call, id, hold);

	if (result || (*hold)->pd)
		return result;
	return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "mr",
			 "the region was opened without keys; get some with rbk_region_register()");
}

static int reply_with_memfd(struct call *call, const struct hold *hold, Rbk__Reply *reply)
{
	const struct memory *memory = &hold->region->memory;

	if (memory->fd < 0)
		return memory_refuse_lost(&call->error);
	/* Its fd cannot be narrowed, neither to reading nor to a range. */
	if (memory->is_dmabuf && hold_is_guest(hold) &&
	    (hold_may_only_read(hold) || !dmabuf_is_whole(memory)))
		return error_set(&call->error, RBK_E_PERMISSION, "mr",
				 "another domain gets a dma-buf's fd only if the share is writable "
				 "and the region is all of the dma-buf; use its keys");

	/* One that chooses to read gets the usual fd: an import's mode may forbid reopening. */
	if (!hold_may_only_read(hold))
		return call_reply_with_fds(call, reply, &(struct wire_fds){ 1, { memory->fd } });

	CLEANUP(close_fd) int narrowed = memory_reopen(memory, O_RDONLY);
	if (narrowed < 0)
		return error_system(&call->error, errno, "open the region read-only");
	return call_reply_with_fds(call, reply, &(struct wire_fds){ 1, { narrowed } });
}

int hold_reply(struct call *call, const struct hold *hold)
{
	const struct region *region = hold->region;
	Rbk__Region reply = RBK__REGION__INIT;
	const struct registration *registration = hold->registration;
	Rbk__Keys keys = RBK__KEYS__INIT;

	if (registration) {
		keys_to_wire(registration, &keys);
		reply.device = hold->object.device->name;
		reply.pd = session_pd_wire_id(hold->pd);
		reply.pd_handle = registration->pd->dev.handle;
	}
	reply.id = region->id;
	reply.hold = hold->object.id;
	if (region->name)
		reply.name = region->name;
	reply.address = region_address(region);
	reply.length = region->memory.length;
	reply.offset = region->memory.offset;
	reply.page_size = region->memory.page_size;
	reply.access = registration ? registration->access : hold_access(hold);
	reply.keys = &keys;
	reply.generation = registration ? registration->generation : region->generation;
	reply.kept = region->kept;
	reply.read_only = region->memory.read_only || hold->read_only;
	reply.created = hold->created;
	reply.unclean = region->unclean;
	reply.durable = region_is_durable(region);
	reply.best_effort = region->access & IBV_ACCESS_RELAXED_ORDERING;
	if (region->memory.is_dmabuf)
		return CALL_REPLY(call, -1, REGION, region, &reply);
	return reply_with_memfd(call, hold, &REPLY(REGION, region, &reply));
}

static int send_fd(struct call *call)
{
	Rbk__Empty done = RBK__EMPTY__INIT;
	struct hold *hold;
	int result = hold_find(call, call->request->get_region_fd->id, &hold);

	return result ? result : reply_with_memfd(call, hold, &REPLY(DONE, done, &done));
}

const struct handler get_region_fd_handler = { .steps = { STEP(send_fd) } };

static int release_own_mr(struct call *call, const Rbk__Target *target)
{
	int result = object_find_to_destroy(call, &own_mr_type, target->id);
	struct own_mr *mr = call->object;

	if (result)
		return result;
	mr->is_unused = target->unused;
	object_destroy(&mr->object, &call->pending);
	return STEP_NEXT;
}

static int release(struct call *call)
{
	const Rbk__Target *target = call->request->release_region;

	if (registry_find(&own_mrs, target->id))
		return release_own_mr(call, target);
	if (registry_find(&windows, target->id))
		return object_find_and_destroy(call, &window_type, target->id);

	int result = object_find_to_destroy(call, &hold_type, target->id);
	struct hold *hold = call->object;

	if (result || (result = region_await_idle(call, hold->region)))
		return result;

	const struct window *window = list_first(&hold->windows, struct window, link);
	if (window)
		return error_limit(&call->error, RBK_E_IN_USE, "region", window->object.id, 0,
				   "the region is held by window %" PRIu64 " (%" PRIu64
				   " bytes at offset %" PRIu64 ")%s; revoke its windows first",
				   window->object.id, window->registration->length,
				   window->registration->offset,
				   window->link.next == &hold->windows ? "" : " and more");
	if (target->unused) {
		hold_undo(hold, &call->pending);
	} else {
		hold_note_ending(hold, true);
		object_destroy(&hold->object, &call->pending);
	}
	return STEP_NEXT;
}

const struct handler release_region_handler = { .steps = { STEP(release) } };

static int make_alias(struct call *call)
{
	const Rbk__AliasRegion *request = call->request->alias_region;
	struct hold *hold;
	int result = hold_find_with_keys(call, request->hold, &hold);

	if (result)
		return result;

	const struct registration *shared = hold->registration;
	if (hold->alias)
		return error_set(
			&call->error, RBK_E_INVALID_ARGUMENT, "hold",
			"the hold already has a second registration; open the region again");
	if ((request->address ^ shared->address) % hold->region->memory.page_size ||
	    request->address > UINT64_MAX - shared->length)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "address",
				   request->address, 0,
				   "the region cannot be mapped at %#" PRIx64
				   "; give the address of its first byte in the client",
				   request->address);
	hold->alias = registration_new(hold->region, shared->pd, 0, shared->length, shared->access,
				       &call->error);
	if (!hold->alias)
		return error_result(&call->error);
	hold->alias->address = request->address;
	hold->alias->generation = shared->generation;
	region_begin_pinning(call, hold->region);
	call->object = hold;
	return STEP_NEXT;
}

static int pin_alias(struct call *call)
{
	return pin_pages(((struct hold *)call->object)->alias, &call->progress, &call->error);
}

/* Replies if the hold has an alias. */
static bool reply_with_alias(struct call *call)
{
	struct hold *hold = registry_find(&holds, call->request->alias_region->hold);
	Rbk__Keys keys;

	if (hold && hold->object.session == call->session && object_is_live(&hold->object) &&
	    hold->alias && hash_added(hold->alias))
		CALL_REPLY(call, -1, KEYS, keys, keys_to_wire(hold->alias, &keys));
	return call->replied;
}

static int finish_alias(struct call *call)
{
	struct hold *hold = call->object;

	if (call_failed(call) || registration_publish(hold->alias, &call->error) < 0) {
		registration_destroy(hold->alias, &call->pending);
		hold->alias = NULL;
	} else {
		hold_type.save(&hold->object);
		reply_with_alias(call);
	}
	region_resume(hold->region, NULL);
	return STEP_LAST;
}

const struct handler alias_region_handler = {
	.steps = { STEP(make_alias), WORKER_STEP(pin_alias, finish_alias) },
	.answer_replay = reply_with_alias,
};
