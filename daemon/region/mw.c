#include "daemon/region/mw.h"

struct registry mws;

struct mw *mw_new(struct session_pd *pd, uint64_t id, struct error *error)
{
	struct mw *mw = object_new(&mw_type, pd->object.session, pd->object.device, id,
				   COST([RESOURCE_WINDOWS] = 1), error);

	if (!mw)
		return NULL;
	mw->pd = pd;
	mw->dev.pd = &pd->pd->dev;
	pd->users++;
	pd->pd->mw_count++;
	return mw;
}

static int destroy(struct object *object)
{
	struct dev_context *context = &object_context(object)->dev;

	return context->backend->dealloc_mw(context, &((struct mw *)object)->dev);
}

static void release(struct object *object)
{
	struct session_pd *pd = ((struct mw *)object)->pd;

	pd->users--;
	pd->pd->mw_count--;
	pd->pd->has_stuck_object |= object->work.failure < 0;
}

static void save(struct object *object)
{
	const struct mw *mw = (struct mw *)object;
	State__Mw state = STATE__MW__INIT;

	state.handle = mw->dev.handle;
	if (object_context(object)->dev.backend->survives_restart)
		object_save(object, ENTRY(MW, mw, &state, .pd = session_pd_wire_id(mw->pd)));
}

static bool restore(const struct restoring *restoring)
{
	uint32_t handle = restoring->entry->mw->handle;
	struct session_pd *pd = restored_session_pd(restoring);
	struct mw *mw = NULL;
	struct error unused;

	if (pd && handles_can_claim(restoring->handles, HANDLE_MW, handle))
		mw = mw_new(pd, restoring->entry->id, &unused);
	if (!mw)
		return false;
	handles_claim(restoring->handles, HANDLE_MW, handle);
	mw->dev.handle = handle;
	object_restored(&mw->object, restoring);
	return true;
}

const struct object_type mw_type = {
	.name = "memory window",
	.size = sizeof(struct mw),
	.registry = &mws,
	.end_stage = END_BINDINGS,
	.gives_access = true,
	.entry = STATE__ENTRY__OBJECT_MW,
	.save = save,
	.restore = restore,
	.destroy = destroy,
	.release = release,
};
