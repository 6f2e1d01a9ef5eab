/* A reliable-connected queue pair, made for one session. */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/device/path.h"
#include "daemon/queue/cq.h"
#include "daemon/region/session-pd.h"

struct connection;

/* What a QP was connected to, for listings. */
struct qp_peer {
	uint32_t qpn;
	uint32_t mtu;
	uint8_t initiator_depth;
	uint8_t responder_depth;
	uint8_t gid_index;
	uint8_t traffic_class;
	uint8_t service_level;
	uint8_t ack_timeout;
	uint8_t retry_count;
	uint8_t rnr_retry;
	uint8_t min_rnr_timer;
	bool disconnected;
	union netaddr local;
	union netaddr address;
};

struct qp {
	struct dev_qp dev;
	struct session *session;
	struct session_device *session_device;
	struct session_pd *pd;
	struct pd_peer pd_peer;
	struct cq *send_cq;
	struct cq *recv_cq;
	struct list link;  /* in its session, from being made until being destroyed */
	UT_hash_handle hh; /* in its context likewise, unless memory was short */
	uint32_t access;
	uint32_t psn;
	struct tuning tuning; /* for connecting by hand */
	struct connection *connection;
	struct qp_peer peer;
	bool changing;	 /* a call is moving it to another state */
	bool connecting; /* between INIT and RTS, where a restart must not leave it */
	uint64_t origin;
	uint64_t last_move; /* the request that last connected or modified it */
	record_slot slot;
	bool failure_reported;
	bool revoked; /* it is taken away, and its session goes on */
	_Atomic enum ibv_qp_state known_state;
	struct {
		struct job job;
		struct list askers;
		struct list later_askers; /* for whom that query began too soon */
	} query;
	int result; /* of destroying */
	/* Work on the QP enters this, and holds off its destruction. */
	struct completion_counter users;
	struct serial_queue serial_queue;
	struct charge charge;
	struct completion_counter *pending;
	struct job job;
};

extern struct registry qps;

static inline bool qp_is_live(const struct qp *qp)
{
	return !list_empty(&qp->link);
}

static inline struct device *qp_device(const struct qp *qp)
{
	return qp->session_device->context->dev.device;
}

static inline const struct backend *qp_backend(const struct qp *qp)
{
	return qp->session_device->context->dev.backend;
}

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct qp *qp_new(struct session_pd *pd, struct cq *send_cq, struct cq *recv_cq, uint64_t id,
		  const struct ibv_qp_cap *cap, struct error *error);
/* Makes it live, once the device has it. */
void qp_enlist(struct qp *qp);
int qp_find(struct call *call, uint64_t id, struct qp **qp);
void qp_destroy(struct qp *qp, struct completion_counter *pending);
/* Destroys it, and tells its session why. */
void qp_take_away(struct qp *qp, const struct error *reason, struct completion_counter *pending);
void qp_report_event(const struct context *context, const struct dev_event *event);

/* These are for workers. */
int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask);
int qp_modify_error(const struct qp *qp, const struct ibv_qp_attr *attr, int result,
		    struct error *error);
int qp_follow_path(struct qp *qp, const struct path *path, struct error *error);
int qp_fail(struct qp *qp);
