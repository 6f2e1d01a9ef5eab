/* Connection management: finding a peer by address and agreeing on a pair of QPs. */
#pragma once

#include "daemon/base/counter.h"
#include "daemon/base/worker.h"
#include "daemon/device/device.h"

struct cm_link;

enum cm_event_type {
	/* On a listener: `request` is a new link, now the handler's. With an `error`, reject it. */
	CM_REQUEST,
	CM_RESOLVED,	 /* the peer has a route: connect() */
	CM_SENT,	 /* on iWARP: the request has left, and nobody else has its TCP port */
	CM_RESPONSE,	 /* the peer accepted: ready the QP, then establish() */
	CM_ESTABLISHED,	 /* both sides are ready */
	CM_FAILED,	 /* `error` says why; the link is of no more use */
	CM_DISCONNECTED, /* likewise */
};

/* What one side tells the other. In an event, the depths are as this side should use them. */
struct cm_offer {
	uint32_t qpn;
	uint8_t initiator_depth;
	uint8_t responder_depth;
	uint8_t retry_count;
	uint8_t rnr_retry;
	struct rbk_private_data data;
};

struct cm_event {
	enum cm_event_type type;
	struct cm_link *request;
	struct cm_offer offer;
	struct error error;
};

typedef void cm_handler(void *owner, const struct cm_event *event);

/* A listener, or one end of a connection. Its events come on the loop, never inside a call. */
struct cm_link {
	const struct cm_ops *ops;
	struct device *device; /* of a request, the one that it came in on: NULL if not served */
	cm_handler *handler;
	void *owner;
	int fd;		  /* whose last close ends the connection, or -1 */
	bool has_used_qp; /* the kernel fails the QP if this connect does not succeed */
	union netaddr local;
	union netaddr peer;
	/* The port of the end that connects. Zero on iWARP and `local`, and the LID on RoCE too. */
	union ibv_gid source_gid;
	uint16_t source_lid;
};

/* Where a link runs what can block. The owner destroys the link on the same serial queue. */
struct cm_workers {
	struct work_queue *path_queue;
	struct work_queue *tcp_queue;
	struct serial_queue *serial_queue;
	struct completion_counter
		*pending; /* keeps the QP, whose number must not pass to another meanwhile */
};

/* All but destroy() run on the loop. Those without an `error` return a negative errno. */
struct cm_ops {
	/* On a wildcard or loopback host, it takes the requests of all devices that have these ops.
	 */
	int (*listen)(struct device *device, const union netaddr *address, uint32_t backlog,
		      struct cm_link **link, struct error *error);
	/* It goes on looking for a peer that is silent until the link is stopped. */
	int (*resolve)(struct device *device, const union netaddr *peer, uint32_t timeout_ms,
		       const struct cm_workers *workers, struct cm_link **link,
		       struct error *error);
	int (*connect)(struct cm_link *link, const struct cm_offer *offer);
	int (*accept)(struct cm_link *link, const struct cm_offer *offer);
	int (*establish)(struct cm_link *link);
	void (*reject)(struct cm_link *link, const void *data, size_t length);
	/* The attributes for a move to `attr->qp_state`. An empty mask means no move is needed. */
	int (*qp_attr)(struct cm_link *link, struct ibv_qp_attr *attr, int *mask);
	/* Holds back a listener's events. */
	void (*pause)(struct cm_link *link, bool paused);
	/* Ends the link's events. It comes after any reject(), and before destroy(). */
	void (*stop)(struct cm_link *link);
	/* Tells the peer, and frees the link. It can block. */
	void (*destroy)(struct cm_link *link);
};

extern const struct cm_ops rdma_cm_ops;
extern const struct cm_ops local_cm_ops;

/* Whether librdmacm has been used, and so may hold devices. */
extern bool rdma_cm_in_use;
/* Makes it let go of those that the kernel is removing. */
void rdma_cm_forget_removed(bool daemon_has_contexts);

/* The link owns `fd`, and can only be stopped and destroyed. NULL if out of memory. */
struct cm_link *cm_link_inherit(struct device *device, int fd);
