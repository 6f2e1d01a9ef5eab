/*
 * A session's rdma_cm id. Unlike a connection it has no QP: its client takes each step of the
 * handshake, and moves a QP of its own.
 */
#pragma once

#include "daemon/queue/conn-request.h"
#include "daemon/queue/qp.h"
#include "daemon/queue/sent-request.h"

struct cm_group {
	struct list link;
	union netaddr address;
	struct charge charge;
};

struct session_cm {
	struct object object; /* it has a device once it has an address */
	enum rbk_cm_state state;
	uint32_t flags;
	struct cm_id *cm_id; /* NULL while it is NEW, and once a worker is to destroy it */
	struct cm_id *old_id;
	struct serial_queue serial_queue;
	struct job destroy_job;
	struct event *timer; /* while it resolves */
	uint64_t last_command;

	/* What the CM id last had. */
	union netaddr local;
	union netaddr peer;
	union ibv_gid gid;
	union ibv_gid peer_gid;
	uint16_t pkey;

	union netaddr target; /* the peer as the client named it */
	struct sent_request sent;
	uint32_t qpn;
	struct rbk_cm_param remote;
	struct ibv_ah_attr vector; /* to the peer, once the client has asked for it */
	bool has_vector;
	struct qp *qp; /* on iWARP, the one that the kernel connects */
	struct qp_borrower borrower;
	struct list groups;
	uint32_t group_count;
};

/* A message, with all that it points to but the id. */
struct cm_description {
	Rbk__CmId wire;
	Rbk__Address addresses[2];
	Rbk__CmParam remote;
	Rbk__ModifyQp qp_attr;
	Rbk__AddressVector vectors[2];
};

extern const struct object_type session_cm_type;
extern struct registry session_cms;

static inline bool session_cm_is_datagram(const struct session_cm *cm)
{
	return cm->flags & RBK_CM_DATAGRAM;
}

/* `id` is 0 unless it is being restored. NULL, with `error` filled, if refused. */
struct session_cm *session_cm_new(struct session *session, uint64_t id, uint32_t flags,
				  struct error *error);
/* Makes it hold a port of the device. */
int session_cm_bind(struct session_cm *cm, struct session_device *device,
		    const union netaddr *address, struct error *error);
/* It takes over the CM id. */
void session_cm_take(struct session_cm *cm, struct session_device *device, struct cm_id *id);
/* It takes over the request, and frees that. */
void session_cm_take_request(struct session_cm *cm, struct session_device *device,
			     struct conn_request *request);
/* Has the end of the QP end it. */
void session_cm_borrow(struct session_cm *cm, struct qp *qp);
/* Has it fail unless it changes its state in that time. */
int session_cm_limit_time(struct session_cm *cm, uint32_t timeout_ms, struct error *error);
void session_cm_enter(struct session_cm *cm, enum rbk_cm_state state);
/* Acts as if the CM id had given this event, and so tells the client. */
cm_handler session_cm_handle;
/* Disconnects or rejects the peer, and tells the client nothing. */
void session_cm_end(struct session_cm *cm);
/* Lets go of a bound id's port at once, for another CM id to take. */
void session_cm_unbind(struct session_cm *cm);
/* The same for a listener's sake, and ends it. Any other `id` is ignored. */
void session_cm_give_up_port(struct session *session, uint64_t id);
void session_cm_leave(struct session_cm *cm, struct cm_group *group);

/* False while it has no address, or one that stands for all devices. */
bool session_cm_is_on_device(const struct session_cm *cm);
/* Whether an id of the session has got that very peer past the policy. */
bool session_cm_vouches(struct session *session, const struct device *device,
			const struct ibv_qp_attr *attr, int mask);
/* Gives the message. `attr` may be NULL. */
Rbk__CmId *session_cm_describe(const struct session_cm *cm, const struct ibv_qp_attr *attr,
			       int mask, struct cm_description *description);
