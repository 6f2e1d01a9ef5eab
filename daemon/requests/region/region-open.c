/*
 * Creating and opening regions. Either gives the session a hold, in these steps:
 *
 *   check the request; open the device; find or make the region; take the hold; pin; reply
 *
 * While a call waits, the region may change or end. So the third step starts afresh after each
 * wait, and the hold is taken at once after a run of it that had nothing to wait for.
 */
#include "daemon/base/random.h"
#include "daemon/memory/dmabuf.h"
#include "daemon/memory/memory-source.h"
#include "daemon/region/pin.h"
#include "daemon/region/share.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/region/region.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/passed-fd.h"
#include "proto/access.h"
#include "proto/text.h"

struct state {
	const Rbk__CreateRegion *create; /* NULL for an open */
	struct region_plan plan;	 /* of a create */
	struct session_device *device;	 /* NULL for no keys */
	struct region *region;
	struct hold_terms terms;
};

static int passed_fd(const struct call *call)
{
	return call->passed ? call->passed->fd : -1;
}

static int check_create(struct call *call)
{
	const Rbk__CreateRegion *request = call->request->create_region;
	uint32_t access = request->rights_case ? request->access : RBK_ACCESS_DEFAULT;
	struct error *error = &call->error;
	struct state *state = call->state;

	if ((request->keep || request->reopen) && !*request->name)
		return error_set(
			error, RBK_E_BAD_NAME, "name",
			"a kept region needs a name, to be opened and deleted by; give it one");
	if (*request->name && name_check(request->name, "name", error) < 0)
		return error_result(error);
	if (request->linger_ms && (!request->keep || request->linger_ms > DURATION_MAX_MS))
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "linger_ms", request->linger_ms,
				   DURATION_MAX_MS,
				   "a linger time is for a kept region, and of at most ten years");
	if (request->reopen && (request->import_fd || request->dmabuf))
		return error_set(error, RBK_E_INVALID_ARGUMENT, "reopen",
				 "an import cannot reopen a region; open it by name");
	if (access_check_region(access, error) < 0 ||
	    session_check_access(call->session, access, error) < 0)
		return error_result(error);
	state->create = request;
	state->plan.uid = call->session->identity.credentials.uid;
	state->plan.name = request->name;
	state->plan.access = access;
	state->terms.exclusive = request->exclusive;
	state->terms.dmabuf = request->dmabuf;
	if (request->dmabuf)
		return STEP_NEXT;
	return memory_from_request(&state->plan.memory, request, access, passed_fd(call), error);
}

/* The device comes first: programs pass a bad fd to learn whether it takes dma-bufs at all. */
static int plan_dmabuf(struct call *call, const struct device *device, struct region_plan *plan)
{
	const Rbk__CreateRegion *request = call->request->create_region;
	struct error *error = &call->error;

	if (request->page_size || request->numa_node)
		return error_set(error, RBK_E_INVALID_ARGUMENT,
				 request->page_size ? "page_size" : "numa_node",
				 "a dma-buf has its own page size and placement; leave them out");
	if (registration_check_dmabuf(device, error) < 0 ||
	    memory_from_dmabuf(&plan->memory, passed_fd(call), request->offset, request->length,
			       plan->access, error) < 0)
		return error_result(error);
	plan->block.start = round_down(request->iova, plan->memory.page_size);
	return dmabuf_check_iova(&plan->memory, request->iova, error);
}

static int open_device_to_create(struct call *call)
{
	struct state *state = call->state;
	int result = session_pd_open_device(call, state->create->pd, state->create->device,
					    &state->device);

	if (result)
		return result;

	const struct device *device = state->device->context->dev.device;
	if (state->create->dmabuf && plan_dmabuf(call, device, &state->plan) < 0)
		return error_result(&call->error);
	return registration_check_device(device, state->plan.memory.length, state->plan.access,
					 &call->error);
}

/* For a region that exists: checks the terms, and readies the PD with any earlier keys. */
static int prepare_to_hold(struct call *call, struct region *region)
{
	struct state *state = call->state;
	struct session_pd *pd = state->terms.pd;
	int result = region_check_terms(call, region, &state->terms);

	if (result || !pd)
		return result;
	result = session_pd_prepare(call, pd, state->terms.fresh_rkey ? NULL : region);
	return result || state->terms.fresh_rkey ? result : unheld_fetch(call, region, pd->pd);
}

static int make_region(struct call *call)
{
	struct state *state = call->state;
	int result = session_pd_prepare(call, state->terms.pd, NULL);

	if (result)
		return result;

	state->plan.made_by = call->session->identity.origin;

	struct region *region = region_new(call->session->domain, &state->plan, &call->error);
	if (!region)
		return error_result(&call->error);
	audit(call->session, region->domain, "region-created", region->id, region->name);
	region->creator = call->session->id;
	region->origin = call->id;
	if (call->passed) {
		region->memory.fd = take_fd(&call->passed->fd);
		region->has_memory = true;
	}
	state->region = region;
	state->terms.created = true;
	state->terms.fresh_rkey = false;
	return STEP_NEXT;
}

static int find_or_make_region(struct call *call)
{
	struct state *state = call->state;
	const Rbk__CreateRegion *request = state->create;
	struct region *region = state->region = region_find(call->session->domain, request->name);

	if (session_pd_find(call, request->pd, state->device, &state->terms.pd) < 0)
		return error_result(&call->error);
	if (!region)
		return make_region(call);
	/* If only a dead holder keeps it, the name is about to come free. */
	if (region_await_holders(call, region))
		return STEP_REPEAT;
	/* The daemon before this one may have made it for this very request. */
	state->terms.created = call->is_replay && request->keep &&
			       region->creator == call->session->id && region->origin == call->id;
	state->terms.fresh_rkey = request->fresh_rkey;
	if (!request->reopen && !state->terms.created)
		return error_set(&call->error, RBK_E_NAME_TAKEN, "name",
				 "domain %s already has a region \"%s\"", region->domain->name,
				 request->name);
	if (region_check_match(region, &state->plan, &call->error) < 0)
		return error_result(&call->error);
	return prepare_to_hold(call, region);
}

/* Saves the region and the hold, and replies. If that fails, the region is left as it was. */
static int grant(struct call *call)
{
	const Rbk__CreateRegion *create = ((struct state *)call->state)->create;
	struct hold *hold = call->object;
	struct registration *registration = hold->registration;
	struct region *region = hold->region;
	bool was_kept = region->kept;
	uint64_t linger_before_ms = region->linger_ms;
	bool changes =
		create && create->keep && (!was_kept || linger_before_ms != create->linger_ms);

	if (changes) {
		region->kept = true;
		region->linger_ms = create->linger_ms;
	}
	if ((!changes && region->slot) || region_persist(region, &call->error) == 0) {
		if (registration &&
		    (!registration->slot || registration->program != call->session->program)) {
			registration->program = call->session->program;
			registration_save(registration);
		}
		if (object_created(call) < 0 || hold_reply(call, hold) == 0)
			return STEP_LAST;
	}
	if (changes) {
		region->kept = was_kept;
		region->linger_ms = linger_before_ms;
		region_persist(region, &(struct error){ 0 });
	}
	hold_undo(hold, &call->pending);
	return STEP_LAST;
}

/* The pinning waits until the old keys are gone, so their peers are out by the reply. */
static void forget_keys(struct call *call, struct region *region)
{
	list_for_each(struct registration, registration, &region->registrations, link)
		if (registration->context->domain == region->domain)
			registration_destroy(registration, &call->pending);
	region->generation = random_number();
	region_save(region);
}

/* It replies at once, unless the region must first be registered in the PD. */
static int take_hold(struct call *call)
{
	struct state *state = call->state;
	struct region *region = state->region;
	struct hold *hold = hold_new(call->session, region, 0, &state->terms, &call->error);

	if (!hold) {
		region_collect(region, &call->pending);
		return error_result(&call->error);
	}
	call->object = hold;
	if (!hold_is_guest(hold))
		region_stop_lingering(region);
	if (!hold->pd)
		return grant(call);

	struct registration *registration = registration_in_pd(region, hold->pd->pd);
	if (registration && !state->terms.fresh_rkey) {
		hold_use(hold, registration);
		return grant(call);
	}
	if (session_check_access(call->session, hold_access(hold), &call->error) < 0 ||
	    !(registration = registration_new(region, hold->pd->pd, 0, region->memory.length,
					      hold_access(hold), &call->error))) {
		object_destroy(&hold->object, &call->pending);
		return error_result(&call->error);
	}
	if (state->terms.fresh_rkey)
		forget_keys(call, region);
	registration->generation = region->generation;
	hold_use(hold, registration);
	if (!region->has_memory)
		pin_prepare_first(registration);
	if (state->create && state->create->report_progress)
		call_report_progress(call, region->memory.length);
	region_begin_pinning(call, region);
	return STEP_NEXT;
}

static int pin(struct call *call)
{
	struct hold *hold = call->object;

	return pin_pages(hold->registration, &call->progress, &call->error);
}

static int reply(struct call *call)
{
	struct hold *hold = call->object;
	struct region *region = hold->region;

	region->has_memory = true;
	if (call_failed(call) || call->pending.failure || call_check_wanted(call) < 0 ||
	    registration_publish(hold->registration, &call->error) < 0) {
		registration_destroy(hold->registration, &call->pending);
		hold->registration = NULL;
		object_destroy(&hold->object, &call->pending);
	} else {
		list_append(&region->registrations, &hold->registration->link);
		grant(call);
	}
	region_resume(region, &call->pending);
	return STEP_LAST;
}

static bool reply_again(struct call *call)
{
	session_for_each(struct hold, hold, call->session, &hold_type)
		if (hold->object.origin == call->id && hold->object.slot) {
			hold_reply(call, hold);
			return true;
		}
	return false;
}

const struct handler create_region_handler = {
	.steps = { STEP(check_create), STEP(open_device_to_create), STEP(find_or_make_region),
		   STEP(take_hold), WORKER_STEP(pin, reply) },
	.state_size = sizeof(struct state),
	.answer_replay = reply_again,
};

/* NULL, with the call's error filled, if there is none. One that is not shared counts as none. */
static struct region *look_up(struct call *call)
{
	const Rbk__OpenRegion *request = call->request->open_region;
	struct domain *domain = call->session->domain;
	struct domain *owner = *request->owner ? domain_find_by_name(request->owner) : domain;
	bool by_id = request->id && !*request->name;
	struct region *region = by_id	? registry_find(&regions, request->id)
				: owner ? region_find(owner, request->name)
					: NULL;

	if (region && (region->domain == domain || share_for(region, domain)))
		return region;
	if (by_id)
		call_bad_handle(call, "region", request->id);
	else if (owner == domain)
		region_find_own(call, request->name);
	else if (name_check(request->name, "name", &call->error) == 0 &&
		 name_check(request->owner, "owner", &call->error) == 0)
		error_set(&call->error, RBK_E_NO_SUCH_REGION, "name",
			  "domain %s shares no region \"%s\" with domain %s; ask its owner to "
			  "share it",
			  request->owner, request->name, domain->name);
	return NULL;
}

static int check_open(struct call *call)
{
	const Rbk__OpenRegion *request = call->request->open_region;
	struct state *state = call->state;

	/* No device is opened for a region that is not there. */
	if (!look_up(call))
		return error_result(&call->error);
	if (request->no_keys && (request->fresh_rkey || request->pd))
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "flags",
				 "a region that is opened without keys has no PD and no rkey to "
				 "renew; leave one or the other out");
	state->terms.exclusive = request->exclusive;
	state->terms.read_only = request->read_only;
	state->terms.fresh_rkey = request->fresh_rkey;
	state->terms.dmabuf = request->dmabuf;
	return request->no_keys ? STEP_SKIP : STEP_NEXT;
}

static int open_device(struct call *call)
{
	const Rbk__OpenRegion *request = call->request->open_region;
	struct state *state = call->state;

	return session_pd_open_device(call, request->pd, request->device, &state->device);
}

static int find_region(struct call *call)
{
	struct state *state = call->state;

	state->region = look_up(call);
	if (!state->region ||
	    (state->device && session_pd_find(call, call->request->open_region->pd, state->device,
					      &state->terms.pd) < 0))
		return error_result(&call->error);
	if (region_await_holders(call, state->region))
		return STEP_REPEAT;
	return prepare_to_hold(call, state->region);
}

const struct handler open_region_handler = {
	.steps = { STEP(check_open), STEP(open_device), STEP(find_region), STEP(take_hold),
		   WORKER_STEP(pin, reply) },
	.state_size = sizeof(struct state),
	.answer_replay = reply_again,
};
