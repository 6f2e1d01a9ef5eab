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
	CM_RESOLVED,	 /* the peer has a route: connect() */
	CM_SENT,	 /* on iWARP: the request has left, and nobody else has its TCP port */
	CM_SENT_WITH_QP, /* likewise on siw, which fails the QP if the connect does not succeed */
	CM_RESPONSE,	 /* the peer accepted: ready the QP, then establish() */
	CM_ESTABLISHED,	 /* both sides are ready */
	CM_FAILED,	 /* `error` says why; the CM id is of no more use */
	CM_DISCONNECTED, /* likewise */
};

/* What one side tells the other. In an event, the depths are as this side should use them. */
struct cm_param {
	uint32_t qpn;
	uint8_t initiator_depth;
	uint8_t responder_depth;
	uint8_t retry_count;
	uint8_t rnr_retry;
	struct rbk_private_data data;
};

struct cm_event {
	enum cm_event_type type;
	struct cm_id *request;
	struct cm_param param;
	struct error error;
};

typedef void cm_handler(void *owner, const struct cm_event *event);

/* Like an rdma_cm_id: a listener, or one end of a connection. Its events come on the loop, never
 * inside a call. */
struct cm_id {
	const struct cm_ops *ops;
	struct device *device; /* of a request, the one that it came in on: NULL if not served */
	cm_handler *handler;
	void *owner;
	int fd; /* whose last close ends the connection, or -1 */
	union netaddr local;
	union netaddr peer;
	/* The port of the end that connects. Zero on iWARP and `local`, and the LID on RoCE too. */
	union ibv_gid source_gid;
	uint16_t source_lid;
};

/* Where a CM id runs what can block. The owner destroys the CM id on the same serial queue. */
struct cm_workers {
	struct work_queue *path_queue;
	struct work_queue *tcp_queue;
	struct serial_queue *serial_queue;
	/* Keeps the QP, whose number must not pass to another meanwhile. */
	struct completion_counter *qp_work;
};

/* All but destroy() run on the loop. Those without an `error` return a negative errno. */
struct cm_ops {
	/* On a wildcard or loopback host, it takes the requests of all devices with these ops. */
	int (*listen)(struct device *device, const union netaddr *address, uint32_t backlog,
		      struct cm_id **id, struct error *error);
	/* It goes on looking for a peer that is silent until the CM id is stopped. */
	int (*resolve)(struct device *device, const union netaddr *peer, uint32_t timeout_ms,
		       const struct cm_workers *workers, struct cm_id **id, struct error *error);
	int (*connect)(struct cm_id *id, const struct cm_param *param);
	int (*accept)(struct cm_id *id, const struct cm_param *param);
	int (*establish)(struct cm_id *id);
	/* Not after accept(): then only destroying rejects and also stops the reply's retries. */
	void (*reject)(struct cm_id *id, const void *data, size_t length);
	/* The attributes for a move to `state`. An empty mask means that no move is needed. */
	int (*qp_attr)(struct cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		       int *mask);
	/* Holds back a listener's events. */
	void (*pause)(struct cm_id *id, bool paused);
	/* Ends the CM id's events. It comes after any reject(), and before destroy(). */
	void (*stop)(struct cm_id *id);
	/* Disconnects, or rejects a request that is not established. It frees `id`, and can block.
	 */
	void (*destroy)(struct cm_id *id);
};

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
