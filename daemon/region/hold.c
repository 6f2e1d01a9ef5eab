#include "daemon/region/hold.h"

#include <fcntl.h>

#include "daemon/region/save.h"
#include "daemon/region/share.h"
#include "daemon/region/unheld.h"
#include "daemon/region/window.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/ending.h"
#include "proto/access.h"

struct registry holds;

struct hold *hold_new(struct session *session, struct region *region, uint64_t id,
		      struct error *error)
{
	struct hold *hold = calloc(1, sizeof(*hold));

	if (!hold || registry_add(&holds, hold, &id) < 0) {
		free(hold);
		error_no_memory(error);
		return NULL;
	}
	hold->id = id;
	if (charge_take(&hold->charge, session->domain, COST([RESOURCE_HOLDS] = 1), error) < 0) {
		registry_remove(&holds, hold->id);
		free(hold);
		return NULL;
	}
	hold->session = session;
	hold->region = region;
	list_init(&hold->windows);
	list_append(&session->holds, &hold->session_link);
	list_append(&region->holds, &hold->region_link);
	region->hold_count++;
	region->guest_count += hold_is_guest(hold);
	session->hold_count++;
	return hold;
}

static void note_holder(struct registration *registration, const struct session *session)
{
	registration->session = session->id;
	registration->pid = session->identity.credentials.pid;
}

void hold_use(struct hold *hold, struct session_pd *pd, struct registration *registration)
{
	hold->pd = pd;
	pd->users++;
	hold->registration = registration;
	registration->holds++;
	note_holder(registration, hold->session);
	list_remove(&registration->unheld_link);
}

void hold_make_onlooker(struct hold *hold)
{
	hold->is_onlooker = !hold_is_guest(hold);
	hold->region->onlooker_count += hold->is_onlooker;
}

/* Whether the program still holds the keys that it got first. */
static bool has_elder(const struct registration *registration)
{
	list_for_each(struct registration, other, &registration->region->registrations, link) {
		if (other == registration)
			break;
		if (other->holds && other->context == registration->context &&
		    other->program == registration->program)
			return true;
	}
	return false;
}

/*
 * Each program's keys stay for its next run, and those of every holder that died. A guest's would
 * be a charge that it cannot shed.
 */
static void leave_registration(const struct hold *hold, struct completion_counter *pending)
{
	struct registration *registration = hold->registration;
	const struct region *region = hold->region;
	bool died = hold->session->ending && !hold->session->goodbye_id;

	note_holder(registration, hold->session);
	if (hold_is_guest(hold) || registration->context->dev.device->failed ||
	    (!region->kept && region->hold_count == region->guest_count) ||
	    (!died && !registration->pd->name && has_elder(registration))) {
		registration_destroy(registration, pending);
		return;
	}
	if (!died)
		unheld_prune(registration, pending);
	if (registration->holder_died != died) {
		registration->holder_died = died;
		save_registration(registration);
	}
	unheld_keep(registration, pending);
}

void hold_make_exclusive(struct hold *hold)
{
	hold->exclusive = true;
	hold->region->exclusive = hold;
}

void hold_destroy(struct hold *hold, struct completion_counter *pending)
{
	pending = ending_begin(hold->session, hold->id, pending);
	record_drop(&hold->slot);
	registry_remove(&holds, hold->id);
	list_remove(&hold->session_link);
	list_remove(&hold->region_link);
	hold->region->hold_count--;
	hold->region->guest_count -= hold_is_guest(hold);
	hold->region->onlooker_count -= hold->is_onlooker;
	hold->session->hold_count--;
	if (hold->region->exclusive == hold)
		hold->region->exclusive = NULL;
	list_for_each(struct window, window, &hold->windows, link)
		window_destroy(window, pending);
	registration_destroy(hold->alias, pending);
	if (hold->registration && --hold->registration->holds == 0)
		leave_registration(hold, pending);
	if (hold->pd)
		hold->pd->users--;
	region_collect(hold->region, pending);
	charge_refund(&hold->charge);
	free(hold);
	counter_done(pending);
}

void hold_let_go(struct hold *hold, bool cleanly, struct completion_counter *pending)
{
	/* A guest that ends well has not repaired what the owner left. */
	if (!hold->read_only && !(cleanly && hold_is_guest(hold)))
		region_note_ending(hold->region, cleanly);
	hold_destroy(hold, pending);
}

void hold_undo(struct hold *hold, struct completion_counter *pending)
{
	if (hold->created && hold->region->hold_count == 1)
		hold->region->kept = false;
	hold_destroy(hold, pending);
}

void hold_take_away(struct hold *hold, const struct error *reason,
		    struct completion_counter *pending)
{
	list_for_each(struct window, window, &hold->windows, link) {
		window->tell_client = true;
		window->revoked = reason->code == RBK_E_REVOKED;
	}
	session_notify(hold->session, RBK__EVENT__KIND__REGION_REVOKED, hold->id, reason);
	hold_destroy(hold, pending);
}

int hold_find(struct call *call, uint64_t id, struct hold **result)
{
	struct hold *hold = registry_find(&holds, id);

	if (!hold || hold->session != call->session)
		return call_bad_handle(call, "region", id);
	if (hold->region->busy)
		return call_wait(call, &hold->region->waiters);
	*result = hold;
	return 0;
}

int hold_find_with_keys(struct call *call, uint64_t id, struct hold **result)
{
	int found = hold_find(call, id, result);

	if (found || (*result)->pd)
		return found;
	return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "mr",
			 "the region was opened without keys; get some with rbk_region_register()");
}

bool hold_may_only_read(const struct hold *hold)
{
	if (!hold_is_guest(hold))
		return false;

	const struct share *share = share_for(hold->region, hold->session->domain);
	return !share || !share->writable;
}

uint32_t hold_access(const struct hold *hold)
{
	uint32_t access = hold->region->access;

	if (!hold_is_guest(hold))
		return access;
	access &= hold->session->domain->policy.allow_access | ACCESS_MODES;
	if (hold_may_only_read(hold) || !(access & IBV_ACCESS_LOCAL_WRITE))
		access &= ~(uint32_t)ACCESS_WRITING;
	/* A bound window would stop the owner from taking the registration back. */
	return access & ~(uint32_t)IBV_ACCESS_MW_BIND;
}

static int reply_with_memfd(struct call *call, const struct hold *hold, Rbk__Reply *reply)
{
	const struct memory *memory = &hold->region->memory;

	if (memory->fd < 0)
		return memory_refuse_lost(&call->error);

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
		reply.device = hold->pd->session_device->name;
		reply.pd = session_pd_wire_id(hold->pd);
		reply.pd_handle = registration->pd->dev.handle;
	}
	reply.id = region->id;
	reply.hold = hold->id;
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
	return reply_with_memfd(call, hold, &REPLY(REGION, region, &reply));
}

static int handle_release_region(struct call *call)
{
	struct hold *hold = NULL;
	int result = ending_await(call, call->request->release_region->id);

	if (result == 0)
		result = hold_find(call, call->request->release_region->id, &hold);
	if (result)
		return result;

	const struct window *window = list_first(&hold->windows, struct window, link);
	if (window)
		return error_limit(&call->error, RBK_E_IN_USE, "region", window->id, 0,
				   "the region is held by window %" PRIu64 " (%" PRIu64
				   " bytes at offset %" PRIu64 ")%s; revoke its windows first",
				   window->id, window->registration->length,
				   window->registration->offset,
				   window->link.next == &hold->windows ? "" : " and more");
	if (call->request->release_region->unused)
		hold_undo(hold, &call->pending);
	else
		hold_let_go(hold, true, &call->pending);
	return 0;
}

const struct handler release_region_handler = { .steps = { STEP(handle_release_region) } };

static int handle_get_region_fd(struct call *call)
{
	Rbk__Empty done = RBK__EMPTY__INIT;
	struct hold *hold = NULL;
	int result = hold_find(call, call->request->get_region_fd->id, &hold);

	return result ? result : reply_with_memfd(call, hold, &REPLY(DONE, done, &done));
}

const struct handler get_region_fd_handler = { .steps = { STEP(handle_get_region_fd) } };

static int pin_alias(struct call *call)
{
	struct hold *hold = call->object;

	return registration_pin(hold->alias, &call->progress, &call->error);
}

static void alias_pinned(struct call *call)
{
	struct hold *hold = call->object;
	Rbk__Keys keys;

	if (call_failed(call) || registration_publish(hold->alias, &call->error) < 0) {
		registration_destroy(hold->alias, &call->pending);
		hold->alias = NULL;
	} else {
		save_hold(hold);
		keys_to_wire(hold->alias, &keys);
		CALL_REPLY(call, -1, KEYS, keys, &keys);
	}
	region_resume(hold->region, NULL);
}

static int handle_alias_region(struct call *call)
{
	const Rbk__AliasRegion *request = call->request->alias_region;
	struct hold *hold = NULL;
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
	hold->region->busy = true;
	call->object = hold;
	call_run(call, &hold->region->serial_queue, pin_alias, alias_pinned);
	return 0;
}

const struct handler alias_region_handler = { .steps = { STEP(handle_alias_region) } };
