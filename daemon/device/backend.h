/*
 * The table of operations behind which every data path stands. Each returns 0 or a negative errno,
 * and runs on a worker unless it says otherwise. The caller owns the structures; a back end fills
 * in their results, and may hang its own state on `state`.
 */
#pragma once

#include "daemon/base/tally.h"
#include "daemon/device/device.h"

/* What the relay pins for each QP on iWARP, and maps. */
#define IWARP_BOUNCE_BYTES (64 * KIB)

struct driver;

/* What a back end tells its driver of an object. Only those two read it. */
struct driver_info {
	size_t size;
	uint64_t bytes[8];
};

struct dev_context {
	const struct backend *backend;
	struct device *device;
	int fd;
	int event_fd;		 /* readable while next_event() has something */
	struct driver_info info; /* also goes to a successor */
	struct generations *generations;
	_Atomic uint64_t gave_up_ms; /* when it last waited in vain for a busy object */
	void *state;
	struct traffic traffic; /* the relay counts it */
};

/* One session's use of a context. */
struct dev_client {
	struct dev_context *context;
	int fd; /* what the client is sent with the Device message */
	void *state;
};

struct dev_pd {
	uint32_t handle;
	void *state;
	uint32_t generation; /* of its handle, on a direct path */
};

struct dev_mr {
	uint32_t handle;
	uint32_t lkey;
	uint32_t rkey;
	uint32_t generation; /* of its handle, on a direct path */
	void *state;
};

struct dev_dmabuf {
	int fd;
	uint64_t offset;
	uint64_t length;
	uint64_t iova;
};

/* What a client lends to `local`, by Rbk__LendProcess__Kind; -1 for one that it has not. */
#define LENT_FDS 3
/* The buffer through which `local` copies to and from a client's process. */
#define OWN_COPY_BYTES (256 * KIB)

struct dev_process {
	int fds[LENT_FDS];
	Rbk__ProcessIdentity identity; /* as the client gave it */
	uid_t uid;
	void *state;
};

/* An MR of a client's own memory. */
struct dev_own_mr {
	const struct dev_pd *pd;
	struct dev_process *process;
	uint64_t address;
	uint64_t length;
	uint64_t iova;
	uint32_t access;
	bool needs_marks; /* those of proto/marks.h; its keys work after confirm_marks() */
	struct dev_mr mr;
};

struct dev_mw {
	const struct dev_pd *pd;
	enum ibv_mw_type type;
	uint32_t handle;
	uint32_t rkey;
	void *state;
	uint32_t generation; /* of its handle, on a direct path */
};

struct dev_ring {
	uint64_t offset;
	uint64_t size;
};

struct dev_channel {
	int fd; /* the caller sends it to the client, and closes it */
	void *state;
};

struct dev_cq {
	uint64_t id;	  /* names it in events */
	uint32_t entries; /* asked, then granted */
	uint32_t handle;
	struct dev_ring ring;
	struct driver_info info;
	uint32_t vector;
	const struct dev_channel *channel; /* NULL for one of its own */
	int channel_fd;			   /* the client's fd of that, while the CQ is being made */
	/* The caller sends these to the client, and closes them. Either may be -1. */
	int notify_fd;
	int ring_fd;
	void *state;
	uint32_t generation; /* of its handle, on a direct path */
};

struct dev_srq {
	uint64_t id; /* names it in events */
	const struct dev_pd *pd;
	uint32_t depth; /* these two are asked, then granted */
	uint32_t sge;
	uint32_t handle;
	uint32_t number;
	struct dev_ring ring;
	struct driver_info info;
	int ring_fd; /* as a CQ's */
	void *state;
	uint32_t generation; /* of its handle, on a direct path */
};

struct dev_ah {
	const struct dev_pd *pd;
	struct ibv_ah_attr attr; /* checked */
	uint32_t handle;
	/* The client's data path gets these two, to name it by in a send. */
	uint32_t number;
	struct driver_info info;
	void *state;
	uint32_t generation; /* of its handle, on a direct path */
};

struct dev_qp {
	uint64_t id; /* names it in events */
	const struct dev_pd *pd;
	struct dev_cq *send_cq;
	struct dev_cq *recv_cq;
	struct dev_srq *srq;   /* or NULL. With one, `cap` asks for no receive queue */
	enum ibv_qp_type type; /* RC, UC or UD */
	struct ibv_qp_cap cap; /* asked, then granted */
	bool signal_all;
	bool taken_away; /* its client did not ask for its end */
	uint32_t handle;
	uint32_t qpn;
	struct dev_ring send_ring;
	struct dev_ring recv_ring;
	struct driver_info info;
	int ring_fd; /* as a CQ's */
	void *state;
	uint32_t generation; /* of its handle, on a direct path */
};

/* Leave for a QP's client to use a key itself. */
struct dev_grant {
	uint32_t key;
	bool is_remote;
	uint32_t slot;
	bool may_map; /* the key is of a region that the client may be given */
	uid_t uid;    /* the client's */
	/* The back end fills in the rest. The fd stays its own. */
	uint64_t address;
	uint64_t length;
	uint32_t access;
	int life_fd;
	/* Unless `start` is 0: whose own memory it is, and where. */
	Rbk__ProcessIdentity process;
	uint64_t start;
};

struct dev_event {
	enum ibv_event_type type;
	uint64_t id; /* a direct client can forge it */
};

/* In the order in which they can be destroyed. */
enum handle_kind {
	HANDLE_MW,
	HANDLE_QP,
	HANDLE_SRQ,
	HANDLE_AH,
	HANDLE_CQ,
	HANDLE_MR,
	HANDLE_PD,
	HANDLE_KINDS,
};

struct backend {
	const char *name; /* of the data path that the client's library needs for it */
	enum rbk_datapath datapath;
	/* RBK_FEATURE_ flags. Their operations may be NULL without them. */
	uint32_t features;
	/* Its objects live in the kernel alone. A successor takes them over, by list_handles(). */
	bool survives_restart;
	/* These are for a direct path. */
	const struct driver *driver;
	uint32_t driver_id;    /* RDMA_DRIVER_... */
	bool is_optional;      /* a client has it only if its hello says so */
	const char *not_auto;  /* why datapath auto never takes it, or NULL */
	unsigned int flush_ms; /* how long the device may need to flush a QP that has failed */
	/* What each object takes of vm.max_map_count. An MR that takes one stays mapped. */
	unsigned int mappings_per_mr;
	unsigned int mappings_per_cq;
	unsigned int mappings_per_qp;
	unsigned int mappings_per_srq;

	int (*open)(struct dev_context *context);
	void (*close)(struct dev_context *context);
	/* Gives how many it wrote. */
	int (*list_handles)(struct dev_context *context, enum handle_kind kind, uint32_t *handles,
			    size_t capacity);
	/* These three run on the loop. next_event gives -EAGAIN when there is none. */
	int (*attach)(struct dev_client *client);
	void (*detach)(struct dev_client *client);
	int (*next_event)(struct dev_context *context, struct dev_event *event);

	int (*alloc_pd)(struct dev_context *context, struct dev_pd *pd);
	int (*dealloc_pd)(struct dev_context *context, struct dev_pd *pd);
	/* Makes the memory mapped at `start` reachable at `iova`. */
	int (*reg_mr)(struct dev_context *context, const struct dev_pd *pd, void *start,
		      uint64_t length, uint64_t iova, uint32_t access, struct dev_mr *mr);
	/* With RBK_FEATURE_DMABUF: the same for a range of a dma-buf, whose fd stays the caller's.
	 */
	int (*reg_dmabuf)(struct dev_context *context, const struct dev_pd *pd,
			  const struct dev_dmabuf *range, uint32_t access, struct dev_mr *mr);
	/* For a device that `moves_mrs`. Most keep the keys. After a failure, deregister it. */
	int (*move_mr)(struct dev_context *context, struct dev_mr *mr, const struct dev_pd *pd);
	int (*dereg_mr)(struct dev_context *context, struct dev_mr *mr);
	/* A direct client registers its own memory. For any thread: fills in all by the handle. */
	int (*query_mr)(struct dev_context *context, struct dev_own_mr *own);
	/* On the loop: from now on that handle is the daemon's. */
	void (*adopt_mr)(struct dev_context *context, struct dev_mr *mr);
	/* On `local` these do. A process's first sets its `state`, or gives -EBADF for its fds. */
	int (*reg_own_mr)(struct dev_context *context, struct dev_own_mr *own);
	int (*confirm_marks)(struct dev_own_mr *own);
	void (*close_process)(struct dev_process *process);
	int (*alloc_mw)(struct dev_context *context, struct dev_mw *mw);
	int (*dealloc_mw)(struct dev_context *context, struct dev_mw *mw);

	int (*create_cq)(struct dev_client *client, struct dev_cq *cq);
	int (*destroy_cq)(struct dev_client *client, struct dev_cq *cq);
	/* Optional. It makes a new ring. -EINVAL means that the CQ holds more than `entries`. */
	int (*resize_cq)(struct dev_client *client, struct dev_cq *cq);
	/* Optional. A channel outlasts its CQs. */
	int (*create_channel)(struct dev_client *client, struct dev_channel *channel);
	void (*destroy_channel)(struct dev_client *client, struct dev_channel *channel);

	/* Optional, on the loop: the deepest send queue for requests as large as `cap` allows. */
	uint32_t (*max_send_depth)(const struct dev_context *context, enum ibv_qp_type type,
				   const struct ibv_qp_cap *cap);
	int (*create_qp)(struct dev_client *client, struct dev_qp *qp);
	int (*destroy_qp)(struct dev_client *client, struct dev_qp *qp);
	int (*modify_qp)(struct dev_client *client, struct dev_qp *qp,
			 const struct ibv_qp_attr *attr, int mask);
	/* Runs on the loop, unless the device has `slow_queries`. */
	int (*query_qp_state)(struct dev_client *client, struct dev_qp *qp,
			      enum ibv_qp_state *state);
	/* Optional. The grant ends with its key, and with any change to the QP or to its peer. */
	int (*grant_key)(struct dev_client *client, struct dev_qp *qp, struct dev_grant *grant);
	/* With that, on the loop: adds the context's `traffic`, and what its clients have counted.
	 */
	void (*add_traffic)(struct dev_context *context, struct traffic *sum);

	/* With RBK_FEATURE_SRQ. An SRQ outlasts its QPs, and keeps its size. */
	int (*create_srq)(struct dev_client *client, struct dev_srq *srq);
	int (*destroy_srq)(struct dev_client *client, struct dev_srq *srq);
	/* The limit is at most its depth. It goes back to 0 with IBV_EVENT_SRQ_LIMIT_REACHED. */
	int (*arm_srq)(struct dev_client *client, struct dev_srq *srq, uint32_t limit);
	int (*query_srq_limit)(struct dev_client *client, struct dev_srq *srq, uint32_t *limit);

	/* With RBK_FEATURE_UD. A client may destroy an AH that a posted send still names. */
	int (*create_ah)(struct dev_client *client, struct dev_ah *ah);
	int (*destroy_ah)(struct dev_client *client, struct dev_ah *ah);

	/* With RBK_FEATURE_MULTICAST. A UD QP joins a group once, and leaves before its end. */
	int (*attach_mcast)(struct dev_client *client, struct dev_qp *qp, const union ibv_gid *gid,
			    uint16_t lid);
	int (*detach_mcast)(struct dev_client *client, struct dev_qp *qp, const union ibv_gid *gid,
			    uint16_t lid);
};

extern const struct backend rxe_backend;
extern const struct backend mlx5_backend;
extern const struct backend verbs_backend;
extern const struct backend local_backend;
