#include "daemon/region/hold.h"

#include "daemon/region/region-end.h"
#include "daemon/region/share.h"
#include "daemon/region/unheld.h"
#include "daemon/region/window.h"
#include "proto/access.h"

struct registry holds;

bool hold_may_only_read(const struct hold *hold)
{
	if (!hold_is_guest(hold))
		return false;

	const struct share *share = share_for(hold->region, hold->object.session->domain);
	return !share || !share->writable;
}

uint32_t hold_access(const struct hold *hold)
{
	uint32_t access = hold->region->access;

	if (!hold_is_guest(hold))
		return access;
	access &= hold->object.session->domain->policy.allow_access | ACCESS_MODES;
	if (hold_may_only_read(hold) || !(access & IBV_ACCESS_LOCAL_WRITE))
		access &= ~(uint32_t)ACCESS_WRITING;
	/* A bound window would stop the owner from taking the registration back. */
	return access & ~(uint32_t)IBV_ACCESS_MW_BIND;
}

struct hold *hold_new(struct session *session, struct region *region, uint64_t id,
		      const struct hold_terms *terms, struct error *error)
{
	struct hold *hold =
		object_new(&hold_type, session, terms->pd ? terms->pd->object.device : NULL, id,
			   COST([RESOURCE_HOLDS] = 1), error);

	if (!hold)
		return NULL;
	hold->region = region;
	hold->pd = terms->pd;
	hold->created = terms->created;
	hold->read_only = terms->read_only || hold_may_only_read(hold);
	hold->is_viewer = terms_only_view(terms) && !hold_is_guest(hold);
	list_init(&hold->windows);
	list_append(&region->holds, &hold->region_link);
	region->hold_count++;
	region->owner_holds += !hold_is_guest(hold);
	region->viewer_holds += hold->is_viewer;
	session->hold_count++;
	if (terms->exclusive)
		region->exclusive = hold;
	if (hold->pd)
		hold->pd->users++;
	return hold;
}

static void note_holder(struct registration *registration, const struct session *session)
{
	registration->session = session->id;
	registration->pid = session->identity.credentials.pid;
}

void hold_use(struct hold *hold, struct registration *registration)
{
	hold->registration = registration;
	registration->holds++;
	note_holder(registration, hold->object.session);
	list_remove(&registration->unheld_link);
}

/* So whoever opens the region need look only at its first hold, however many it has. */
static void on_session_dead(struct object *object)
{
	struct hold *hold = (struct hold *)object;

	if (hold_is_guest(hold))
		return;
	list_remove(&hold->region_link);
	list_append(hold->region->holds.next, &hold->region_link);
}

/* Whether the program still holds the keys that it got first. */
static bool holds_older_keys(const struct registration *registration)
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
	bool died = hold->object.session->ending && !hold->object.session->goodbye_id;

	note_holder(registration, hold->object.session);
	if (hold_is_guest(hold) || registration->context->dev.device->failed ||
	    (!region->kept && !region->owner_holds) ||
	    (!died && !registration->pd->name && holds_older_keys(registration))) {
		registration_destroy(registration, pending);
		return;
	}
	if (!died)
		unheld_prune(registration, pending);
	if (registration->holder_died != died) {
		registration->holder_died = died;
		registration_save(registration);
	}
	unheld_keep(registration, pending);
}

void hold_note_ending(const struct hold *hold, bool cleanly)
{
	/* A guest that ends well has not repaired what the owner left. */
	if (!hold->read_only && !(cleanly && hold_is_guest(hold)))
		region_note_ending(hold->region, cleanly);
}

/* A replay is answered from its hold, and another call may be pinning for that. */
static bool is_used(const struct object *object)
{
	return true;
}

static void stop(struct object *object, bool was_live)
{
	struct hold *hold = (struct hold *)object;
	struct region *region = hold->region;

	if (was_live && object->session->ending)
		hold_note_ending(hold, object->session->goodbye_id);
	list_remove(&hold->region_link);
	region->hold_count--;
	region->owner_holds -= !hold_is_guest(hold);
	region->viewer_holds -= hold->is_viewer;
	object->session->hold_count--;
	if (region->exclusive == hold)
		region->exclusive = NULL;
	if (hold->pd)
		hold->pd->users--;
	list_for_each(struct window, window, &hold->windows, link)
		object_destroy(&window->object, &object->work);
	registration_destroy(hold->alias, &object->work);
	if (hold->registration && --hold->registration->holds == 0)
		leave_registration(hold, &object->work);
	region_collect(region, &object->work);
}

void hold_undo(struct hold *hold, struct completion_counter *pending)
{
	if (hold->created && hold->region->hold_count == 1)
		hold->region->kept = false;
	object_destroy(&hold->object, pending);
}

void hold_take_away(struct hold *hold, const struct error *reason,
		    struct completion_counter *pending)
{
	list_for_each(struct window, window, &hold->windows, link) {
		window->tell_client = true;
		window->revoked = reason->code == RBK_E_REVOKED;
	}
	session_notify(hold->object.session, RBK__EVENT__KIND__REGION_REVOKED, hold->object.id,
		       reason);
	object_destroy(&hold->object, pending);
}

static void save(struct object *object)
{
	const struct hold *hold = (struct hold *)object;
	State__Hold state = STATE__HOLD__INIT;
	State__Registration alias;

	state.region = hold->region->id;
	state.created = hold->created;
	state.exclusive = hold->region->exclusive == hold;
	state.read_only = hold->read_only;
	state.no_keys = !hold->pd;
	state.told_generation = hold->pd ? hold->registration->generation : 0;
	state.alias = hold->alias ? registration_to_record(hold->alias, &alias) : NULL;
	object_save(object,
		    ENTRY(HOLD, hold, &state, .pd = hold->pd ? session_pd_wire_id(hold->pd) : 0));
}

static bool bring_back(const struct restoring *restoring, struct region *region)
{
	const State__Hold *state = restoring->entry->hold;
	struct hold_terms terms = { .created = state->created,
				    .exclusive = state->exclusive,
				    .read_only = state->read_only };
	struct registration *registration = NULL;
	struct registration *alias = NULL;
	struct error unused;

	if (!state->no_keys) {
		terms.pd = restored_session_pd(restoring);
		if (!terms.pd || !(registration = registration_in_pd(region, terms.pd->pd)))
			return false;
		if (state->alias && !(alias = registration_from_record(restoring, region,
								       terms.pd->pd, state->alias)))
			return false;
	}

	struct hold *hold =
		hold_new(restoring->session, region, restoring->entry->id, &terms, &unused);
	if (!hold) {
		registration_discard(alias);
		return false;
	}
	object_restored(&hold->object, restoring);
	if (!registration)
		return true;
	hold_use(hold, registration);
	hold->alias = alias;
	if (registration->generation != state->told_generation ||
	    (alias && alias->generation != state->alias->generation)) {
		registration_tell_keys(registration, alias, &hold->object,
				       RBK__EVENT__KIND__REGION_REKEYED);
		save(&hold->object);
	}
	return true;
}

static bool restore(const struct restoring *restoring)
{
	struct region *region = registry_find(&regions, restoring->entry->hold->region);
	struct session *session = restoring->session;
	struct error reason;

	if (!session) {
		if (region && !restoring->entry->hold->read_only)
			region_note_ending(region, false);
		return false;
	}
	if (region && (region->domain == session->domain || share_for(region, session->domain)) &&
	    bring_back(restoring, region))
		return true;
	error_set(&reason, RBK_E_RESTARTED, NULL,
		  "the region did not survive the daemon's restart; release it, and open or create "
		  "it again");
	session_notify(session, RBK__EVENT__KIND__REGION_REVOKED, restoring->entry->id, &reason);
	return false;
}

const struct object_type hold_type = {
	.name = "region",
	.size = sizeof(struct hold),
	.registry = &holds,
	.end_stage = END_MEMORY,
	.gives_access = true,
	.entry = STATE__ENTRY__OBJECT_HOLD,
	.save = save,
	.restore = restore,
	.on_session_dead = on_session_dead,
	.is_used = is_used,
	.stop = stop,
};
