/*
 * librdmabroker: remote-accessible buffers and connected queue pairs from rdmabrokerd.
 *
 * Results. A call that returns int gives 0 or a negative errno. On failure it also sets errno,
 * leaves its outputs alone, and stores a detail that rbk_last_error() returns.
 *
 * Verbs objects. ibv_post_send(), ibv_post_recv(), ibv_poll_cq() and ibv_req_notify_cq() work on
 * the objects made here. Do not pass them to a function that libibverbs exports, such as
 * ibv_destroy_qp() or ibv_get_cq_event(): use the rbk_ call for the job.
 *
 * Threads. Every call is thread-safe, provided that no thread uses an object while another destroys
 * it. The library starts no threads, installs no signal handlers and prints nothing. A child of
 * fork() shares the regions' memory, but its calls on the parent's session fail, except for
 * rbk_close(), which frees the child's copy.
 *
 * Standard streams. Before the library makes an fd, it fills each of 0, 1 and 2 that is closed with
 * a close-on-exec placeholder, on which reads and writes still fail with EBADF.
 *
 * Destroying. A call that destroys, releases or revokes gives 0 only once peers have lost their
 * access through the object, and has then freed it. It has also freed it if its code is
 * RBK_E_DEVICE_FAILURE (the device would not let go) or RBK_E_SESSION_LOST (no daemon confirmed the
 * end), but peers may still have access. After RBK_E_TIMEOUT the daemon may yet end the object, so
 * only repeat the call. After any other failure the object is whole, and the call can be repeated.
 *
 * A lost session. Calls that need the daemon fail with RBK_E_SESSION_LOST. Those that destroy give
 * 0 if the object has ended with the session. What needs no daemon goes on: describing an object,
 * taking queued events, polling, and a pool's existing buffers. If the daemon was killed, a direct
 * data path goes on working, and peers may keep their access until rbk_close().
 *
 * Structures that begin with `size` can grow: fill them with RBK_OPTS() or RBK_INIT(). Options may
 * be NULL, and a zero field means the default. Results that this library does not know are zeroed.
 * Timeouts are in milliseconds. -1 waits for ever; as an argument, 0 does not wait.
 */
#ifndef RDMABROKER_H
#define RDMABROKER_H

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

#include "rdmabroker-types.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#ifdef __cplusplus
/* Give the fields in their declared order. RBK_OPTS() lasts to the end of the statement. */
#define RBK_INIT(type, ...) (type{ .size = sizeof(struct type), __VA_ARGS__ })
#define RBK_OPTS(type, ...) (&static_cast<const struct type &>(RBK_INIT(type, __VA_ARGS__)))
#else
#define RBK_INIT(type, ...) ((struct type){ .size = sizeof(struct type), __VA_ARGS__ })
#define RBK_OPTS(type, ...) (&RBK_INIT(type, __VA_ARGS__))
#endif

/* Asks for 0 in an option that says it takes it. RBK_EXACTLY() is for an int that may be 0. */
#define RBK_ZERO (-0x7fffffff - 1)
#define RBK_EXACTLY(value) ((value) ? (int)(value) : RBK_ZERO)

#define RBK_DESCRIPTOR_SIZE 40
#define RBK_ENDPOINT_SIZE 40

struct rbk_session;
struct rbk_listener;
struct rbk_pool;
struct rbk_request;
struct rbk_window;

/* Errors */

/* Made by the library alone; later releases may add fields at the end. No string is NULL. */
struct rbk_error {
	enum rbk_code code;
	int errnum;	       /* the positive errno */
	int retry;	       /* nonzero if the same call may succeed later */
	const char *name;      /* of the code, such as "quota" */
	const char *operation; /* the call that failed, such as "rbk_region_create" */
	const char *field;     /* the argument or setting at fault, or "" */
	uint64_t value;	       /* what was asked, where that is a number */
	uint64_t limit;	       /* what is allowed, where there is a limit */
	const char *message;   /* one sentence: the cause, then the remedy */
};

/* The calling thread's latest failure. Never NULL; valid until that thread's next failure. */
const struct rbk_error *rbk_last_error(void);

/* What a code means in general. The strings are static. */
struct rbk_code_info {
	size_t size;
	const char *name;
	const char *meaning;
	const char *remedy;
	int errnum;
	int retry;
};

/* Codes count from 0 without gaps; past the last one this gives -EINVAL. */
int rbk_code_query(enum rbk_code code, struct rbk_code_info *info);

/* Sessions */

enum {
	RBK_OPEN_DIRECT = 1 << 0, /* refuse a device on which the daemon would relay requests */
	RBK_OPEN_ADMIN = 1 << 1,  /* use the control socket, to act in any domain */
};

struct rbk_open_opts {
	size_t size;
	const char *dir; /* default: $RDMABROKER_DIR, else /run/rdmabroker; or a domain's socket */
	/*
	 * For objects that name none. Default: $RDMABROKER_DEVICE. Without that the first use
	 * decides: the device that rbk_route() finds or whose address rbk_listen() takes, else the
	 * first that has a link and an address.
	 */
	const char *device;
	/* Default: $RDMABROKER_DOMAIN, else the one that the policy gives the caller. */
	const char *domain;
	uint32_t flags;
	int timeout_ms; /* for the daemon to answer; default 30 s. Large regions get longer. */
	/* Names its default PDs, to share them. Default: $RDMABROKER_PD; with "" they are its own.
	 */
	const char *pd_name;
};

int rbk_open(const struct rbk_open_opts *opts, struct rbk_session **session);

/*
 * Destroys all of the session's objects and unmaps its regions. It waits up to 5 s for the daemon
 * to confirm that peers have lost access. NULL is allowed.
 */
void rbk_close(struct rbk_session *session);

/* Asks the daemon for an answer and nothing else, to see that the session is alive. */
int rbk_ping(struct rbk_session *session);

struct rbk_device_info {
	size_t size;
	char name[RBK_DEVICE_NAME_SIZE];
	char address[RBK_ADDRESS_SIZE]; /* an IP address of the port, or "" */
	enum rbk_datapath datapath;
	uint32_t port;
	uint32_t access; /* the flags that the device offers */
	uint32_t max_queue_depth;
	uint32_t max_sge;
	uint32_t max_inline;
	uint32_t max_cq_entries;
	uint32_t max_read_depth;
	uint64_t max_region_length;
	uint64_t max_message_length;
	uint32_t gid_count; /* the length of the table, which has gaps */
	uint32_t pkey_count;
	enum rbk_transport transport;
	uint32_t reserved;
};

/* `device` may be NULL for the session's default. */
int rbk_device_query(struct rbk_session *session, const char *device, struct rbk_device_info *info);
/* An index past the table gives -EINVAL, an empty entry -ENODATA, and a failed query -EIO. */
int rbk_device_gid(struct rbk_session *session, const char *device, uint32_t index,
		   struct ibv_gid_entry *entry);
/* `pkey` is in host byte order. */
int rbk_device_pkey(struct rbk_session *session, const char *device, uint32_t index,
		    uint16_t *pkey);

/*
 * Access flags: IBV_ACCESS_LOCAL_WRITE, _REMOTE_WRITE, _REMOTE_READ, _REMOTE_ATOMIC and _MW_BIND.
 * A region may also have _ON_DEMAND, which is refused unless the device has it, and
 * _RELAXED_ORDERING, which is a hint.
 */

/* Reads a list such as "local-write,remote-read", in any case, with or without IBV_ACCESS_. */
int rbk_access_parse(const char *text, uint32_t *access);
/* Writes such a list, or "none", and returns `text`. */
const char *rbk_access_format(uint32_t access, char text[RBK_ACCESS_STRING_SIZE]);

/*
 * Protection domains. The peer of a QP reaches the regions and windows of that QP's PD, and nothing
 * else; and a request can use only the lkeys of that PD. A session has a default PD on each device,
 * which is `mr->pd` and `qp->pd` unless the options name another.
 */

struct rbk_pd_opts {
	size_t size;
	const char *device;
	const char *name; /* sessions of a domain that give the same name share the PD */
};

/* `pd->handle` is set once the PD has a region or a QP. */
int rbk_pd_create(struct rbk_session *session, const struct rbk_pd_opts *opts, struct ibv_pd **pd);
/* Gives the same memory, at the same address, with keys in `pd`. Release each. */
int rbk_pd_register(struct ibv_pd *pd, const struct ibv_mr *mr, struct ibv_mr **other);
/* Gives -EBUSY while the session has a region, pool, window or QP in it. */
int rbk_pd_destroy(struct ibv_pd *pd);

/* Regions */

enum {
	RBK_REGION_KEEP = 1 << 0,	  /* stays until rbk_region_delete(); needs a name */
	RBK_REGION_SAME_ADDRESS = 1 << 1, /* fail rather than map it at another address */
	RBK_REGION_READ_ONLY = 1 << 2,	  /* the mapping cannot be written; see rbk_region_open() */
	RBK_REGION_EXCLUSIVE = 1 << 3,	  /* no other session of the domain may hold it meanwhile */
	RBK_REGION_FRESH_RKEY = 1 << 4,	  /* on opening: new keys, which shut out old peers */
	RBK_REGION_PROGRESS = 1 << 8,	  /* for the _async call: send RBK_EVENT_REGION_PROGRESS */
	RBK_REGION_NO_KEYS = 1 << 9,	  /* only the mapping; see rbk_region_open() */
	/* These are in rbk_region_info only. */
	RBK_REGION_CREATED = 1 << 5, /* by this call, not reopened */
	RBK_REGION_UNCLEAN = 1 << 6, /* its last holder ended without a release or rbk_close() */
	RBK_REGION_DURABLE = 1 << 7, /* its bytes will survive a restart of the daemon */
};

struct rbk_region_opts {
	size_t size;
	const char *name; /* unique in the domain; default: anonymous */
	const char *device;
	uint32_t flags;
	int numa_node;	    /* takes RBK_ZERO; default: wherever the kernel likes */
	uint64_t page_size; /* 2 MiB or 1 GiB for huge pages; default: ordinary pages */
	uint64_t linger_ms; /* a kept region that nobody holds for this long ends; default: never */
	const char *owner;  /* for rbk_region_open(): the domain that shares it; default: ours */
	struct ibv_pd *pd;  /* which decides the device; default: the session's */
};

/*
 * Makes zeroed, registered memory and maps it. Any pointer into `mr->addr` is a valid sge.addr with
 * `mr->lkey`, and a valid remote address with `mr->rkey`.
 */
int rbk_region_create(struct rbk_session *session, uint64_t length, uint32_t access,
		      const struct rbk_region_opts *opts, struct ibv_mr **mr);
/* Ends in RBK_EVENT_REGION_READY or RBK_EVENT_REGION_FAILED, which carry `user_data`. */
int rbk_region_create_async(struct rbk_session *session, uint64_t length, uint32_t access,
			    const struct rbk_region_opts *opts, void *user_data);

/*
 * Cancels the session's unfinished rbk_region_create_async() calls that have this `user_data`. Each
 * ends in RBK_EVENT_REGION_FAILED with RBK_E_CANCELLED, or in _READY if it was too late.
 */
int rbk_region_cancel(struct rbk_session *session, const void *user_data);

#define RBK_BATCH_MAX 4096

/* Makes `count` anonymous regions at once, all or none, for about the wait of one request. */
int rbk_region_create_batch(struct rbk_session *session, size_t count, const uint64_t *lengths,
			    uint32_t access, const struct rbk_region_opts *opts,
			    struct ibv_mr **mrs);
/*
 * Releases regions of one session at once, and sets the entry of each that it released to NULL.
 * It passes over NULL entries, so it can be repeated after a failure.
 */
int rbk_region_release_batch(struct ibv_mr **mrs, size_t count);

/*
 * Registers a range of the caller's memfd, which must have F_SEAL_SHRINK, and maps it once more.
 * `length` may be RBK_TO_END. The fd stays the caller's. One that is read-only or sealed against
 * writing can have remote-read only.
 */
int rbk_region_import(struct rbk_session *session, int fd, uint64_t offset, uint64_t length,
		      uint32_t access, const struct rbk_region_opts *opts, struct ibv_mr **mr);
/* Gives the same memory, at the same address, with keys for another device. Release each. */
int rbk_region_register(const struct ibv_mr *mr, const char *device, struct ibv_mr **other);
/*
 * Gives the kept region of that name, and creates it if there is none. One that exists keeps its
 * bytes and address, and must have this length and access. A program gets its former rkey back; see
 * restart.md. The QPs of a holder that has died are gone when the call returns. rbk_region_query()
 * tells what happened.
 */
int rbk_region_open_or_create(struct rbk_session *session, const char *name, uint64_t length,
			      uint32_t access, const struct rbk_region_opts *opts,
			      struct ibv_mr **mr);
/*
 * Maps a named region. The options for creating one are refused. With RBK_REGION_READ_ONLY the keys
 * are the same, but this holder's ending neither sets nor clears RBK_REGION_UNCLEAN. In a process
 * that holds a region both ways, the later hold is mapped elsewhere, as if the address were taken.
 *
 * RBK_REGION_NO_KEYS needs no device, and leaves the region's keys to others: `mr->context` and
 * `mr->pd` are NULL. With RBK_REGION_READ_ONLY too it is in no exclusive holder's way, nor they in
 * its.
 */
int rbk_region_open(struct rbk_session *session, const char *name,
		    const struct rbk_region_opts *opts, struct ibv_mr **mr);
/*
 * Unmaps it. Unless its PD has another hold on the region, that PD's peers have lost access when
 * the call returns. If the region ends and was not imported, its bytes are gone. It is refused
 * while the region has a window.
 */
int rbk_region_release(struct ibv_mr *mr);
/* Ends a named region. It is refused while a session holds the region. */
int rbk_region_delete(struct rbk_session *session, const char *name);

enum rbk_share {
	RBK_SHARE_READ_ONLY = 1,
	RBK_SHARE_WRITABLE = 2,
};

/*
 * Lets another domain, given by its name or by a user's, open a named region with keys of its own.
 * Changing the mode withdraws the share first.
 */
int rbk_region_share(struct rbk_session *session, const char *name, const char *domain,
		     enum rbk_share mode);
/* When it returns, that domain's keys reach nothing. Mappings that it already has stay. */
int rbk_region_unshare(struct rbk_session *session, const char *name, const char *domain);

struct rbk_region_info {
	size_t size;
	uint64_t id;
	char name[RBK_NAME_MAX + 8];
	char device[RBK_DEVICE_NAME_SIZE];
	struct ibv_context *context;
	/* As in the descriptor, and so not the ibv_mr's if this process had to map elsewhere. */
	uint64_t address;
	uint64_t length;
	uint64_t generation;
	uint32_t access;
	uint32_t handle;
	uint32_t lkey;
	uint32_t rkey;
	/* RBK_REGION_ flags, never _FRESH_RKEY or _PROGRESS; _SAME_ADDRESS if at `address`. */
	uint32_t flags;
	/* Access flags that were asked for as hints; in `access` too if the device took them. */
	uint32_t best_effort;
	uint64_t page_size;
};

int rbk_region_query(const struct ibv_mr *mr, struct rbk_region_info *info);

#define RBK_REGION_STRING_SIZE 768

/* One line for people. It holds the rkey, so keep it out of logs that others read. */
int rbk_region_format(const struct ibv_mr *mr, char text[RBK_REGION_STRING_SIZE]);
/* Gives a new close-on-exec fd for the region's memfd, which the caller closes. */
int rbk_region_fd(const struct ibv_mr *mr, int *fd);

/* What a peer needs to reach a region. The packed form is RBK_DESCRIPTOR_SIZE bytes. */
struct rbk_descriptor {
	uint64_t address;
	uint64_t length;
	uint64_t generation;
	uint32_t access;
	uint32_t rkey;
};

int rbk_region_describe(const struct ibv_mr *mr, struct rbk_descriptor *descriptor);
int rbk_descriptor_pack(const struct rbk_descriptor *descriptor,
			uint8_t packed[RBK_DESCRIPTOR_SIZE]);
/* `length` may be more than RBK_DESCRIPTOR_SIZE, since private data arrives padded. */
int rbk_descriptor_unpack(const void *packed, size_t length, struct rbk_descriptor *descriptor);
/* Gives -ESTALE unless it describes all or a part of a present region or window of the domain. */
int rbk_descriptor_check(struct rbk_session *session, const struct rbk_descriptor *descriptor);

/*
 * Files: the daemon's notes of what `rdmabrokerctl load` and `put` have stored in a region. A file
 * begins its room, which is the region or a part of it: `room` bytes from `offset`. These calls
 * move no bytes, and stop nobody from writing.
 */

struct rbk_file_info {
	size_t size;
	uint64_t length;   /* of the file, as far as it is in the room; with no file, the room's */
	uint64_t digest;   /* as its writer gave it */
	uint64_t readable; /* bytes before an unfinished file begins; else RBK_TO_END */
	uint64_t version;  /* changes when a file in the room is begun, grows or is finished */
};

/* Call it again after reading: the bytes are of one file only if `version` is the same. */
int rbk_file_find(const struct ibv_mr *mr, uint64_t offset, uint64_t room,
		  struct rbk_file_info *info);

struct rbk_file_mark {
	size_t size;
	uint64_t offset;
	uint64_t room;
	uint64_t ticket; /* not 0; the same in each step of one file, and new for the next */
	uint64_t length;
	uint64_t digest; /* to finish: a checksum of the rest of the room, 0 if that is zeros */
	enum rbk_file_step step;
	uint32_t reserved;
};

/*
 * `earlier_length`, which may be NULL, gets the length of the file that is being replaced: zero
 * what is left of that before finishing. It gives -EBUSY while another file is being written there.
 */
int rbk_file_mark(const struct ibv_mr *mr, const struct rbk_file_mark *mark,
		  uint64_t *earlier_length);

/*
 * Windows: a part of a region with its own rkey and narrower rights.
 *
 * The device's own windows work too, on a region with IBV_ACCESS_MW_BIND: ibv_alloc_mw(mr->pd,
 * ...), ibv_bind_mw(), IBV_WR_BIND_MW and ibv_dealloc_mw(). They are cheaper, but a write that is
 * under way may still land after one has been unbound or deallocated. On Soft-RoCE, the rkey of one
 * reaches the whole of its region.
 */

struct rbk_window_opts {
	size_t size;
	uint64_t lifetime_ms; /* default: until revoked */
	void *user_data;      /* for its RBK_EVENT_WINDOW_ENDED */
	struct ibv_pd *pd;    /* default: the region's, whose peers can use the region's rkey too */
};

/* `access` holds remote rights only, each of which the region has. `length` may be RBK_TO_END. */
int rbk_window_create(struct ibv_mr *mr, uint64_t offset, uint64_t length, uint32_t access,
		      const struct rbk_window_opts *opts, struct rbk_window **window);
int rbk_window_describe(const struct rbk_window *window, struct rbk_descriptor *descriptor);
/* Once it returns, no byte changes through the window. It also frees one that has ended. */
int rbk_window_revoke(struct rbk_window *window);

/*
 * Pools: registered buffers, cut from regions called slabs. A get or a put that the thread's cache
 * serves takes no lock and makes no system call; library.md has the rules of the caches.
 *
 * The buffers of a pool share its rkeys and rights: a peer that is told of one can reach the
 * others. They are not zeroed on reuse. rbk_close() destroys a session's pools and their buffers.
 */

#define RBK_BUFFER_MAX (1 << 30)

struct rbk_pool_opts {
	size_t size;
	const char *device;
	uint64_t max_bytes; /* of all slabs together; default 1 GiB */
	uint64_t slab_size; /* a power of two; default 1 MiB, or less in a pool under 16 MiB */
	int64_t idle_bytes; /* of empty slabs to keep; takes RBK_ZERO; default 64 MiB */
	uint64_t page_size; /* as for a region */
	int numa_node;	    /* as for a region */
	uint32_t reserved;
	struct ibv_pd *pd; /* as for a region */
};

/* Made by the library alone, and read-only; later releases may add fields at the end. */
struct rbk_buffer {
	void *addr;    /* aligned to `length`, or to the page if that is less */
	size_t length; /* the size asked for, rounded up to a power of two of at least 64 */
	/* Its slab's. Read the keys at each use, since a restart can change them. */
	struct ibv_mr *mr;
};

/* It takes no memory until the first get, which also checks `access` against device and policy. */
int rbk_pool_create(struct rbk_session *session, uint32_t access, const struct rbk_pool_opts *opts,
		    struct rbk_pool **pool);
/* It never waits for a put: at `max_bytes` it fails with RBK_E_POOL_FULL. */
int rbk_pool_get(struct rbk_pool *pool, size_t size, struct rbk_buffer **buffer);
/* Any thread may put a buffer. One that is not out, or not this pool's, is refused. */
int rbk_pool_put(struct rbk_pool *pool, struct rbk_buffer *buffer);
/* Empties every thread's cache, and releases the slabs that have no buffer out. */
int rbk_pool_trim(struct rbk_pool *pool);
/* Gives -EBUSY while a buffer is out or has a window. */
int rbk_pool_destroy(struct rbk_pool *pool);

struct rbk_pool_info {
	size_t size;
	uint64_t max_bytes;
	uint64_t slabs;
	uint64_t slab_bytes;
	uint64_t buffers_out;
	uint64_t bytes_out;
};

int rbk_pool_query(struct rbk_pool *pool, struct rbk_pool_info *info);

/* Gives the buffer's range with its slab's rkey, which reaches the whole slab. */
int rbk_buffer_describe(struct rbk_pool *pool, const struct rbk_buffer *buffer,
			struct rbk_descriptor *descriptor);
/* For a buffer that must stand alone: a window on just its bytes. Revoke that before the put. */
int rbk_buffer_window(struct rbk_pool *pool, const struct rbk_buffer *buffer, uint32_t access,
		      const struct rbk_window_opts *opts, struct rbk_window **window);

/* Completion queues */

struct rbk_cq_opts {
	size_t size;
	const char *device;
	void *cq_context;
};

/* `cq->cqe` is the size granted. */
int rbk_cq_create(struct rbk_session *session, uint32_t entries, const struct rbk_cq_opts *opts,
		  struct ibv_cq **cq);
int rbk_cq_destroy(struct ibv_cq *cq);

/*
 * Takes one completion, sleeping until there is one. The result is 0 whatever `wc->status` is.
 * It may arm the CQ and consume its notifications. With none, it fails as rbk_event_next() does.
 */
int rbk_cq_wait(struct ibv_cq *cq, int timeout_ms, struct ibv_wc *wc);

/*
 * For an event loop: the fd, which stays the CQ's, becomes readable at the first completion after
 * ibv_req_notify_cq(). Then call rbk_cq_ack(), arm again, and poll the CQ until it is empty.
 * On the relay of an RDMA device every received message counts as solicited.
 */
int rbk_cq_fd(struct ibv_cq *cq, int *fd);
/*
 * Consumes the pending notifications; do not read the fd yourself. -EAGAIN if there were none. On
 * the relay the daemon's end is one notification, after which polling flushes what was outstanding.
 */
int rbk_cq_ack(struct ibv_cq *cq);

/* Reliable-connected queue pairs */

struct rbk_qp_opts {
	size_t size;
	const char *device; /* default: that of the CQs, else the session's */
	/* One alone serves both queues. With none, a CQ is made that ends with its last QP. */
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	void *qp_context;
	uint32_t access;     /* what the peer may do; default: nothing but send */
	uint32_t send_depth; /* default 64 */
	uint32_t recv_depth; /* default 64 */
	uint32_t send_sge;   /* default 1 */
	uint32_t recv_sge;   /* default 1 */
	uint32_t max_inline;
	uint32_t signal_all;
	uint32_t reserved;
	struct ibv_pd *pd; /* default: the session's on that device */
};

/* The QP starts in the INIT state, so receives can be posted before it is connected. */
int rbk_qp_create(struct rbk_session *session, const struct rbk_qp_opts *opts, struct ibv_qp **qp);
/* Makes two QPs that are connected to each other. On iWARP `a` must send first. */
int rbk_qp_pair(struct rbk_session *session, const struct rbk_qp_opts *opts, struct ibv_qp **a,
		struct ibv_qp **b);
/* Disconnects it first. When the call returns, no peer reaches memory through it. */
int rbk_qp_destroy(struct ibv_qp *qp);

struct rbk_qp_info {
	size_t size;
	uint64_t id;
	enum ibv_qp_state state; /* as the device has it now */
	enum rbk_datapath datapath;
	uint32_t access;
	struct ibv_qp_cap cap; /* as granted */
	uint32_t mtu;	       /* in bytes */
	uint32_t initiator_depth;
	uint32_t responder_depth;
	uint32_t peer_qpn;
	char local[RBK_ADDRESS_SIZE];
	char peer[RBK_ADDRESS_SIZE];
	uint32_t gid_index;
	uint32_t traffic_class;
	uint32_t service_level;
	uint32_t ack_timeout;
	uint32_t retry_count;
	uint32_t rnr_retry;
	uint32_t min_rnr_timer;
	uint32_t reserved;
};

int rbk_qp_query(struct ibv_qp *qp, struct rbk_qp_info *info);

/* As ibv_modify_qp(). `faults`, if not NULL, is filled whatever the result. */
int rbk_qp_modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
		  struct rbk_qp_faults *faults);

/*
 * One signalled request each, on a buffer inside `mr`. A full queue gives -EBUSY. `offset` counts
 * from the start of the remote region.
 */
int rbk_post_read(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, void *buffer,
		  size_t length, const struct rbk_descriptor *remote, uint64_t offset);
int rbk_post_write(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, const void *buffer,
		   size_t length, const struct rbk_descriptor *remote, uint64_t offset);
int rbk_post_send(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, const void *buffer,
		  size_t length);
int rbk_post_recv(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, void *buffer,
		  size_t length);
/* `old` gets the 8 bytes that were there before. */
int rbk_post_fetch_add(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, uint64_t *old,
		       const struct rbk_descriptor *remote, uint64_t offset, uint64_t add);
int rbk_post_compare_swap(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, uint64_t *old,
			  const struct rbk_descriptor *remote, uint64_t offset, uint64_t compare,
			  uint64_t swap);
/* As the verbs, with this library's results. `bad_wr`, if given, gets the first not taken. */
int rbk_post_send_list(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int rbk_post_recv_list(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* Why a completion failed. The completion itself holds only what the standard says. */
struct rbk_explanation {
	size_t size;
	enum rbk_code code; /* the likely cause: RBK_E_WC_..., RBK_E_COMPLETION, or RBK_OK */
	/* The QP's first failed completion that was not a flush, if one has been polled. */
	enum ibv_wc_status first_status;
	uint64_t first_wr_id;
	char local[RBK_ADDRESS_SIZE];
	char peer[RBK_ADDRESS_SIZE];
	char message[768]; /* the cause, both ends, and what to check */
};

/*
 * `remote`, which may be NULL, is the descriptor that the request aimed at. A peer on another host
 * does not say why it refused an access, and the descriptor lets the cause be worked out.
 */
int rbk_wc_explain(struct ibv_qp *qp, const struct ibv_wc *wc, const struct rbk_descriptor *remote,
		   struct rbk_explanation *explanation);

/*
 * Connections, by rdma_cm. An address is "HOST:PORT" or "[IPV6]:PORT". A loopback host stands for
 * the device's own address, and joins only two ends in one network namespace of this machine. Of a
 * name's addresses each is tried in turn, IPv4 first.
 */

/*
 * Finds the device by which to reach a peer: make the QP and its regions there. It becomes the
 * session's default, unless that is decided already. `info` may be NULL; its `address` is the one
 * that a connection would come from. A session that was opened with a device gets that or an error.
 */
int rbk_route(struct rbk_session *session, const char *address, struct rbk_device_info *info);

struct rbk_connect_opts {
	size_t size;
	const void *private_data;
	size_t private_data_length;
	int timeout_ms; /* for all of a name's addresses together; default 10 s */
	/* These take RBK_ZERO. */
	int initiator_depth; /* reads and atomics in flight towards the peer; default 16 */
	int responder_depth; /* and from it; default 16 */
	int retry_count;     /* 0 to 7, where 7 is without end on Soft-RoCE; default 6 */
	int rnr_retry;	     /* 0 to 7, where 7 is without end; default 7 */
	int ack_timeout;     /* 4.096 us times 2^n, up to 31; default 16; 0 is for ever */
	int min_rnr_timer;   /* in the encoding of verbs, up to 31; default 12, which is 0.64 ms */
	int traffic_class;
	int service_level;
	/* These are for rbk_qp_endpoint() only; rdma_cm chooses them itself. */
	int gid_index; /* takes RBK_ZERO; default: a routable RoCE v2 GID */
	int family;    /* AF_INET or AF_INET6, to narrow that default, which prefers IPv4 */
	int mtu;       /* in bytes; default: the smaller of the two ports' */
};

/* `reply` may be NULL. It gets the peer's private data, also when the peer rejects. */
int rbk_connect(struct ibv_qp *qp, const char *address, const struct rbk_connect_opts *opts,
		struct rbk_private_data *reply);
/*
 * Ends in RBK_EVENT_CONNECTED or RBK_EVENT_CONNECT_FAILED. A host name is looked up before the call
 * returns; a numeric address never blocks.
 */
int rbk_connect_async(struct ibv_qp *qp, const char *address, const struct rbk_connect_opts *opts,
		      void *user_data);
/* Moves the QP to the error state, which flushes its requests, and tells the peer. */
int rbk_disconnect(struct ibv_qp *qp);

enum {
	/*
	 * For a session that makes a QP for each peer. After the first, reject a peer if the
	 * session's QPs would then hold more of a quota than is left for the rest of the domain,
	 * or all such sessions over seven times as much. An accept can fail for the same reason.
	 */
	RBK_LISTEN_LEAVE_ROOM = 1 << 0,
};

struct rbk_listen_opts {
	size_t size;
	const char *device; /* default: the one that the session was opened with, else any */
	void *user_data;    /* for its RBK_EVENT_CONNECT_REQUEST events */
	uint32_t backlog;   /* unanswered requests, past which peers are rejected; default 128 */
	uint32_t reserved;
	uint32_t flags;
	uint32_t reserved2;
};

/*
 * An empty host listens on all IPv4 and IPv6 addresses of every device that the domain may use,
 * also of those that come later. Port 0 takes a free port.
 */
int rbk_listen(struct rbk_session *session, const char *address, const struct rbk_listen_opts *opts,
	       struct rbk_listener **listener);
/* The address with the port that was granted. It lasts as long as the listener. */
const char *rbk_listener_address(const struct rbk_listener *listener);
/* Takes the listener's next request from among the session's events. */
int rbk_listener_next(struct rbk_listener *listener, int timeout_ms, struct rbk_request **request);
/* Rejects the unanswered requests; those already taken must still be answered, to free them. */
int rbk_listener_destroy(struct rbk_listener *listener);

/* These last as long as the request. Accept it with a QP on its device. */
const char *rbk_request_device(const struct rbk_request *request);
const char *rbk_request_peer(const struct rbk_request *request);
const struct rbk_private_data *rbk_request_data(const struct rbk_request *request);
/* The peer's domain if it is a client of the same daemon, which no peer can forge; else "". */
const char *rbk_request_domain(const struct rbk_request *request);
/* 1 if either end named a loopback address, whatever rbk_request_peer() gives; else 0. */
int rbk_request_is_loopback(const struct rbk_request *request);

/* Each of these three frees the request, whatever its result. A failed accept rejects the peer. */
int rbk_accept(struct rbk_request *request, struct ibv_qp *qp, const struct rbk_connect_opts *opts);
/* Ends in RBK_EVENT_CONNECTED or RBK_EVENT_CONNECT_FAILED. */
int rbk_accept_async(struct rbk_request *request, struct ibv_qp *qp,
		     const struct rbk_connect_opts *opts, void *user_data);
int rbk_reject(struct rbk_request *request, const void *private_data, size_t length);

/* Connections by hand: each side gets its endpoint, sends it over somehow, and connects. */

/* The QP remembers `opts` for rbk_qp_connect(). Private data and timeout_ms are refused. */
int rbk_qp_endpoint(struct ibv_qp *qp, const struct rbk_connect_opts *opts,
		    struct rbk_endpoint *endpoint);
/* Takes the QP from INIT to RTS. rbk_qp_query() then gives the values that were granted. */
int rbk_qp_connect(struct ibv_qp *qp, const struct rbk_endpoint *peer);

/* Big-endian: "RBE1", qpn, psn, mtu (32 bits each), lid (16), both depths (8), zero (32), gid. */
int rbk_endpoint_pack(const struct rbk_endpoint *endpoint, uint8_t packed[RBK_ENDPOINT_SIZE]);
int rbk_endpoint_unpack(const void *packed, size_t length, struct rbk_endpoint *endpoint);

#define RBK_ENDPOINT_STRING_SIZE 256

/*
 * One word of text: "gid=::ffff:192.0.2.1,lid=0,qpn=17,psn=5,mtu=1024,initiator=16,responder=16".
 * Parsing needs all of these fields, and passes over others, which a later release may add.
 */
int rbk_endpoint_format(const struct rbk_endpoint *endpoint, char text[RBK_ENDPOINT_STRING_SIZE]);
int rbk_endpoint_parse(const char *text, struct rbk_endpoint *endpoint);

/* Session events. Ignore a type that you do not know. */

enum rbk_event_type {
	RBK_EVENT_REGION_READY = 1,    /* mr */
	RBK_EVENT_REGION_FAILED = 2,   /* error */
	RBK_EVENT_CONNECT_REQUEST = 3, /* listener, request */
	RBK_EVENT_CONNECTED = 4,       /* qp, private_data */
	RBK_EVENT_CONNECT_FAILED = 5,  /* qp, error, private_data */
	RBK_EVENT_DISCONNECTED = 6,    /* qp, which is now in the error state */
	RBK_EVENT_QP_ERROR = 7,	       /* qp, error */
	RBK_EVENT_CQ_ERROR = 8,	       /* cq, error */
	RBK_EVENT_SESSION_LOST = 9,    /* error; the last event */
	RBK_EVENT_WINDOW_ENDED = 10,   /* window; error if revoked, or the device kept its rkey */
	/* Its keys reach nothing. Release it; or if `pool` is set, put its buffers back. */
	RBK_EVENT_REGION_REVOKED = 11, /* mr, pool, error */
	/*
	 * The daemon was replaced, and the session goes on. On a direct path nothing else changes.
	 * On the relay each QP then gets _DISCONNECTED and each CQ _CQ_ERROR. They and the device's
	 * memory windows can only be destroyed, and regions and windows get new keys.
	 */
	RBK_EVENT_RESTARTED = 12,
	RBK_EVENT_REGION_REKEYED = 13,	/* mr, pool; keys and descriptor are already the new ones */
	RBK_EVENT_WINDOW_REKEYED = 14,	/* window */
	RBK_EVENT_LISTENER_ERROR = 15,	/* listener, error; it takes no more requests */
	RBK_EVENT_REGION_PROGRESS = 16, /* bytes_done, bytes_total; only the latest is kept */
	/* For the devices that the session has used. The latest of each type is kept. */
	RBK_EVENT_PORT_DOWN = 17, /* device; QPs stay as they are until their retries run out */
	RBK_EVENT_PORT_UP = 18,	  /* device */
	RBK_EVENT_ADDRESS_CHANGED = 19, /* device; GIDs may have come, gone or moved */
	RBK_EVENT_DEVICE_REMOVED = 20,	/* device; the session is then lost, and should be closed */
};

/* Made by the library alone; later releases may add fields at the end. Unused ones are NULL. */
struct rbk_event {
	enum rbk_event_type type;
	void *user_data;
	const struct rbk_error *error;
	const struct rbk_private_data *private_data;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct rbk_listener *listener;
	struct rbk_request *request; /* the caller's to answer; it outlives the event */
	struct rbk_window *window;
	uint64_t bytes_done;
	uint64_t bytes_total;
	const char *device;
	/* If set, `mr` is a slab that the pool may free at any moment: only compare the pointer. */
	struct rbk_pool *pool;
};

/* The fd, which stays the session's, is readable whenever an event may be waiting. */
int rbk_event_fd(struct rbk_session *session, int *fd);
/*
 * -EAGAIN if there is none and `timeout_ms` is 0; -ETIMEDOUT if none came in time. Destroying an
 * object drops the events about it that were not yet taken.
 */
int rbk_event_next(struct rbk_session *session, int timeout_ms, struct rbk_event **event);
void rbk_event_free(struct rbk_event *event);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
