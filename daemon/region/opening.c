#include "daemon/region/opening.h"

#include "daemon/base/random.h"
#include "daemon/region/save.h"
#include "daemon/region/share.h"
#include "daemon/region/unheld.h"
#include "daemon/tenant/session-end.h"
#include "proto/text.h"

#define HOLDERS_NAMED_MAX 8
/* A crowd of holders is not a restarted program, and asking after each takes a system call. */
#define HOLDERS_EXAMINED_MAX 64

int opening_await_dead_holders(struct call *call, struct region *region)
{
	unsigned int examined = 0;

	if (region->domain != call->session->domain)
		return 0;
	list_for_each(struct hold, hold, &region->holds, region_link) {
		struct session *holder = hold->session;

		if (holder == call->session || hold_is_guest(hold))
			continue;
		/* The loop may not have got to the news of its death yet. */
		if (!holder->ending &&
		    (++examined > HOLDERS_EXAMINED_MAX || !holder->ops->is_gone(holder)))
			continue;
		return session_end_and_wait(call, holder, NULL);
	}
	return 0;
}

int opening_refuse_held(struct call *call, struct region *region, const char *remedy)
{
	uint32_t total = region->hold_count - region->guest_count;
	char holders[256] = "";
	uint32_t count = 0;

	list_for_each(struct hold, hold, &region->holds, region_link) {
		char holder[64];

		if (hold_is_guest(hold))
			continue;
		if (count++ == HOLDERS_NAMED_MAX)
			break;
		snprintf(holder, sizeof(holder), "pid %d (session %" PRIu64 ")",
			 hold->session->identity.credentials.pid, hold->session->id);
		text_append(holders, sizeof(holders), ", ", holder);
	}
	return error_limit(&call->error, RBK_E_IN_USE, "name", total, 0,
			   "region \"%s\" is held%s by %s%s; %s", region->name ? region->name : "",
			   region->exclusive ? " exclusively" : "", holders,
			   total > HOLDERS_NAMED_MAX ? " and more" : "", remedy);
}

static bool is_onlooker(const struct opening *opening)
{
	return !opening->pd && opening->read_only && !opening->exclusive;
}

/* A direct client sends its own commands to the kernel, which alone can refuse them. */
static int check_stays_read_only(struct call *call, const struct region *region,
				 const struct context *context)
{
	const struct share *share = share_for(region, call->session->domain);

	if (!share || share->writable || !context->dev.device->widens_mrs ||
	    context->dev.backend->datapath != RBK_DATAPATH_DIRECT)
		return 0;
	return error_set(&call->error, RBK_E_UNSUPPORTED, "owner",
			 "this kernel would let a direct client of %s write to a read-only share; "
			 "set datapath = relay for domain %s, or update the kernel",
			 context->dev.device->name, call->session->domain->name);
}

static int check_terms(struct call *call, struct region *region, const struct opening *opening)
{
	bool held = region->hold_count > region->guest_count + region->onlooker_count;

	if (region->has_memory && region->memory.fd < 0)
		return memory_refuse_lost(&call->error);
	if (region->domain != call->session->domain && (opening->exclusive || opening->fresh_rkey))
		return error_set(&call->error, RBK_E_PERMISSION, "flags",
				 "only domain %s can own the region exclusively or renew its rkey; "
				 "leave the flag out",
				 region->domain->name);
	if (region->domain != call->session->domain)
		return opening->pd ? check_stays_read_only(call, region,
							   opening->pd->session_device->context)
				   : 0;
	if (is_onlooker(opening))
		return 0;
	if (held && (opening->exclusive || opening->fresh_rkey))
		return opening_refuse_held(
			call, region,
			"ask for exclusive ownership or a fresh rkey when nobody holds it");
	if (region->exclusive && region->exclusive->session != call->session)
		return opening_refuse_held(call, region, "wait until it lets go");
	return 0;
}

static int save_and_reply(struct call *call, struct hold *hold)
{
	if (hold->registration &&
	    (!hold->registration->slot || hold->registration->program != call->session->program)) {
		hold->registration->program = call->session->program;
		save_registration(hold->registration);
	}
	save_hold(hold);
	return hold_reply(call, hold);
}

static void grant(struct call *call, struct hold *hold)
{
	const Rbk__Request *request = call->request;
	struct region *region = hold->region;
	bool was_kept = region->kept;
	uint64_t linger_before_ms = region->linger_ms;
	bool changed = false;
	int result = 0;

	if (request->body_case == RBK__REQUEST__BODY_CREATE_REGION &&
	    request->create_region->keep) {
		changed = !region->kept || region->linger_ms != request->create_region->linger_ms;
		region->kept = true;
		region->linger_ms = request->create_region->linger_ms;
	}
	if (changed || !region->slot)
		result = region_persist(region, &call->error);
	if (result == 0 && save_and_reply(call, hold) >= 0)
		return;
	if (changed) {
		region->kept = was_kept;
		region->linger_ms = linger_before_ms;
		region_persist(region, &(struct error){ 0 });
	}
	hold_undo(hold, &call->pending);
}

static int pin(struct call *call)
{
	struct hold *hold = call->object;
	struct region *region = hold->region;

	if (!region->has_memory &&
	    ((region->memory.fd < 0 && memory_create(&region->memory, &call->error) < 0) ||
	     memory_seal(&region->memory, &call->error) < 0))
		return error_result(&call->error);
	return registration_pin(hold->registration, &call->progress, &call->error);
}

static void pinned(struct call *call)
{
	struct hold *hold = call->object;
	struct region *region = hold->region;

	region->has_memory = true;
	if (call_failed(call) || call->pending.failure || call_check_wanted(call) < 0 ||
	    registration_publish(hold->registration, &call->error) < 0) {
		registration_destroy(hold->registration, &call->pending);
		hold->registration = NULL;
		hold_destroy(hold, &call->pending);
	} else {
		list_append(&region->registrations, &hold->registration->link);
		grant(call, hold);
	}
	region_resume(region, &call->pending);
}

/* The serial queue deregisters these before it pins the next, so old peers are out by the reply. */
static void forget_keys(struct call *call, struct region *region)
{
	list_for_each(struct registration, registration, &region->registrations, link)
		if (registration->context->domain == region->domain)
			registration_destroy(registration, &call->pending);
	region->generation = random_number();
	save_region(region);
}

/* Brings an unheld registration into the PD, if there is one and the device can move it. */
static int fetch_keys(struct call *call, struct region *region, struct pd *pd)
{
	struct registration *present = region_registration(region, pd);
	struct registration *found =
		present ? present : unheld_choose(region, pd->context, call->session->program);

	if (found && found->move)
		return unheld_await_move(call, found);
	if (present || !found)
		return 0;
	if (pd->context->dev.device->moves_mrs)
		unheld_move(found, pd, call_step_begin(call));
	else if (found->program == call->session->program)
		registration_destroy(found, call_step_begin(call));
	else
		return 0;
	return call_step_wait(call);
}

/* It may return STEP_REPEAT, but not for a region that is new. */
static int prepare(struct call *call, struct region *region, const struct opening *opening)
{
	int result = check_terms(call, region, opening);

	if (result || !opening->pd)
		return result;
	result = session_pd_prepare(call, opening->pd, opening->fresh_rkey ? NULL : region);
	return result || opening->fresh_rkey ? result : fetch_keys(call, region, opening->pd->pd);
}

int opening_start(struct call *call, struct region *region, const struct opening *opening)
{
	int result = prepare(call, region, opening);

	if (result == STEP_REPEAT)
		return result;

	struct hold *hold = result < 0 ? NULL : hold_new(call->session, region, 0, &call->error);
	if (!hold) {
		region_collect(region, &call->pending);
		return error_result(&call->error);
	}
	if (!hold_is_guest(hold))
		region_stop_lingering(region);
	hold->origin = call->id;
	hold->created = opening->created;
	hold->read_only = opening->read_only || hold_may_only_read(hold);
	if (opening->exclusive)
		hold_make_exclusive(hold);
	if (is_onlooker(opening))
		hold_make_onlooker(hold);
	if (!opening->pd) {
		grant(call, hold);
		return 0;
	}

	struct pd *pd = opening->pd->pd;
	struct registration *registration =
		opening->fresh_rkey ? NULL : region_registration(region, pd);
	if (registration) {
		hold_use(hold, opening->pd, registration);
		grant(call, hold);
		return 0;
	}
	if (session_check_access(call->session, hold_access(hold), &call->error) == 0)
		registration = registration_new(region, pd, 0, region->memory.length,
						hold_access(hold), &call->error);
	if (!registration) {
		hold_destroy(hold, &call->pending);
		return error_result(&call->error);
	}
	if (opening->fresh_rkey)
		forget_keys(call, region);
	registration->generation = region->generation;
	hold_use(hold, opening->pd, registration);
	if (!region->has_memory)
		registration_prepare_new(registration);
	if (opening->report_progress)
		call_report_progress(call, region->memory.length);
	region->busy = true;
	call->object = hold;
	call_run(call, &region->serial_queue, pin, pinned);
	return 0;
}
