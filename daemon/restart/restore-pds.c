/* Restoring PDs, and the sessions' uses of them. */
#include "daemon/region/mw.h"
#include "daemon/region/save.h"
#include "daemon/restart/restore.h"
#include "proto/text.h"

/* Takes over the kernel's PD, or on the relay makes another. */
static struct pd *bring_back(struct context *context, struct handles *handles, uint64_t id,
			     uint32_t handle)
{
	if (!context || registry_find(&pds, id) ||
	    (handles && !handles_offer(handles, HANDLE_PD, handle)))
		return NULL;

	struct pd *pd = pd_new(context, id);
	if (!pd)
		return NULL;
	pd->dev.handle = handle;
	pd->ready = handles ? handles_claim(handles, HANDLE_PD, handle) : pd_allocate(pd) == 0;
	if (pd->ready)
		return pd;
	pd_unref(pd, NULL);
	return NULL;
}

void restore_only_pd(struct context *context, struct handles *handles, uint32_t handle)
{
	struct pd *pd = bring_back(context, handles, context->id, handle);

	if (pd)
		save_pd(pd);
	context_save(context);
}

static bool is_name(const char *name)
{
	struct error unused;

	return !*name || name_check(name, "name", &unused) == 0;
}

bool restore_pd(const struct restoring *restoring)
{
	const State__Pd *state = restoring->entry->device_pd;
	struct pd *pd = is_name(state->name) ? bring_back(restoring->context, restoring->handles,
							  restoring->entry->id, state->handle)
					     : NULL;

	if (!pd)
		return false;
	if (*state->name && !pd_find_by_name(pd->context, state->name))
		pd_set_name(pd, state->name);
	pd_set_program(pd, state->is_default, state->program);
	pd->slot = take_slot(restoring);
	return true;
}

static struct pd *find_pd(const struct restoring *restoring, uint64_t id)
{
	struct pd *pd = registry_find(&pds, id);

	return pd && pd->ready && pd->context == restoring->context ? pd : NULL;
}

struct pd *restored_pd(const struct restoring *restoring)
{
	const State__Entry *entry = restoring->entry;

	return find_pd(restoring, entry->pd ? entry->pd : entry->context);
}

bool restore_session_pd(const struct restoring *restoring)
{
	const State__SessionPd *state = restoring->entry->session_pd;
	struct session_device *session_device = restoring->session_device;
	struct error unused;

	if (!session_device || !is_name(state->name) || (state->is_default && session_device->pd) ||
	    registry_find(&session_pds, restoring->entry->id))
		return false;

	struct session_pd *own = session_pd_new(restoring->session, session_device,
						restoring->entry->id, state->name, &unused);
	if (!own)
		return false;
	if (state->is_default)
		session_device->pd = own;
	own->origin = restoring->entry->origin;
	own->slot = take_slot(restoring);

	struct pd *pd = find_pd(restoring, restoring->entry->pd);
	if (pd)
		session_pd_bind(own, pd);
	own->is_saved_with_pd = pd;
	return true;
}

/* In version 1 all of a domain's sessions shared one PD, and their objects cannot leave it. */
static void share_only_pd(const struct restoring *restoring)
{
	struct session_device *session_device = restoring->session_device;
	struct pd *only = find_pd(restoring, restoring->entry->context);
	struct error unused;

	session_device->pd =
		only ? session_pd_new(restoring->session, session_device, 0, "", &unused) : NULL;
	if (!session_device->pd)
		return;
	session_pd_bind(session_device->pd, only);
	save_session_pd(session_device->pd);
}

struct session_pd *restored_session_pd(const struct restoring *restoring)
{
	struct session_device *session_device = restoring->session_device;
	uint64_t id = restoring->entry->pd;

	if (!session_device)
		return NULL;
	if (!id && !session_device->pd)
		share_only_pd(restoring);

	struct session_pd *own = id ? registry_find(&session_pds, id) : session_device->pd;
	return own && own->session_device == session_device && own->pd ? own : NULL;
}

void restore_release_pds(uint64_t last_id)
{
	registry_for_each(struct pd, pd, &pds)
		if (pd->id <= last_id)
			pd_unref(pd, NULL);
}

bool restore_mw(const struct restoring *restoring)
{
	uint32_t handle = restoring->entry->mw->handle;
	struct error unused;
	struct session_pd *pd = restored_session_pd(restoring);
	struct mw *mw = pd && handles_offer(restoring->handles, HANDLE_MW, handle)
				? mw_new(pd, restoring->entry->id, &unused)
				: NULL;

	if (!mw)
		return false;
	handles_claim(restoring->handles, HANDLE_MW, handle);
	mw->dev.handle = handle;
	mw->origin = restoring->entry->origin;
	mw->slot = take_slot(restoring);
	list_append(&mw->session->mws, &mw->link);
	return true;
}
