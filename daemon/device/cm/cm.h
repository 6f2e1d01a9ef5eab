/* Connection management: finding a peer by address and agreeing on a pair of QPs. */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/base/counter.h"
#include "daemon/base/worker.h"
#include "daemon/device/device.h"

struct cm_id;

enum cm_event_type {
	/* On a listener: `request` is now the handler's, which must reject it given an `error`. */
	CM_REQUEST,
	CM_ADDRESS_RESOLVED, /* the peer has been found: resolve_route() */
	CM_RESOLVED,	     /* the peer has a route: connect() */
	CM_SENT,	     /* on iWARP: the request has left, and nobody else has its TCP port */
	CM_SENT_WITH_QP, /* likewise on siw, which fails the QP if the connect does not succeed */
	CM_RESPONSE,	 /* the peer accepted: ready the QP, then establish() */
	CM_ESTABLISHED,	 /* both sides are ready */
	CM_FAILED,	 /* `error` says why; the CM id is of no more use */
	CM_DISCONNECTED, /* likewise */
	CM_JOINED,	 /* to `group`, unless `error` says why not */
};

/* What one side tells the other. In an event, the depths are as this side should use them. */
struct cm_param {
	uint32_t qpn;
	uint8_t initiator_depth;
	uint8_t responder_depth;
	uint8_t retry_count;
	uint8_t rnr_retry;
	uint8_t flow_control;
	uint8_t srq;
	struct rbk_private_data data;
};

struct cm_event {
	enum cm_event_type type;
	struct cm_id *request;
	struct cm_param param;
	struct error error;
	/* Of a datagram id: how to reach its peer, or the group that it gave to join(). */
	struct ibv_ah_attr ah_attr;
	uint32_t qkey;
	const union netaddr *group;
};

typedef void cm_handler(void *owner, const struct cm_event *event);

/* Like an rdma_cm_id: a listener, or one end of a connection. Its events come on the loop, never
 * inside a call. */
struct cm_id {
	const struct cm_ops *ops;
	struct device *device; /* of a request, the one that it came in on: NULL if not served */
	cm_handler *handler;
	void *owner;
	int fd;		/* whose last close ends the connection, or -1 */
	uint32_t flags; /* such as RBK_CM_DATAGRAM */
	union netaddr local;
	union netaddr peer;
	union ibv_gid gid;
	union ibv_gid peer_gid;
	uint16_t pkey;
	/* The port of the end that connects. Zero on iWARP, on `local` and for datagrams, and the
	 * LID on RoCE too. */
	union ibv_gid source_gid;
	uint16_t source_lid;
};

/* Where a CM id runs what can block. The owner destroys the CM id on the same serial queue. */
struct cm_workers {
	struct work_queue *path_queue;
	struct work_queue *tcp_queue;
	struct serial_queue *serial_queue;
};

/* Whom an id is to connect to, and from where. */
struct cm_target {
	union netaddr peer;
	union netaddr source; /* the route chooses what this leaves out */
	uint32_t flags;
	uint32_t timeout_ms; /* for finding the route */
};

/* A negative number leaves the choice to the connection manager. */
struct cm_route_options {
	uint32_t timeout_ms;
	int traffic_class;
	int ack_timeout;
};

/* All but destroy() run on the loop. Those without an `error` return a negative errno. */
struct cm_ops {
	/*
	 * Holds a port, and listens on it unless `backlog` is 0. On a wildcard or loopback host, it
	 * takes the requests of all devices with these ops.
	 */
	int (*bind)(struct device *device, const union netaddr *address, uint32_t flags,
		    uint32_t backlog, struct cm_id **id, struct error *error);
	/* It goes on looking for a peer that is silent until the CM id is stopped. */
	int (*resolve)(struct device *device, const struct cm_target *target,
		       const struct cm_workers *workers, struct cm_id **id, struct error *error);
	/* It cannot fail without `options`. */
	int (*resolve_route)(struct cm_id *id, const struct cm_route_options *options);
	/* `qp_work` keeps the QP on iWARP, whose number must not pass to another meanwhile. */
	int (*connect)(struct cm_id *id, const struct cm_param *param,
		       struct completion_counter *qp_work);
	int (*accept)(struct cm_id *id, const struct cm_param *param);
	int (*establish)(struct cm_id *id);
	/* Not after accept(): then only destroying rejects and also stops the reply's retries. */
	void (*reject)(struct cm_id *id, const void *data, size_t length);
	/* The attributes for a move to `state`. An empty mask means that no move is needed. */
	int (*qp_attr)(struct cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		       int *mask);
	/*
	 * Fills in `joined`, or gives -EINPROGRESS if that event will follow. `group` must last
	 * until leave() or stop().
	 */
	int (*join)(struct cm_id *id, const union netaddr *group, bool send_only,
		    struct cm_event *joined);
	void (*leave)(struct cm_id *id, const union netaddr *group);
	/* Holds back a listener's events. */
	void (*pause)(struct cm_id *id, bool paused);
	/* Ends the CM id's events. It comes after any reject(), and before destroy(). */
	void (*stop)(struct cm_id *id);
	/* Disconnects, or rejects a request that is not established. It frees `id`, and can block.
	 */
	void (*destroy)(struct cm_id *id);
};

#define CM_DATAGRAM_QKEY 0x01234567 /* RDMA_UDP_QKEY */
#define RESOLVE_TIMEOUT_MAX_MS 60000

static inline bool cm_is_datagram(const struct cm_id *id)
{
	return id->flags & RBK_CM_DATAGRAM;
}

/* Such a target has no route to find, only a device. */
static inline bool cm_target_is_group(const struct cm_target *target)
{
	return target->flags & RBK_CM_DATAGRAM && netaddr_is_multicast(&target->peer);
}

/* For one that has no peer to tell, and no work under way. That does not block. */
static inline void cm_id_close(struct cm_id *id)
{
	id->ops->stop(id);
	id->ops->destroy(id);
}

extern const struct cm_ops rdma_cm_ops;
extern const struct cm_ops local_cm_ops;

/* Makes librdmacm let go of the devices that the kernel is removing. */
void rdma_cm_forget_removed(bool daemon_has_contexts);

/* For the channel of an earlier daemon. It owns `fd`, and can only be stopped and destroyed. NULL
 * if out of memory. */
struct cm_id *cm_id_inherit(struct device *device, int fd);

/* For RBK_E_NO_LISTENER, RBK_E_NO_ANSWER, RBK_E_REJECTED or RBK_E_CONNECTION_LOST. */
static inline void cm_explain(const struct cm_id *id, enum rbk_code code, struct error *error)
{
	error_set(error, code, code == RBK_E_NO_LISTENER ? "address" : NULL,
		  code == RBK_E_NO_LISTENER ? "nothing listens on %s"
		  : code == RBK_E_NO_ANSWER ? "%s did not answer"
		  : code == RBK_E_REJECTED  ? "%s rejected the connection"
					    : "%s gave up connecting",
		  netaddr_format(&id->peer).text);
}

static inline ProtobufCBinaryData private_data_to_wire(const struct rbk_private_data *data)
{
	return (ProtobufCBinaryData){ data->length, (uint8_t *)data->bytes };
}

static inline struct rbk_private_data private_data_from_wire(const ProtobufCBinaryData *wire)
{
	struct rbk_private_data data = { 0 };

	data.length = (uint32_t)copy_bytes(data.bytes, sizeof(data.bytes), wire->data, wire->len);
	return data;
}
