/* The local device: reliable-connected semantics between clients of this daemon, in memory. */
#pragma once

#include "daemon/device/relay/queue.h"

#define LOCAL_MTU IBV_MTU_4096

struct local_device {
	struct device device;
	/* Guarded by the engine's lock. */
	struct local_qp *qps; /* by number */
	uint32_t last_qpn;
	uint32_t last_key_index;
};

enum local_wait {
	WAIT_NONE,
	WAIT_PEER,    /* for it to answer at all */
	WAIT_RECEIVE, /* for it to post one */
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
	enum local_wait wait;
	uint64_t give_up_ns; /* or 0 */
	bool is_awaited;     /* its peer waits for it to post a receive */
};

extern const struct task_ops local_task_ops;

/* The QP that this one is connected to, in whatever state, or NULL. */
struct local_qp *local_peer(const struct local_qp *qp);
/* The peer may be waiting on this QP, for something that has now come or never will. */
void local_wake_peer(const struct local_qp *qp);
void local_set_state(struct local_qp *qp, enum ibv_qp_state state);
