/*
 * A UD QP's membership of a multicast group. The kernel will not destroy a QP that has one, and
 * cannot list them. So, unlike other objects, it is in the record from before the device has it
 * until after the device has let go of it.
 */
#pragma once

#include "daemon/queue/qp.h"

struct membership {
	struct object object;
	struct qp *qp;
	struct qp_dependent dependent;
	union ibv_gid gid;
	uint16_t lid;
	bool is_attached;
	record_slot slot; /* in place of the object's, which is dropped too early */
};

extern const struct object_type membership_type;

/* It is not attached yet. `id` is 0 unless it is being restored. NULL if refused. */
struct membership *membership_new(struct qp *qp, uint64_t id, const union ibv_gid *gid,
				  uint16_t lid, struct error *error);
/*
 * In any state; or NULL. Drivers know a group by its GID alone, and the kernel counts each LID. So
 * a QP that was attached under two could never be destroyed.
 */
struct membership *membership_find(struct qp *qp, const union ibv_gid *gid);
