#include "daemon/queue/ah.h"

#include "daemon/base/bytes.h"

struct registry ahs;

struct ah *ah_new(struct session_pd *pd, uint64_t id, const struct ibv_ah_attr *attr,
		  struct error *error)
{
	struct ah *ah = object_new(&ah_type, pd->object.session, pd->object.device, id,
				   COST([RESOURCE_AHS] = 1), error);

	if (!ah)
		return NULL;
	ah->dev = (struct dev_ah){ .pd = &pd->pd->dev, .attr = *attr };
	ah->pd = pd;
	pd->users++;
	return ah;
}

static int destroy(struct object *object)
{
	struct ah *ah = (struct ah *)object;

	return object_context(object)->dev.backend->destroy_ah(&object->device->dev, &ah->dev);
}

static void release(struct object *object)
{
	struct session_pd *pd = ((struct ah *)object)->pd;

	pd->users--;
	pd->pd->has_stuck_object |= object->work.failure < 0;
}

/* Of its address, only what a listing shows. */
static void save(struct object *object)
{
	struct ah *ah = (struct ah *)object;
	union ibv_gid *gid = &ah->dev.attr.grh.dgid;
	State__Ah state = STATE__AH__INIT;

	state.handle = ah->dev.handle;
	state.lid = ah->dev.attr.dlid;
	if (ah->dev.attr.is_global)
		state.gid = (ProtobufCBinaryData){ sizeof(*gid), gid->raw };
	if (object_context(object)->dev.backend->survives_restart)
		object_save(object, ENTRY(AH, ah, &state, .pd = session_pd_wire_id(ah->pd)));
}

static bool restore(const struct restoring *restoring)
{
	const State__Ah *state = restoring->entry->ah;
	struct session_pd *pd = restored_session_pd(restoring);
	struct ibv_ah_attr attr = { .dlid = (uint16_t)state->lid, .is_global = state->gid.len > 0 };
	struct ah *ah = NULL;
	struct error unused;

	copy_bytes(&attr.grh.dgid, sizeof(attr.grh.dgid), state->gid.data, state->gid.len);
	if (pd && handles_can_claim(restoring->handles, HANDLE_AH, state->handle))
		ah = ah_new(pd, restoring->entry->id, &attr, &unused);
	if (!ah)
		return false;
	handles_claim(restoring->handles, HANDLE_AH, state->handle);
	ah->dev.handle = state->handle;
	object_restored(&ah->object, restoring);
	return true;
}

const struct object_type ah_type = {
	.name = "address handle",
	.size = sizeof(struct ah),
	.registry = &ahs,
	.end_stage = END_MEMORY,
	.entry = STATE__ENTRY__OBJECT_AH,
	.save = save,
	.restore = restore,
	.destroy = destroy,
	.release = release,
};
