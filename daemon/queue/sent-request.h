/*
 * The connection requests that the daemon has sent, so that a listener can tell which of those that
 * it gets come from a client of this daemon, and from which.
 */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/device/cm/cm.h"

struct session;

/*
 * What both ends know of a request. A peer that sends the same gains nothing: the QP that accepts
 * is then connected to the client's QP, and has the client's private data.
 */
struct sent_request_key {
	const struct cm_ops *ops;
	struct in6_addr from;
	struct in6_addr to;
	uint16_t from_port;
	uint16_t to_port;
	uint32_t qpn;
	union ibv_gid gid;
	uint32_t lid;
	uint32_t is_datagram;
	uint8_t data[RBK_CONNECT_DATA_MAX];
};

enum sent_stage {
	SENT_OVER,    /* its sender no longer waits for an answer */
	SENT_LEAVING, /* on iWARP, another process could still have its port */
	SENT_WAITING,
};

/* Part of a connection or an rdma_cm id, and listed until that is established or has closed. */
struct sent_request {
	const struct session *session; /* it may be gone once the stage is SENT_OVER */
	enum sent_stage stage;
	struct sent_request_key key;
	UT_hash_handle hh;
	bool has_arrived;
	bool by_loopback;
	bool is_pairing; /* it was let past connect-to, to reach its own session */
};

/* Before `id` sends `param`. It fails with -ENOMEM. */
int sent_request_add(struct sent_request *sent, const struct cm_id *id,
		     const struct cm_param *param);
/* One that is not listed is allowed. */
void sent_request_remove(struct sent_request *sent);
/* For a request that a listener has got. NULL if it is not from this daemon. */
struct sent_request *sent_request_find(const struct cm_id *id, const struct cm_param *param);
