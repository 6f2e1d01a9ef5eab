/* The constants and types that programs share with the daemon. rdmabroker.h includes this file. */
#ifndef RDMABROKER_TYPES_H
#define RDMABROKER_TYPES_H

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

#define RBK_NAME_MAX 128		  /* bytes of UTF-8 in a region's or domain's name */
#define RBK_DEVICE_NAME_SIZE 72		  /* "mlx5_0", or "mlx5_0:2" for a port after the first */
#define RBK_ADDRESS_SIZE 80		  /* "192.0.2.1:7471" or "[2001:db8::1]:7471" */
#define RBK_CONNECT_DATA_MAX 56		  /* private data in a connection request */
#define RBK_ACCEPT_DATA_MAX 196		  /* in an accept */
#define RBK_REJECT_DATA_MAX 148		  /* in a reject */
#define RBK_DATAGRAM_CONNECT_DATA_MAX 180 /* in the request of a datagram id */
#define RBK_DATAGRAM_ANSWER_DATA_MAX 136  /* in its accept or reject */

#define RBK_ACCESS_DEFAULT IBV_ACCESS_LOCAL_WRITE
#define RBK_ACCESS_STRING_SIZE 128

/* As a length: up to the end of the region or file. */
#define RBK_TO_END UINT64_MAX

/* The numbers never change. `rdmabrokerctl explain` describes each. */
enum rbk_code {
	RBK_OK = 0,
	RBK_E_INTERNAL = 1,
	RBK_E_INVALID_ARGUMENT = 2,
	RBK_E_BAD_HANDLE = 3,
	RBK_E_BAD_MESSAGE = 4,
	RBK_E_VERSION = 5,
	RBK_E_UNSUPPORTED = 6,
	RBK_E_NO_DAEMON = 7,
	RBK_E_SESSION_LOST = 8,
	RBK_E_FORKED = 9,
	RBK_E_PERMISSION = 10,
	RBK_E_TIMEOUT = 11,
	RBK_E_NOT_READY = 12,
	RBK_E_IN_USE = 13,
	RBK_E_NO_DEVICE = 14,
	RBK_E_DEVICE_FAILURE = 15,
	RBK_E_DATAPATH = 16,
	RBK_E_NO_MEMORY = 17,
	RBK_E_DEVICE_FULL = 18,
	RBK_E_QUOTA = 19,
	RBK_E_MEMLOCK = 20,
	RBK_E_FD_LIMIT = 21,
	RBK_E_DEVICE_LIMIT = 22,
	RBK_E_ACCESS_UNKNOWN = 23,
	RBK_E_ACCESS_NEEDS_LOCAL_WRITE = 24,
	RBK_E_ACCESS_UNSUPPORTED = 25,
	RBK_E_BAD_NAME = 26,
	RBK_E_NAME_TAKEN = 27,
	RBK_E_NO_SUCH_REGION = 28,
	RBK_E_BAD_RANGE = 29,
	RBK_E_ADDRESS_TAKEN = 30,
	RBK_E_BAD_DESCRIPTOR = 31,
	RBK_E_QP_STATE = 32,
	RBK_E_BAD_ADDRESS = 33,
	RBK_E_PORT_IN_USE = 34,
	RBK_E_NO_ROUTE = 35,
	RBK_E_NO_LISTENER = 36,
	RBK_E_REJECTED = 37,
	RBK_E_NO_ANSWER = 38,
	RBK_E_CONNECTION_LOST = 39,
	RBK_E_PRIVATE_DATA = 40,
	RBK_E_QUEUE_FULL = 41,
	RBK_E_BAD_WORK_REQUEST = 42,
	RBK_E_CQ_OVERRUN = 43,
	RBK_E_CANCELLED = 44,
	RBK_E_COMPLETION = 45,
	RBK_E_BAD_MEMFD = 46,
	RBK_E_READ_ONLY = 47,
	RBK_E_HUGE_PAGES = 48,
	RBK_E_ACCESS_TOO_WIDE = 49,
	RBK_E_QP_TRANSITION = 50,
	RBK_E_QP_ATTR_MISSING = 51,
	RBK_E_QP_ATTR_SURPLUS = 52,
	RBK_E_QP_ATTR_VALUE = 53,
	RBK_E_BAD_INDEX = 54,
	RBK_E_NO_GID = 55,
	RBK_E_BAD_ENDPOINT = 56,
	RBK_E_WC_FLUSHED = 57,
	RBK_E_WC_LOCAL_BUFFER = 58,
	RBK_E_WC_RECEIVE_TOO_SMALL = 59,
	RBK_E_WC_PEER_NOT_READY = 60,
	RBK_E_WC_PEER_SILENT = 61,
	RBK_E_WC_REMOTE_KEY = 62,
	RBK_E_WC_REMOTE_BOUNDS = 63,
	RBK_E_WC_REGION_RIGHTS = 64,
	RBK_E_WC_QP_RIGHTS = 65,
	RBK_E_WC_REMOTE_ACCESS = 66,
	RBK_E_POLICY = 67,
	RBK_E_REVOKED = 68,
	RBK_E_BAD_CONFIG = 69,
	RBK_E_MISMATCH = 70,
	RBK_E_STALE = 71,
	RBK_E_RESTARTED = 72,
	RBK_E_POOL_FULL = 73,
	RBK_E_DEVICE_REMOVED = 74,
	RBK_E_UNFINISHED = 75,
	RBK_E_NO_KEEPER = 76,
	RBK_E_BAD_DMABUF = 77,
	RBK_E_INTERRUPTED = 78,
	RBK_E_DOMAIN_EXISTS = 79,
	RBK_E_NO_SUCH_DOMAIN = 80,
};

enum rbk_datapath {
	RBK_DATAPATH_AUTO = 0,
	RBK_DATAPATH_DIRECT = 1,
	RBK_DATAPATH_RELAY = 2,
};

/* What a device may offer besides RC QPs. */
enum {
	RBK_FEATURE_SRQ = 1 << 0,
	RBK_FEATURE_UC = 1 << 1,
	RBK_FEATURE_UD = 1 << 2, /* with address handles */
	RBK_FEATURE_MULTICAST = 1 << 3,
	RBK_FEATURE_ATOMIC_WRITE = 1 << 4,
	RBK_FEATURE_DMABUF = 1 << 5,
};

enum rbk_transport {
	RBK_TRANSPORT_ROCE = 0, /* and `local`, which behaves alike */
	RBK_TRANSPORT_INFINIBAND = 1,
	RBK_TRANSPORT_IWARP = 2,
};

enum rbk_file_step {
	RBK_FILE_RESERVE = 1, /* you are about to write up to `length` */
	RBK_FILE_FINISH = 2,  /* the file is whole, and has `length` bytes */
	RBK_FILE_ABANDON = 3, /* the file stays unfinished, and others may write */
};

/* What a QP's peer needs to connect to it without rdma_cm. */
struct rbk_endpoint {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t psn;
	uint32_t mtu; /* in bytes; 0 in a peer's endpoint means the same as yours */
	uint16_t lid; /* needed on InfiniBand */
	uint8_t initiator_depth;
	uint8_t responder_depth;
	uint32_t reserved[4]; /* must be zero */
};

struct rbk_private_data {
	uint32_t length; /* can be more than was sent, since the transport pads with zeros */
	uint8_t bytes[256];
};

enum {
	RBK_CM_DATAGRAM = 1 << 0, /* it is for UD QPs, and its ports are those of RDMA_PS_UDP */
	RBK_CM_REUSE_ADDRESS = 1 << 1, /* share the port with such ids, while none listens */
	RBK_CM_IPV6_ONLY = 1 << 2,     /* bound to "::", leave the port's IPv4 peers to another */
};

enum rbk_cm_state {
	RBK_CM_NEW = 0,
	RBK_CM_BOUND = 1,
	RBK_CM_RESOLVING = 2,
	RBK_CM_RESOLVED = 3,
	RBK_CM_ROUTING = 4,
	RBK_CM_ROUTED = 5,
	RBK_CM_CONNECTING = 6,
	RBK_CM_RESPONDED = 7, /* the peer has accepted */
	RBK_CM_REQUESTED = 8, /* it was made from a peer's request */
	RBK_CM_ACCEPTING = 9,
	RBK_CM_ESTABLISHED = 10,
	RBK_CM_ENDED = 11,
};

/* What one side tells the other. Received depths are as this side should use them. */
struct rbk_cm_param {
	uint32_t qpn;
	uint32_t qkey;		 /* only received, by a datagram id */
	uint8_t initiator_depth; /* reads and atomics in flight towards the peer */
	uint8_t responder_depth; /* reads and atomics in flight from the peer */
	uint8_t retry_count;	 /* 0 to 7, for both QPs; an accept's is ignored */
	uint8_t rnr_retry;	 /* 0 to 7, for the other side's QP */
	uint8_t flow_control;
	uint8_t srq; /* nonzero if the QP has an SRQ */
	uint8_t reserved[2];
};

/* All that was wrong with a modification. The masks hold IBV_QP_ bits. */
struct rbk_qp_faults {
	size_t size;
	enum ibv_qp_state state; /* the QP's present state */
	int bad_transition;	 /* nonzero if it cannot go from there to the state asked for */
	int missing;		 /* the IBV_QP_ bits that the transition needs and the mask lacks */
	int surplus;		 /* the bits that the transition does not take */
	int invalid;		 /* the bits whose values are not allowed */
	int reserved;
};

#endif
