#include "daemon/region/save.h"

#include <string.h>

#include "daemon/device/backend-wire.h"
#include "daemon/record/store.h"
#include "daemon/region/mw.h"
#include "daemon/region/share.h"
#include "daemon/region/window.h"

static void save(record_slot *slot, State__Entry entry, uint64_t id, const struct session *session,
		 uint64_t origin, const struct context *context)
{
	if (!record_is_kept())
		return;
	entry.id = id;
	entry.session = session ? session->id : 0;
	entry.origin = origin;
	entry.context = context ? context->id : 0;
	record_save(slot, &entry);
}

/* For an object that a session has made in one of its PDs. */
static void save_in(record_slot *slot, State__Entry entry, uint64_t id, const struct session_pd *pd,
		    uint64_t origin)
{
	entry.pd = session_pd_wire_id(pd);
	save(slot, entry, id, pd->session, origin, pd->session_device->context);
}

void save_pd(struct pd *pd)
{
	State__Pd state = STATE__PD__INIT;

	state.handle = pd->dev.handle;
	if (pd->name)
		state.name = pd->name;
	state.program = pd->program;
	state.is_default = !list_empty(&pd->program_link);
	save(&pd->slot, ENTRY(DEVICE_PD, device_pd, &state), pd->id, NULL, 0, pd->context);
}

void save_session_pd(struct session_pd *own)
{
	State__SessionPd state = STATE__SESSION_PD__INIT;
	State__Entry entry = ENTRY(SESSION_PD, session_pd, &state);

	state.name = own->name;
	state.is_default = session_pd_is_default(own);
	own->is_saved_with_pd = own->pd;
	entry.pd = own->pd ? own->pd->id : 0;
	save(&own->slot, entry, own->id, own->session, own->origin, own->session_device->context);
}

void save_region(struct region *region)
{
	State__Region state = STATE__REGION__INIT;
	const struct memory *memory = &region->memory;
	State__Domain domain;

	state.domain = domain_to_record(region->domain, &domain);
	state.uid = region->uid;
	if (region->name)
		state.name = region->name;
	state.offset = memory->offset;
	state.length = memory->length;
	state.page_size = memory->page_size;
	state.numa_node = memory->numa_node;
	state.imported = memory->imported;
	state.read_only = memory->read_only;
	state.frozen = memory->frozen;
	state.block_start = region->block.start;
	state.block_order = region->block.order;
	state.access = region->access;
	state.generation = region->generation;
	state.kept = region->kept;
	state.unclean = region->unclean;
	state.linger_ms = region->linger_ms;
	state.linger_deadline_ms = region->linger_deadline_ms;

	State__Entry entry = ENTRY(REGION, region, &state);
	entry.id = region->id;
	entry.session = region->creator;
	entry.origin = region->origin;
	if (record_is_kept())
		record_save(&region->slot, &entry);
}

void save_share(struct share *share)
{
	State__Share state = STATE__SHARE__INIT;

	state.region = share->region->id;
	state.domain = share->domain;
	state.uid_plus_one = share->uid + 1;
	if (share->guest)
		state.definition = definition_number(&share->guest->definition);
	state.writable = share->writable;
	save(&share->slot, ENTRY(SHARE, share, &state), share->region->id, NULL, 0, NULL);
}

static State__Registration *describe_registration(const struct registration *registration,
						  State__Registration *state)
{
	state__registration__init(state);
	state->region = registration->region->id;
	state->offset = registration->offset;
	state->length = registration->length;
	state->address = registration->address;
	state->access = registration->access;
	state->generation = registration->generation;
	state->handle = registration->mr.handle;
	state->lkey = registration->mr.lkey;
	state->rkey = registration->mr.rkey;
	state->program = registration->program;
	state->holder_died = registration->holder_died;
	state->is_moving = registration->move != NULL;
	return state;
}

void save_registration(struct registration *registration)
{
	State__Registration state;
	State__Entry entry =
		ENTRY(REGISTRATION, registration, describe_registration(registration, &state));

	entry.pd = registration->pd->id;
	save(&registration->slot, entry, registration->region->id, NULL, 0, registration->context);
}

void save_hold(struct hold *hold)
{
	State__Hold state = STATE__HOLD__INIT;
	State__Registration alias;

	state.region = hold->region->id;
	state.created = hold->created;
	state.exclusive = hold->exclusive;
	state.read_only = hold->read_only;
	state.no_keys = !hold->pd;
	if (state.no_keys) {
		save(&hold->slot, ENTRY(HOLD, hold, &state), hold->id, hold->session, hold->origin,
		     NULL);
		return;
	}
	state.told_generation = hold->registration->generation;
	if (hold->alias)
		state.alias = describe_registration(hold->alias, &alias);
	save_in(&hold->slot, ENTRY(HOLD, hold, &state), hold->id, hold->pd, hold->origin);
}

void save_window(struct window *window)
{
	State__Window state = STATE__WINDOW__INIT;
	State__Registration registration;

	state.hold = window->hold->id;
	state.access = window->access;
	state.deadline_ms = window->deadline_ms;
	state.registration = describe_registration(window->registration, &registration);
	save_in(&window->slot, ENTRY(WINDOW, window, &state), window->id, window->pd,
		window->origin);
}

bool save_deadline(struct window *window)
{
	const struct registration *registration = window->registration;
	const struct context *context = registration->context;
	struct keeper_deadline deadline = {
		.at_ms = window->deadline_ms,
		.context = context->id,
		.driver = context->dev.backend->driver_id,
		.handle = registration->mr.handle,
		.lkey = registration->mr.lkey,
	};

	/* On the relay the daemon's death ends the window. */
	if (!context->dev.backend->survives_restart)
		return true;
	window->stored_deadline = store_put_deadline(window->id, &deadline);
	return window->stored_deadline;
}

void save_mw(struct mw *mw)
{
	State__Mw state = STATE__MW__INIT;

	state.handle = mw->dev.handle;
	if (mw->context->dev.backend->survives_restart)
		save_in(&mw->slot, ENTRY(MW, mw, &state), mw->id, mw->pd, mw->origin);
}
