/* The local device: QPs that join clients of this daemon, in memory. */
#pragma once

#include "daemon/device/local/copier.h"
#include "daemon/device/local/shortcut.h"
#include "daemon/device/relay/queue.h"

#define LOCAL_MTU IBV_MTU_4096
#define LOCAL_LID 1
#define LOCAL_GROUP_QPS_MAX 56 /* as on rxe */

struct local_device {
	struct device device;
	/* Guarded by the engine's lock. */
	struct local_qp *qps;	    /* by number */
	struct local_group *groups; /* by GID */
	uint32_t last_qpn;
	uint32_t last_key_index;
	struct copiers copiers;
};

struct local_context {
	struct relay_context relay;
	struct shortcuts shortcuts;
};

enum local_wait {
	WAIT_NONE,
	WAIT_PEER,    /* for it to answer at all */
	WAIT_RECEIVE, /* for it to post one */
	WAIT_TURN,    /* for another's datagram to land */
};

/* A multicast group. */
struct local_group {
	union ibv_gid gid;
	UT_hash_handle hh;
	uint32_t count;
	uint32_t members[LOCAL_GROUP_QPS_MAX]; /* QP numbers */
};

struct local_srq {
	struct relay_srq relay;
	struct list waiters; /* senders */
	uint32_t limit;
};

struct local_qp {
	struct relay_qp relay;
	UT_hash_handle hh;
	struct local_device *device;
	_Atomic enum ibv_qp_state state; /* the loop reads it without the lock */
	struct ibv_qp_attr attr;
	/* The request being carried out, which may take several turns. */
	bool has_request;
	struct send_request request;
	uint32_t bytes_done;
	bool atomic_has_run;
	uint64_t atomic_result;
	struct copy_party party;
	enum local_wait wait;
	uint64_t give_up_ns;	   /* or 0 */
	struct list wait_link;	   /* among the waiters of a QP or an SRQ */
	bool is_draining;	   /* in SQD, until it has said that it is drained */
	struct datagram *datagram; /* of a UD QP */
	struct shortcut *shortcut; /* from its first grant on */

	/* As a receiver. */
	struct list waiters;	  /* senders */
	struct ring_recv receive; /* the one in use */
	enum entry held;	  /* what it has taken from its SRQ */
	uint32_t place;		  /* where the SRQ holds it */
	bool keeps_up;		  /* the last unreliable message found a receive */
	bool told_last_receive;
	struct local_qp *filler; /* the sender whose datagram is landing */
};

static inline struct local_device *local_device_of(const struct dev_context *dev)
{
	return container_of(dev->device, struct local_device, device);
}

static inline struct shortcuts *local_shortcuts_of(const struct dev_context *dev)
{
	return &container_of(dev->state, struct local_context, relay)->shortcuts;
}

static inline struct local_qp *local_qp_of(const struct dev_qp *dev)
{
	return container_of(dev->state, struct local_qp, relay);
}

static inline bool local_can_receive(const struct local_qp *qp)
{
	return qp->state >= IBV_QPS_RTR && qp->state <= IBV_QPS_SQD;
}

static inline bool local_answers(const struct local_qp *peer, const struct local_qp *qp)
{
	return peer && local_can_receive(peer) && peer->attr.rq_psn == qp->attr.sq_psn;
}

extern const struct task_ops local_task_ops;

static inline struct local_qp *local_find_qp(struct local_device *device, uint32_t qpn)
{
	struct local_qp *qp;

	HASH_FIND(hh, device->qps, &qpn, sizeof(qpn), qp);
	return qp;
}

/* The QP that this one is connected to, in whatever state, or NULL. */
static inline struct local_qp *local_peer(const struct local_qp *qp)
{
	struct local_qp *peer = local_find_qp(qp->device, qp->attr.dest_qp_num);

	return peer && peer->relay.type == qp->relay.type && peer->attr.dest_qp_num == qp->relay.qpn
		       ? peer
		       : NULL;
}

/* The peer may be waiting on this QP, for something that has now come or never will. */
void local_wake_peer(const struct local_qp *qp);
void local_set_state(struct local_qp *qp, enum ibv_qp_state state);
