/* A queue pair, made for one session. */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/device/path.h"
#include "daemon/queue/cq.h"
#include "daemon/queue/srq.h"

struct connection;

/* What a QP was connected to, and how, for listings and queries. */
struct qp_peer {
	union {
		uint32_t recorded[25]; /* so the order below is part of the record's format */
		struct {
			uint32_t qpn, mtu, initiator_depth, responder_depth;
			uint32_t gid_index, traffic_class, service_level;
			uint32_t ack_timeout, retry_count, rnr_retry, min_rnr_timer;
			uint32_t pkey_index, qkey, rq_psn, sq_psn;
			uint32_t lid, path_bits, static_rate, is_global, flow_label, hop_limit;
			uint32_t gid[4];
		};
	};
	bool disconnected;
	union netaddr local;
	union netaddr address;
};

/* An object that must end before its QP. It counts itself in the QP's `work`. */
struct qp_dependent {
	struct list link;
	struct object *object;
};

/* What a QP is made of. */
struct qp_parts {
	struct session_pd *pd;
	struct cq *send_cq;
	struct cq *recv_cq;
	struct srq *srq; /* or NULL */
	enum ibv_qp_type type;
	struct ibv_qp_cap cap;
};

/* An rdma_cm id for which the kernel connects a QP. When told, it must let go of the QP. */
struct qp_borrower {
	void (*on_end)(struct qp_borrower *borrower);
};

struct qp {
	struct object object;
	struct dev_qp dev;
	struct session_pd *pd;
	struct pd_peer pd_peer;
	struct cq *send_cq;
	struct cq *recv_cq;
	struct srq *srq;	 /* or NULL */
	struct list memberships; /* of struct qp_dependent */
	UT_hash_handle hh;	 /* in its context while it is live, unless memory was short */
	uint32_t access;
	uint32_t psn;
	struct conn_options options; /* for connecting without rdma_cm */
	struct connection *connection;
	struct qp_borrower *borrower;
	struct qp_peer peer;
	const struct path *move; /* along which a call is moving it, or NULL */
	uint64_t last_move;	 /* the request that last connected or modified it */
	bool failure_reported;
	bool last_receive_reported; /* since its last move */
	bool revoked;		    /* it is taken away, and its session goes on */
	_Atomic enum ibv_qp_state known_state;
	struct {
		struct job job;
		struct list waiters;
		struct list later_waiters; /* for whom that query began too soon */
	} query;
	struct serial_queue serial_queue;
};

extern const struct object_type qp_type;
extern struct registry qps;

/* What its queues count in max-queue-memory. */
uint64_t qp_memory(const struct ibv_qp_cap *cap);

static inline struct device *qp_device(const struct qp *qp)
{
	return object_context(&qp->object)->dev.device;
}

static inline const struct backend *qp_backend(const struct qp *qp)
{
	return object_context(&qp->object)->dev.backend;
}

/* NULL, with the call's error filled, if its session has no such QP. */
static inline struct qp *qp_find(struct call *call, uint64_t id)
{
	return object_find(call, &qp_type, id);
}

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct qp *qp_new(const struct qp_parts *parts, uint64_t id, struct error *error);
/* On a worker. `state` is RESET or INIT. */
int qp_create(struct qp *qp, enum ibv_qp_state state, struct error *error);
/* On a worker. */
int qp_follow_path(struct qp *qp, const struct path *path, struct error *error);
/* Once it is live: lets its context find it by number, and its session count it. */
void qp_index(struct qp *qp);
/* Writes it to the record, if it is live. */
void qp_save(struct qp *qp);
/* From the one to the other, the call's worker step may move it, and no other call may. */
void qp_begin_move(struct qp *qp, struct call *call, const struct path *path);
void qp_end_move(struct qp *qp, const struct call *call);
/* For a replay: the QP, if the daemon before this one moved it as the call asks. Else NULL. */
struct qp *qp_moved_by(const struct call *call, uint64_t id);
/* Destroys it, and tells its session why. */
void qp_take_away(struct qp *qp, const struct error *reason, struct completion_counter *pending);
