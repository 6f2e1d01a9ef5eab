#include "daemon/broker/opening.h"

#include "daemon/base/random.h"
#include "daemon/broker/save.h"
#include "proto/access.h"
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
		call_wait_for_session(call, holder);
		session_end(holder, NULL);
		return CALL_WAITING;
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

static int check_terms(struct call *call, struct region *region, const struct opening *opening)
{
	bool held = region->hold_count > region->guest_count;

	if (region->has_memory && region->memory.fd < 0)
		return memory_refuse_lost(&call->error);
	if (region->domain != call->session->domain && (opening->exclusive || opening->fresh_rkey))
		return error_set(&call->error, RBK_E_PERMISSION, "flags",
				 "only domain %s can own the region exclusively or renew its rkey; "
				 "leave the flag out",
				 region->domain->name);
	if (region->domain != call->session->domain)
		return 0;
	if (held && (opening->exclusive || opening->fresh_rkey))
		return opening_refuse_held(
			call, region,
			"ask for exclusive ownership or a fresh rkey when nobody holds it");
	if (region->exclusive && region->exclusive->session != call->session)
		return opening_refuse_held(call, region, "wait until it lets go");
	return 0;
}

/* A guest gets no more than the share, the region and its own policy all allow. */
static uint32_t access_for(const struct hold *hold)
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

static void grant(struct call *call, struct hold *hold)
{
	const Rbk__Request *request = call->request;
	struct region *region = hold->region;
	bool was_kept = region->kept;
	uint64_t linger_before_ms = region->linger_ms;
	bool changed = false;

	if (request->body_case == RBK__REQUEST__BODY_CREATE_REGION &&
	    request->create_region->keep) {
		changed = !region->kept || region->linger_ms != request->create_region->linger_ms;
		region->kept = true;
		region->linger_ms = request->create_region->linger_ms;
	}
	if (changed || !region->slot)
		region_persist(region);
	if (!hold->registration->slot)
		save_registration(hold->registration);
	save_hold(hold);
	if (hold_reply(call, hold) >= 0)
		return;
	if (changed) {
		region->kept = was_kept;
		region->linger_ms = linger_before_ms;
		region_persist(region);
	}
	hold_undo(hold, &call->barrier);
}

static int pin(struct call *call)
{
	struct hold *hold = call->object;
	struct region *region = hold->region;

	if (!region->has_memory &&
	    ((region->memory.fd < 0 && memory_create(&region->memory, &call->error) < 0) ||
	     memory_seal(&region->memory, &call->error) < 0))
		return error_result(&call->error);
	return registration_pin(hold->registration, &call->effort, &call->error);
}

static void pinned(struct call *call)
{
	struct hold *hold = call->object;
	struct region *region = hold->region;

	region->has_memory = true;
	if (call_failed(call) || call->barrier.failure || call_check_wanted(call) < 0 ||
	    registration_publish(hold->registration, &call->error) < 0) {
		registration_destroy(hold->registration, &call->barrier);
		hold->registration = NULL;
		hold_destroy(hold, &call->barrier);
	} else {
		list_append(&region->registrations, &hold->registration->link);
		grant(call, hold);
	}
	region_resume(region, &call->barrier);
}

/* The strand deregisters these before it pins the next, so old peers are out by the reply. */
static void forget_keys(struct call *call, struct region *region)
{
	list_for_each(struct registration, registration, &region->registrations, link)
		if (registration->context->domain == region->domain)
			registration_destroy(registration, &call->barrier);
	region->generation = random_number();
	save_region(region);
}

int opening_start(struct call *call, struct region *region, const struct opening *opening)
{
	struct context *context = opening->attachment->context;
	struct hold *hold = check_terms(call, region, opening) < 0
				    ? NULL
				    : hold_new(call->session, region, 0, &call->error);

	if (!hold) {
		region_collect(region, &call->barrier);
		return error_result(&call->error);
	}
	if (!hold_is_guest(hold))
		region_stop_lingering(region);
	hold->origin = call->id;
	hold->created = opening->created;
	hold->read_only = opening->read_only || hold_may_only_read(hold);
	if (opening->exclusive)
		hold_make_exclusive(hold);

	struct registration *registration =
		opening->fresh_rkey ? NULL : region_registration(region, context);
	if (registration) {
		hold_use(hold, registration);
		grant(call, hold);
		return 0;
	}
	if (session_check_access(call->session, access_for(hold), &call->error) == 0)
		registration = registration_new(region, context, 0, region->memory.length,
						access_for(hold), &call->error);
	if (!registration) {
		hold_destroy(hold, &call->barrier);
		return error_result(&call->error);
	}
	if (opening->fresh_rkey)
		forget_keys(call, region);
	registration->generation = region->generation;
	hold_use(hold, registration);
	if (!region->has_memory)
		registration_prepare_new(registration);
	if (opening->report_progress)
		call_report_progress(call, region->memory.length);
	region->busy = true;
	call->object = hold;
	call_run(call, &region->strand, pin, pinned);
	return 0;
}
