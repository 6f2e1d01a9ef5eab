/* Attaching UD QPs to multicast groups, and detaching them. */
#include <string.h>

#include "daemon/queue/gid-rules.h"
#include "daemon/queue/membership.h"
#include "daemon/requests/handlers.h"
#include "proto/qp.h"

#define MULTICAST_LID_FIRST 0xc000
#define MULTICAST_LID_LAST 0xfffe

struct group {
	struct qp *qp;
	union ibv_gid gid;
	uint16_t lid;
};

static int read_group(struct call *call, const Rbk__Membership *wire, struct group *group)
{
	group->qp = qp_find(call, wire->qp);
	if (!group->qp)
		return error_result(&call->error);
	if (wire->gid.len != sizeof(group->gid) || wire->lid > UINT16_MAX)
		return error_set(
			&call->error, RBK_E_INVALID_ARGUMENT, "gid",
			"the group is malformed; its GID has 16 bytes, and its LID 16 bits");
	memcpy(&group->gid, wire->gid.data, sizeof(group->gid));
	group->lid = (uint16_t)wire->lid;
	return 0;
}

static int check_group(const struct group *group, struct error *error)
{
	const struct qp *qp = group->qp;

	if (qp->dev.type != IBV_QPT_UD)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "qp",
				 "QP %u is of type %s, and only a UD QP can join a multicast group",
				 qp->dev.qpn, qp_kind(qp->dev.type)->name);
	if (context_check_feature(object_context(&qp->object), RBK_FEATURE_MULTICAST, error) < 0)
		return error_result(error);
	if (!gid_is_multicast(&group->gid))
		return error_set(error, RBK_E_INVALID_ARGUMENT, "gid",
				 "the GID is not that of a multicast group; give one that begins "
				 "with 0xff, or an IPv4 multicast address in its mapped form");
	if (qp_device(qp)->transport == TRANSPORT_INFINIBAND &&
	    (group->lid < MULTICAST_LID_FIRST || group->lid > MULTICAST_LID_LAST))
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "lid", group->lid, 0,
				   "lid is %#x, and that of a multicast group is from %#x to %#x",
				   group->lid, MULTICAST_LID_FIRST, MULTICAST_LID_LAST);
	if (peer_check_any_sender(qp->object.session, qp_device(qp), error) < 0)
		return error_result(error);
	return peer_check_destination(qp->object.session, qp_device(qp), &group->gid, error);
}

static int refuse_changing(struct error *error)
{
	return error_set(error, RBK_E_IN_USE, "gid",
			 "another call is attaching the QP to this group; wait for its result");
}

static int charge(struct call *call)
{
	struct group group;

	if (read_group(call, call->request->attach_qp, &group) < 0 ||
	    check_group(&group, &call->error) < 0)
		return error_result(&call->error);

	struct membership *present = membership_find(group.qp, &group.gid);
	if (present && present->object.state == OBJECT_ENDING)
		return call_wait(call, &present->object.waiters);
	/* As in verbs, a second attach changes nothing. */
	if (present)
		return present->is_attached ? STEP_LAST : refuse_changing(&call->error);

	struct membership *membership = call->object =
		membership_new(group.qp, 0, &group.gid, group.lid, &call->error);
	if (!membership || object_created(call) < 0)
		return error_result(&call->error);
	counter_add(&membership->object.work);
	return STEP_NEXT;
}

static int attach(struct call *call)
{
	struct membership *membership = call->object;
	struct qp *qp = membership->qp;
	int result = qp_backend(qp)->attach_mcast(&qp->object.device->dev, &qp->dev,
						  &membership->gid, membership->lid);

	if (result == -EXFULL)
		return error_set(&call->error, RBK_E_DEVICE_FULL, "gid",
				 "the multicast group has as many QPs as %s allows; detach one",
				 qp_device(qp)->name);
	return result < 0 ? device_error(&call->error, qp_device(qp), result,
					 "attach a QP to a multicast group")
			  : 0;
}

static int end_attaching(struct call *call)
{
	struct membership *membership = call->object;

	membership->is_attached = !call_failed(call);
	if (call_failed(call) && object_is_live(&membership->object))
		object_destroy(&membership->object, &call->pending);
	counter_done(&membership->object.work);
	return STEP_LAST;
}

const struct handler attach_qp_handler = {
	.steps = { STEP(charge), WORKER_STEP(attach, end_attaching) },
};

static int detach(struct call *call)
{
	struct group group;

	if (read_group(call, call->request->detach_qp, &group) < 0)
		return error_result(&call->error);

	struct membership *membership = membership_find(group.qp, &group.gid);
	if (membership && membership->object.state == OBJECT_ENDING)
		return call_wait(call, &membership->object.waiters);
	if (membership)
		object_destroy(&membership->object, &call->pending);
	else if (!call->is_replay)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "gid",
				 "QP %u is not attached to this group; give the GID that it "
				 "was attached with",
				 group.qp->dev.qpn);
	return STEP_LAST;
}

const struct handler detach_qp_handler = { .steps = { STEP(detach) } };
