#include "daemon/queue/membership.h"

#include <string.h>

#include "daemon/base/bytes.h"

static struct registry memberships;

struct membership *membership_new(struct qp *qp, uint64_t id, const union ibv_gid *gid,
				  uint16_t lid, struct error *error)
{
	struct membership *membership =
		object_new(&membership_type, qp->object.session, qp->object.device, id,
			   COST([RESOURCE_MEMBERSHIPS] = 1), error);

	if (!membership)
		return NULL;
	membership->qp = qp;
	membership->gid = *gid;
	membership->lid = lid;
	membership->dependent.object = &membership->object;
	list_append(&qp->memberships, &membership->dependent.link);
	counter_add(&qp->object.work);
	return membership;
}

struct membership *membership_find(struct qp *qp, const union ibv_gid *gid)
{
	list_for_each(struct membership, membership, &qp->memberships, dependent.link)
		if (memcmp(&membership->gid, gid, sizeof(*gid)) == 0)
			return membership;
	return NULL;
}

static int destroy(struct object *object)
{
	struct membership *membership = (struct membership *)object;
	struct qp *qp = membership->qp;

	if (!membership->is_attached)
		return 0;

	int result = qp_backend(qp)->detach_mcast(&object->device->dev, &qp->dev, &membership->gid,
						  membership->lid);
	/* An earlier daemon had yet to attach it, or had detached it already. */
	return result == -EINVAL && object->id <= record_inherited_ids() ? 0 : result;
}

static void release(struct object *object)
{
	struct membership *membership = (struct membership *)object;

	record_drop(&membership->slot);
	list_remove(&membership->dependent.link);
	counter_done(&membership->qp->object.work);
}

static void save(struct object *object)
{
	struct membership *membership = (struct membership *)object;
	State__Membership state = STATE__MEMBERSHIP__INIT;

	state.qp = membership->qp->object.id;
	state.qp_handle = membership->qp->dev.handle;
	state.gid = (ProtobufCBinaryData){ sizeof(membership->gid), membership->gid.raw };
	state.lid = membership->lid;
	if (!qp_backend(membership->qp)->survives_restart)
		return;
	object_save(object, ENTRY(MEMBERSHIP, membership, &state));
	membership->slot = object->slot;
	object->slot = 0;
}

/* So that the QP can be destroyed, by its client or as one that has no entry. */
static void detach_lost(const struct restoring *restoring, const struct qp *qp,
			const union ibv_gid *gid)
{
	const State__Membership *state = restoring->entry->membership;

	if (!qp && !handles_can_claim(restoring->handles, HANDLE_QP, state->qp_handle))
		return;

	struct dev_context *context = &restoring->context->dev;
	if (context->backend->features & RBK_FEATURE_MULTICAST)
		context->backend->detach_mcast(
			&(struct dev_client){ .context = context },
			&(struct dev_qp){ .handle = qp ? qp->dev.handle : state->qp_handle }, gid,
			(uint16_t)state->lid);
}

static bool restore(const struct restoring *restoring)
{
	const State__Membership *state = restoring->entry->membership;
	struct qp *qp = registry_find(&qps, state->qp);
	struct membership *membership = NULL;
	union ibv_gid gid = { 0 };
	struct error unused;

	copy_bytes(&gid, sizeof(gid), state->gid.data, state->gid.len);
	if (qp && (qp->object.device != restoring->session_device ||
		   !(qp_backend(qp)->features & RBK_FEATURE_MULTICAST)))
		return false;
	if (qp)
		membership = membership_new(qp, restoring->entry->id, &gid, (uint16_t)state->lid,
					    &unused);
	if (!membership) {
		detach_lost(restoring, qp, &gid);
		return false;
	}
	membership->is_attached = true;
	membership->slot = take_slot(restoring);
	object_restored(&membership->object, restoring);
	return true;
}

const struct object_type membership_type = {
	.name = "multicast membership",
	.size = sizeof(struct membership),
	.registry = &memberships,
	.end_stage = END_BINDINGS,
	.entry = STATE__ENTRY__OBJECT_MEMBERSHIP,
	.save = save,
	.restore = restore,
	.destroy = destroy,
	.release = release,
};
