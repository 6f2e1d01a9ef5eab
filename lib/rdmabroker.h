/*
 * librdmabroker: registered buffers and connected queue pairs from rdmabrokerd. Each call has a
 * manual page, such as rbk_open(3), and librdmabroker(3) has the rules for all of them. In short:
 *
 * - A call that returns int gives 0 or a negative errno. rbk_last_error() has the details.
 * - ibv_post_send(), ibv_post_recv(), ibv_poll_cq() and ibv_req_notify_cq() work on the objects
 *   made here. The functions that libibverbs exports do so only under `rdmabrokerctl run`.
 * - Every call is thread-safe, but no thread may use an object while another destroys it.
 * - A call that destroys, releases or revokes frees its object if it gives 0, and also if it fails
 *   with RBK_E_DEVICE_FAILURE or RBK_E_SESSION_LOST. Only 0 means that peers have lost access.
 *   After any other failure, repeat the call.
 * - Fill structures that begin with `size` by RBK_OPTS() or RBK_INIT(). Options may be NULL, and a
 *   zero field means the default. Timeouts are in milliseconds, and -1 waits for ever.
 *
 * The manual pages are built with the prototypes, and with the comments on members, of this file.
 */
#ifndef RDMABROKER_H
#define RDMABROKER_H

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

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
struct rbk_cm_id;
struct rbk_listener;
struct rbk_pool;
struct rbk_request;
struct rbk_window;

/* Errors */

/* Only the library makes one; later releases may add fields at the end. No string is NULL. */
struct rbk_error {
	enum rbk_code code;    /* such as RBK_E_QUOTA; the codes never change */
	int errnum;	       /* the positive errno */
	int retry;	       /* nonzero if the same call may succeed later */
	const char *name;      /* the code's name, such as "quota" */
	const char *operation; /* the call that failed, such as "rbk_region_create" */
	const char *field;     /* the argument or setting at fault, or "" */
	uint64_t value;	       /* what you asked for, where that is a number */
	uint64_t limit;	       /* what is allowed, where there is a limit */
	const char *message;   /* the cause and the remedy, for people; its words may change */
};

/* Gives the calling thread's latest failure. It is valid until that thread's next failure. */
const struct rbk_error *rbk_last_error(void);

/* What a code means in general. The strings are static. */
struct rbk_code_info {
	size_t size;
	const char *name;    /* such as "quota" */
	const char *meaning; /* one sentence */
	const char *remedy;  /* what to do about it */
	int errnum;	     /* the positive errno of this code */
	int retry;	     /* nonzero if a call that gave it may succeed later */
};

/* Codes count from 0 without gaps. Past the last one this gives -EINVAL. */
int rbk_code_query(enum rbk_code code, struct rbk_code_info *info);

/* Sessions */

enum {
	RBK_OPEN_DIRECT = 1 << 0, /* refuse a device on which the session would get the relay */
	RBK_OPEN_ADMIN = 1 << 1,  /* use the control socket, to act in any domain */
};

struct rbk_open_opts {
	size_t size;
	/* the daemon's directory or a domain's socket; default: $RDMABROKER_DIR, /run/rdmabroker */
	const char *dir;
	const char *device; /* the session's default device; default: $RDMABROKER_DEVICE */
	const char *domain; /* default: $RDMABROKER_DOMAIN, else the one that the policy gives */
	uint32_t flags;	    /* RBK_OPEN_DIRECT, RBK_OPEN_ADMIN */
	int timeout_ms;	    /* how long a call waits for the daemon; default 30 s */
	/* names the default PDs, to share them; "" shares none; default: $RDMABROKER_PD */
	const char *pd_name;
};

/* Connects to the daemon. The session lasts until rbk_close(). */
int rbk_open(const struct rbk_open_opts *opts, struct rbk_session **session);

/* Frees the session and all of its objects, and unmaps its regions. NULL is allowed. */
void rbk_close(struct rbk_session *session);

/* Checks that the daemon answers and that the session is alive. */
int rbk_ping(struct rbk_session *session);

struct rbk_device_info {
	size_t size;
	char name[RBK_DEVICE_NAME_SIZE]; /* such as "mlx5_0", or "mlx5_0:2" for a second port */
	char address[RBK_ADDRESS_SIZE];	 /* an IP address of the port, or "" */
	enum rbk_datapath datapath;	 /* RBK_DATAPATH_DIRECT or RBK_DATAPATH_RELAY */
	uint32_t port;
	uint32_t access; /* the access flags that the device offers */
	uint32_t max_queue_depth;
	uint32_t max_sge;
	uint32_t max_inline;
	uint32_t max_cq_entries;
	uint32_t max_read_depth;
	uint64_t max_region_length;
	uint64_t max_message_length;
	uint32_t gid_count; /* the length of the GID table, which has gaps */
	uint32_t pkey_count;
	enum rbk_transport transport; /* RBK_TRANSPORT_ROCE, _INFINIBAND or _IWARP */
	uint32_t reserved;
	uint32_t features; /* such as RBK_FEATURE_SRQ, on the session's data path */
	uint32_t max_srq_depth;
	uint32_t max_srq_sge;
	uint32_t reserved2;
};

/* In these three calls `device` may be NULL, for the session's default. */
int rbk_device_query(struct rbk_session *session, const char *device, struct rbk_device_info *info);
/* Reads a GID. An index past the table gives -EINVAL, and an empty entry -ENODATA. */
int rbk_device_gid(struct rbk_session *session, const char *device, uint32_t index,
		   struct ibv_gid_entry *entry);
/* Reads a partition key, in host byte order. */
int rbk_device_pkey(struct rbk_session *session, const char *device, uint32_t index,
		    uint16_t *pkey);

struct rbk_device_entry {
	char name[RBK_DEVICE_NAME_SIZE];
	__be64 node_guid; /* as verbs gives it */
	uint32_t port;
	enum rbk_transport transport;
	uint64_t reserved[4];
};

/* Lists the devices that the domain may use, the default first. `count` can exceed `capacity`. */
int rbk_device_list(struct rbk_session *session, struct rbk_device_entry *entries, size_t capacity,
		    size_t *count);
/* Gives the context that the session's objects on a device point to. It ends with the session. */
int rbk_device_context(struct rbk_session *session, const char *device,
		       struct ibv_context **context);
/* Gives NULL for a context that this library did not make. */
struct rbk_session *rbk_context_session(struct ibv_context *context);
/* Gives the device's name for the other calls, or NULL likewise. It lasts as the context does. */
const char *rbk_context_device(struct ibv_context *context);

/* Fills `size` bytes as ibv_query_device_ex() does, with limits that the session can reach. */
int rbk_device_attributes(struct ibv_context *context, struct ibv_device_attr_ex *attr,
			  size_t size);
/* Reads the present state of the context's port. */
int rbk_port_attributes(struct ibv_context *context, struct ibv_port_attr *attr);
/* Reads all GID entries that are not empty, in one request. `count` can exceed `capacity`. */
int rbk_port_gids(struct ibv_context *context, struct ibv_gid_entry *entries, size_t capacity,
		  size_t *count);

/* Access flags are those of libibverbs. rbk_access_parse(3) says what each allows. */

/* Reads a list such as "local-write,remote-read", in any case, with or without IBV_ACCESS_. */
int rbk_access_parse(const char *text, uint32_t *access);
/* Writes such a list, or "none", and returns `text`. */
const char *rbk_access_format(uint32_t access, char text[RBK_ACCESS_STRING_SIZE]);

/* Protection domains. The peer of a QP reaches only the regions and windows of that QP's PD. */

struct rbk_pd_opts {
	size_t size;
	const char *device; /* default: the session's */
	const char *name;   /* sessions of a domain that give the same name share the PD */
};

/* Makes a PD, which lasts until rbk_pd_destroy(). */
int rbk_pd_create(struct rbk_session *session, const struct rbk_pd_opts *opts, struct ibv_pd **pd);
/* Gives the same memory, at the same address, with keys in `pd`. Release each ibv_mr. */
int rbk_pd_register(struct ibv_pd *pd, const struct ibv_mr *mr, struct ibv_mr **other);
/* Frees the PD. It gives -EBUSY while the session has a region, pool, window or QP in it. */
int rbk_pd_destroy(struct ibv_pd *pd);

/* Regions */

enum {
	RBK_REGION_KEEP = 1 << 0,	  /* keep it until rbk_region_delete(); needs a name */
	RBK_REGION_SAME_ADDRESS = 1 << 1, /* fail rather than map it at another address */
	RBK_REGION_READ_ONLY = 1 << 2,	  /* on opening: map it without write access */
	RBK_REGION_EXCLUSIVE = 1 << 3,	  /* let no other session of the domain hold it */
	RBK_REGION_FRESH_RKEY = 1 << 4,	  /* on opening: get new keys, to shut out old peers */
	RBK_REGION_PROGRESS = 1 << 8,	  /* in the _async call: send progress events */
	RBK_REGION_NO_KEYS = 1 << 9,	  /* on opening: only map it */
	RBK_REGION_DMABUF = 1 << 10,	  /* on opening: it is a dma-buf, and is not mapped */
	RBK_REGION_CREATED = 1 << 5,	  /* in rbk_region_info: the call made it, all zeros */
	RBK_REGION_UNCLEAN = 1 << 6,	  /* in rbk_region_info: its last holder crashed */
	RBK_REGION_DURABLE = 1 << 7,	  /* in rbk_region_info: it outlasts a daemon's restart */
};

struct rbk_region_opts {
	size_t size;
	const char *name;   /* unique in the domain, up to 128 bytes of UTF-8; default: none */
	const char *device; /* default: the session's */
	uint32_t flags;	    /* such as RBK_REGION_KEEP */
	int numa_node;	    /* give RBK_EXACTLY(node); default: the kernel chooses */
	uint64_t page_size; /* 2 MiB or 1 GiB for huge pages; default: ordinary pages */
	uint64_t linger_ms; /* delete a kept region that nobody holds this long; default: never */
	const char *owner;  /* for rbk_region_open(): the domain that shares it; default: yours */
	struct ibv_pd *pd;  /* which also decides the device; default: the session's */
};

/* Makes zeroed, registered memory, which stays mapped until rbk_region_release(). */
int rbk_region_create(struct rbk_session *session, uint64_t length, uint32_t access,
		      const struct rbk_region_opts *opts, struct ibv_mr **mr);
/* Ends in RBK_EVENT_REGION_READY or RBK_EVENT_REGION_FAILED, which carry `user_data`. */
int rbk_region_create_async(struct rbk_session *session, uint64_t length, uint32_t access,
			    const struct rbk_region_opts *opts, void *user_data);

/* Cancels the unfinished creations that have this `user_data`. Each still ends in an event. */
int rbk_region_cancel(struct rbk_session *session, const void *user_data);

#define RBK_BATCH_MAX 4096

/* Makes `count` regions without names, all or none. Release them singly or together. */
int rbk_region_create_batch(struct rbk_session *session, size_t count, const uint64_t *lengths,
			    uint32_t access, const struct rbk_region_opts *opts,
			    struct ibv_mr **mrs);
/* Releases regions of one session and sets their entries to NULL. It skips NULL entries. */
int rbk_region_release_batch(struct ibv_mr **mrs, size_t count);

/* Registers and maps a range of a memfd that has F_SEAL_SHRINK. The fd stays the caller's. */
int rbk_region_import(struct rbk_session *session, int fd, uint64_t offset, uint64_t length,
		      uint32_t access, const struct rbk_region_opts *opts, struct ibv_mr **mr);
/*
 * Registers memory that the program has, as ibv_reg_mr_iova2() does. Requests name its first byte
 * by `iova`, which is usually `address`. rbk_region_release() ends the MR and leaves the memory.
 */
int rbk_memory_register(struct ibv_pd *pd, void *address, uint64_t length, uint64_t iova,
			uint32_t access, struct ibv_mr **mr);
/*
 * Registers a range of a dma-buf, such as GPU memory, and does not map it. Work requests name its
 * first byte by `iova`, which is also `mr->addr`. The fd stays the caller's.
 */
int rbk_region_import_dmabuf(struct rbk_session *session, int fd, uint64_t offset, uint64_t length,
			     uint64_t iova, uint32_t access, const struct rbk_region_opts *opts,
			     struct ibv_mr **mr);
/* Gives the same memory, at the same address, with keys for another device. Release each. */
int rbk_region_register(const struct ibv_mr *mr, const char *device, struct ibv_mr **other);
/*
 * Maps the kept region of that name, and creates it if there is none. After a release or a crash
 * the region stays in the daemon with its bytes, until rbk_region_delete().
 */
int rbk_region_open_or_create(struct rbk_session *session, const char *name, uint64_t length,
			      uint32_t access, const struct rbk_region_opts *opts,
			      struct ibv_mr **mr);
/* Maps a named region, until rbk_region_release(). */
int rbk_region_open(struct rbk_session *session, const char *name,
		    const struct rbk_region_opts *opts, struct ibv_mr **mr);
/*
 * Unmaps the region and frees `mr`. A region that is not kept ends with its last release. The call
 * gives -EBUSY while the region has a window.
 */
int rbk_region_release(struct ibv_mr *mr);
/* Ends a named region. It gives -EBUSY while a session holds the region. */
int rbk_region_delete(struct rbk_session *session, const char *name);

enum rbk_share {
	RBK_SHARE_READ_ONLY = 1,
	RBK_SHARE_WRITABLE = 2,
};

/* Lets another domain open a named region, until you unshare it or the region ends. */
int rbk_region_share(struct rbk_session *session, const char *name, const char *domain,
		     enum rbk_share mode);
/* When it returns, that domain's keys reach nothing. Mappings that it already has stay. */
int rbk_region_unshare(struct rbk_session *session, const char *name, const char *domain);

struct rbk_region_info {
	size_t size;
	uint64_t id;		     /* as `rdmabrokerctl regions` lists it */
	char name[RBK_NAME_MAX + 8]; /* or "" */
	char device[RBK_DEVICE_NAME_SIZE];
	struct ibv_context *context;
	/* the region's own address; `mr->addr` differs if that was taken in this process */
	uint64_t address;
	uint64_t length;
	uint64_t generation; /* as in the descriptor */
	uint32_t access;
	uint32_t handle;
	uint32_t lkey;
	uint32_t rkey;
	/* RBK_REGION_CREATED and so on; RBK_REGION_SAME_ADDRESS if it is mapped at `address` */
	uint32_t flags;
	uint32_t best_effort; /* the hints that you asked for; in `access` too if granted */
	uint64_t page_size;
};

/* Reads the region's attributes, and how the call that gave `mr` found it. */
int rbk_region_query(const struct ibv_mr *mr, struct rbk_region_info *info);

#define RBK_REGION_STRING_SIZE 768

/* Writes one line for people. It has the rkey, so keep it out of logs that others read. */
int rbk_region_format(const struct ibv_mr *mr, char text[RBK_REGION_STRING_SIZE]);
/* Gives a new close-on-exec fd for the region's memfd, which the caller closes. */
int rbk_region_fd(const struct ibv_mr *mr, int *fd);

/* What a peer needs to reach a region. The packed form is RBK_DESCRIPTOR_SIZE bytes. */
struct rbk_descriptor {
	uint64_t address;    /* the remote address of the first byte */
	uint64_t length;     /* in bytes */
	uint64_t generation; /* differs whenever the address and rkey mean other memory */
	uint32_t access;     /* the rights of the region or window */
	uint32_t rkey;	     /* works through the QPs of one PD */
};

/* The descriptor is good while you hold `mr`, and until RBK_EVENT_REGION_REKEYED. */
int rbk_region_describe(const struct ibv_mr *mr, struct rbk_descriptor *descriptor);
/* Writes the descriptor in a form that you can send to any machine. */
int rbk_descriptor_pack(const struct rbk_descriptor *descriptor,
			uint8_t packed[RBK_DESCRIPTOR_SIZE]);
/* Reads that form. `length` may be more than its size, since private data arrives padded. */
int rbk_descriptor_unpack(const void *packed, size_t length, struct rbk_descriptor *descriptor);
/* Gives -ESTALE unless it describes all or a part of a present region or window of the domain. */
int rbk_descriptor_check(struct rbk_session *session, const struct rbk_descriptor *descriptor);

/* Files: the daemon's records of what `rdmabrokerctl load` and `put` have stored in a region. */

struct rbk_file_info {
	size_t size;
	uint64_t length;   /* how much of the file is in the room; with no file, the room's size */
	uint64_t digest;   /* as the file's writer gave it */
	uint64_t readable; /* the bytes before an unfinished file begins, or RBK_TO_END */
	uint64_t version;  /* changes when a file in the room is begun, grows or is finished */
};

/* Call it before and after reading. If `version` has changed, someone wrote meanwhile. */
int rbk_file_find(const struct ibv_mr *mr, uint64_t offset, uint64_t room,
		  struct rbk_file_info *info);

struct rbk_file_mark {
	size_t size;
	uint64_t offset; /* where the room begins in the region */
	uint64_t room;	 /* its size */
	uint64_t ticket; /* not 0; the same in each step of one file, and new for the next */
	uint64_t length; /* of the file */
	uint64_t digest; /* to finish: the checksum of the rest of the room, 0 for zeros */
	enum rbk_file_step step;
	uint32_t reserved;
};

/* Records one step of storing a file. Releasing `mr` abandons a file that is unfinished. */
int rbk_file_mark(const struct ibv_mr *mr, const struct rbk_file_mark *mark,
		  uint64_t *earlier_length);

/* Windows: a part of a region with its own rkey and fewer rights. */

struct rbk_window_opts {
	size_t size;
	uint64_t lifetime_ms; /* default: until you revoke it */
	void *user_data;      /* for its RBK_EVENT_WINDOW_ENDED */
	struct ibv_pd *pd;    /* default: the region's */
};

/* Gives a range its own rkey. Revoke the window before you release the region. */
int rbk_window_create(struct ibv_mr *mr, uint64_t offset, uint64_t length, uint32_t access,
		      const struct rbk_window_opts *opts, struct rbk_window **window);
/* The descriptor is good until the window ends, or until RBK_EVENT_WINDOW_REKEYED. */
int rbk_window_describe(const struct rbk_window *window, struct rbk_descriptor *descriptor);
/* Frees the window, also one that has ended. Once it gives 0, no byte changes through it. */
int rbk_window_revoke(struct rbk_window *window);

/* Pools cut regions, called slabs, into buffers. The buffers of a slab share its rkey. */

#define RBK_BUFFER_MAX (1 << 30)

struct rbk_pool_opts {
	size_t size;
	const char *device; /* default: the session's */
	uint64_t max_bytes; /* the limit for all slabs together; default 1 GiB */
	uint64_t slab_size; /* a power of two; default 1 MiB, or less in a pool under 16 MiB */
	int64_t idle_bytes; /* how much to keep in empty slabs; takes RBK_ZERO; default 64 MiB */
	uint64_t page_size; /* as for a region */
	int numa_node;	    /* as for a region */
	uint32_t reserved;
	struct ibv_pd *pd; /* as for a region */
};

/* Only the library makes or changes one; later releases may add fields at the end. */
struct rbk_buffer {
	void *addr;	   /* aligned to `length`, or to the page if that is less */
	size_t length;	   /* the size asked for, rounded up to a power of two of at least 64 */
	struct ibv_mr *mr; /* the slab; read its keys at each use, as a restart can change them */
};

/* Makes an empty pool, which lasts until rbk_pool_destroy() or rbk_close(). */
int rbk_pool_create(struct rbk_session *session, uint32_t access, const struct rbk_pool_opts *opts,
		    struct rbk_pool **pool);
/* The buffer is yours until rbk_pool_put(). At `max_bytes` this fails with RBK_E_POOL_FULL. */
int rbk_pool_get(struct rbk_pool *pool, size_t size, struct rbk_buffer **buffer);
/* Returns a buffer to its pool. Any thread may do so. */
int rbk_pool_put(struct rbk_pool *pool, struct rbk_buffer *buffer);
/* Empties every thread's cache, and releases the slabs that have no buffer in use. */
int rbk_pool_trim(struct rbk_pool *pool);
/* Frees the pool. It gives -EBUSY while a buffer is in use or has a window. */
int rbk_pool_destroy(struct rbk_pool *pool);

struct rbk_pool_info {
	size_t size;
	uint64_t max_bytes;   /* the pool's limit */
	uint64_t slabs;	      /* how many it has */
	uint64_t slab_bytes;  /* their total size */
	uint64_t buffers_out; /* how many buffers are in use */
	uint64_t bytes_out;   /* their total size */
};

/* Counts the pool's slabs, and its buffers that are in use. */
int rbk_pool_query(struct rbk_pool *pool, struct rbk_pool_info *info);

/* Gives the buffer's range with its slab's rkey, which reaches the whole slab. */
int rbk_buffer_describe(struct rbk_pool *pool, const struct rbk_buffer *buffer,
			struct rbk_descriptor *descriptor);
/* Makes a window on just this buffer. Revoke the window before you put the buffer back. */
int rbk_buffer_window(struct rbk_pool *pool, const struct rbk_buffer *buffer, uint32_t access,
		      const struct rbk_window_opts *opts, struct rbk_window **window);

/* Completion queues */

struct rbk_cq_opts {
	size_t size;
	const char *device; /* default: the session's */
	void *cq_context;   /* your own pointer, for `cq->cq_context` */
	/* gets its events, and decides the device; default: the CQ has an fd of its own */
	struct ibv_comp_channel *channel;
	uint32_t vector; /* its completion vector, below `context->num_comp_vectors` */
	uint32_t reserved;
};

/* Makes a CQ, which lasts until rbk_cq_destroy(). `cq->cqe` is the size granted. */
int rbk_cq_create(struct rbk_session *session, uint32_t entries, const struct rbk_cq_opts *opts,
		  struct ibv_cq **cq);
/* Frees the CQ and closes its fd. It gives -EBUSY while a QP uses the CQ. */
int rbk_cq_destroy(struct ibv_cq *cq);
/* Changes `cq->cqe`, and keeps the completions that are in the CQ. */
int rbk_cq_resize(struct ibv_cq *cq, uint32_t entries);

/* Waits for one completion and takes it. It gives 0 for a failed one too: check `wc->status`. */
int rbk_cq_wait(struct ibv_cq *cq, int timeout_ms, struct ibv_wc *wc);

/*
 * Gives an fd that becomes readable at the first completion after ibv_req_notify_cq(). It belongs
 * to the CQ. When it is readable, call rbk_cq_ack(), arm again, and poll until the CQ is empty.
 */
int rbk_cq_fd(struct ibv_cq *cq, int *fd);
/* Consumes the CQ's notifications, or gives -EAGAIN. Do not read the fd yourself. */
int rbk_cq_ack(struct ibv_cq *cq);

/* Makes a completion channel for CQs to share, which lasts until rbk_channel_destroy(). */
int rbk_channel_create(struct ibv_context *context, struct ibv_comp_channel **channel);
/*
 * Takes one event, and gives its CQ. It waits as read() does on `channel->fd`: it gives -EAGAIN
 * if you have made that non-blocking, and -EINTR after a handler that lacks SA_RESTART. Call
 * rbk_cq_ack() once for each event: rbk_cq_destroy() waits for that.
 */
int rbk_channel_next(struct ibv_comp_channel *channel, struct ibv_cq **cq);
/* Frees the channel and closes its fd. It gives -EBUSY while a CQ uses the channel. */
int rbk_channel_destroy(struct ibv_comp_channel *channel);

/* Shared receive queues. Post to one with ibv_post_srq_recv(). */

struct rbk_srq_opts {
	size_t size;
	const char *device; /* default: that of the PD, else the session's */
	struct ibv_pd *pd;  /* of its receives' buffers; default: the session's on that device */
	void *srq_context;  /* your own pointer, for `srq->srq_context` */
	uint32_t depth;	    /* receives in the queue; default 64 */
	uint32_t sge;	    /* SGEs in a receive; default 1 */
};

/* Makes an SRQ, which lasts until rbk_srq_destroy(). */
int rbk_srq_create(struct rbk_session *session, const struct rbk_srq_opts *opts,
		   struct ibv_srq **srq);
/* Works as ibv_modify_srq() with IBV_SRQ_LIMIT. An SRQ cannot be resized. */
int rbk_srq_modify(struct ibv_srq *srq, const struct ibv_srq_attr *attr, int mask);
/* Reads the sizes that were granted, and the limit. */
int rbk_srq_query(struct ibv_srq *srq, struct ibv_srq_attr *attr);
/* Frees the SRQ. It gives -EBUSY while a QP uses the SRQ. */
int rbk_srq_destroy(struct ibv_srq *srq);

/* Queue pairs */

enum {
	/* leave it in RESET, as ibv_create_qp() does, and take a size of 0 to mean 0 */
	RBK_QP_RESET = 1 << 0,
};

struct rbk_qp_opts {
	size_t size;
	const char *device;	/* default: that of the CQs, else the session's */
	struct ibv_cq *send_cq; /* default: `recv_cq`, else a new CQ */
	struct ibv_cq *recv_cq; /* default: `send_cq` */
	void *qp_context;	/* your own pointer, for `qp->qp_context` */
	uint32_t access;	/* what the peer may do; default: nothing but send */
	uint32_t send_depth;	/* requests in the send queue; default 64 */
	uint32_t recv_depth;	/* requests in the receive queue; default 64 */
	uint32_t send_sge;	/* SGEs in a request; default 1 */
	uint32_t recv_sge;	/* SGEs in a receive; default 1 */
	uint32_t max_inline;	/* bytes of inline data in a request */
	uint32_t signal_all;	/* nonzero for a completion from every send request */
	uint32_t reserved;
	struct ibv_pd *pd;     /* default: the session's on that device */
	struct ibv_srq *srq;   /* takes the place of the receive queue; default: none */
	enum ibv_qp_type type; /* IBV_QPT_RC, the default, IBV_QPT_UC or IBV_QPT_UD */
	uint32_t qkey;	       /* of a UD QP, which takes only datagrams that have it */
	uint32_t flags;	       /* RBK_QP_RESET */
	uint32_t reserved2;
};

/* Makes a QP in the INIT state, or a UD one in RTS. It lasts until rbk_qp_destroy(). */
int rbk_qp_create(struct rbk_session *session, const struct rbk_qp_opts *opts, struct ibv_qp **qp);
/* Makes a QP in the RESET state as ibv_create_qp_ex() does, and writes the sizes to `attr->cap`. */
int rbk_qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
		     struct ibv_qp **qp);
/* Gives the QP for the ibv_wr_ calls, or NULL unless it was made with `send_ops_flags`. */
struct ibv_qp_ex *rbk_qp_extended(struct ibv_qp *qp);
/* Makes two QPs that are connected to each other. Destroy each. On iWARP `a` must send first. */
int rbk_qp_pair(struct rbk_session *session, const struct rbk_qp_opts *opts, struct ibv_qp **a,
		struct ibv_qp **b);
/* Disconnects the QP and frees it. Once it gives 0, no peer reaches memory through it. */
int rbk_qp_destroy(struct ibv_qp *qp);

struct rbk_qp_info {
	size_t size;
	uint64_t id;		 /* as `rdmabrokerctl qps` lists it */
	enum ibv_qp_state state; /* as the device has it now */
	enum rbk_datapath datapath;
	uint32_t access;
	struct ibv_qp_cap cap; /* the sizes that were granted */
	uint32_t mtu;	       /* in bytes */
	uint32_t initiator_depth;
	uint32_t responder_depth;
	uint32_t peer_qpn;	      /* 0 on iWARP */
	char local[RBK_ADDRESS_SIZE]; /* this end's address */
	char peer[RBK_ADDRESS_SIZE];  /* the other end's */
	uint32_t gid_index;
	uint32_t traffic_class;
	uint32_t service_level;
	uint32_t ack_timeout;
	uint32_t retry_count;
	uint32_t rnr_retry;
	uint32_t min_rnr_timer;
	uint32_t reserved;
};

/* Reads the QP's state, and the sizes and settings that it was granted. */
int rbk_qp_query(struct ibv_qp *qp, struct rbk_qp_info *info);

/* Works as ibv_modify_qp(). It fills `faults`, which may be NULL, whatever the result. */
int rbk_qp_modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
		  struct rbk_qp_faults *faults);
/* Works as ibv_query_qp(), for every attribute. `init_attr` may be NULL. */
int rbk_qp_attributes(struct ibv_qp *qp, struct ibv_qp_attr *attr,
		      struct ibv_qp_init_attr *init_attr);

/* Makes an address handle for the sends of UD QPs, which lasts until rbk_ah_destroy(). */
int rbk_ah_create(struct ibv_pd *pd, const struct ibv_ah_attr *attr, struct ibv_ah **ah);
/* Frees the address handle. Wait first for the completion of each send that names it. */
int rbk_ah_destroy(struct ibv_ah *ah);
/* Lets a UD QP receive what is sent to a multicast group, until it detaches or ends. */
int rbk_qp_attach(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
int rbk_qp_detach(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);

/*
 * Each of the next six posts one signalled request on a buffer inside `mr`. Leave the buffer alone
 * until the request completes. `offset` counts from the start of `remote`.
 */
int rbk_post_read(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, void *buffer,
		  size_t length, const struct rbk_descriptor *remote, uint64_t offset);
int rbk_post_write(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, const void *buffer,
		   size_t length, const struct rbk_descriptor *remote, uint64_t offset);
int rbk_post_send(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, const void *buffer,
		  size_t length);
int rbk_post_recv(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, void *buffer,
		  size_t length);
/* In these two atomics, `old` gets the 8 bytes that were there before. */
int rbk_post_fetch_add(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, uint64_t *old,
		       const struct rbk_descriptor *remote, uint64_t offset, uint64_t add);
int rbk_post_compare_swap(struct ibv_qp *qp, uint64_t wr_id, const struct ibv_mr *mr, uint64_t *old,
			  const struct rbk_descriptor *remote, uint64_t offset, uint64_t compare,
			  uint64_t swap);
/* These work as the verbs. `bad_wr`, which may be NULL, gets the first request not posted. */
int rbk_post_send_list(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int rbk_post_recv_list(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* Why a completion failed. The completion itself holds only what the standard says. */
struct rbk_explanation {
	size_t size;
	enum rbk_code code; /* the likely cause: an RBK_E_WC_ code, RBK_E_COMPLETION or RBK_OK */
	/* of the QP's first failed completion that was not a flush, if you have polled one */
	enum ibv_wc_status first_status;
	uint64_t first_wr_id;	      /* of that completion */
	char local[RBK_ADDRESS_SIZE]; /* this end's address */
	char peer[RBK_ADDRESS_SIZE];  /* the other end's */
	char message[768];	      /* the cause, both ends, and what to check */
};

/* Says why `wc` failed. `remote` is the descriptor that the request used, or NULL. */
int rbk_wc_explain(struct ibv_qp *qp, const struct ibv_wc *wc, const struct rbk_descriptor *remote,
		   struct rbk_explanation *explanation);

/* Connections by rdma_cm. An address is "HOST:PORT" or "[IPV6]:PORT". */

/* Finds the device that leads to a peer, and makes it the session's default if it has none. */
int rbk_route(struct rbk_session *session, const char *address, struct rbk_device_info *info);

/* The fields from `initiator_depth` to `gid_index` take RBK_ZERO. */
struct rbk_connect_opts {
	size_t size;
	const void *private_data;   /* for the peer */
	size_t private_data_length; /* up to 56 bytes in a connect, and 196 in an accept */
	int timeout_ms;		    /* for all of a name's addresses together; default 10 s */
	int initiator_depth;	    /* reads and atomics in flight towards the peer; default 16 */
	int responder_depth;	    /* reads and atomics in flight from the peer; default 16 */
	int retry_count;	    /* 0 to 7; default 6, since Soft-RoCE retries for ever with 7 */
	int rnr_retry;	   /* 0 to 7; default 7, with which a send waits for ever for a receive */
	int ack_timeout;   /* 4.096 us times 2^n, up to 31; 0 is for ever; default 16 (268 ms) */
	int min_rnr_timer; /* in the encoding of verbs, up to 31; default 12 (0.64 ms) */
	int traffic_class;
	int service_level;
	int gid_index; /* for rbk_qp_endpoint() only; default: a routable RoCE v2 GID */
	int family;    /* for rbk_qp_endpoint() only: AF_INET or AF_INET6, to narrow that default */
	int mtu;       /* for rbk_qp_endpoint() only, in bytes; default: the smaller port's */
};

/* Connects the QP. `reply`, which may be NULL, gets the peer's private data, also of a reject. */
int rbk_connect(struct ibv_qp *qp, const char *address, const struct rbk_connect_opts *opts,
		struct rbk_private_data *reply);
/* Ends in RBK_EVENT_CONNECTED or _CONNECT_FAILED. It blocks only to look up a host name. */
int rbk_connect_async(struct ibv_qp *qp, const char *address, const struct rbk_connect_opts *opts,
		      void *user_data);
/* Moves the QP to the error state and tells the peer. You must still destroy the QP. */
int rbk_disconnect(struct ibv_qp *qp);

enum {
	RBK_LISTEN_LEAVE_ROOM = 1 << 0, /* reject peers before they use up the domain's quotas */
};

struct rbk_listen_opts {
	size_t size;
	const char *device; /* default: the one that the session was opened with, else any */
	void *user_data;    /* for its RBK_EVENT_CONNECT_REQUEST events */
	uint32_t backlog;   /* unanswered requests, past which peers are rejected; default 128 */
	uint32_t reserved;
	uint32_t flags; /* RBK_LISTEN_LEAVE_ROOM */
	uint32_t reserved2;
};

/* Listens until rbk_listener_destroy(). An empty host is every address; port 0 is a free port. */
int rbk_listen(struct rbk_session *session, const char *address, const struct rbk_listen_opts *opts,
	       struct rbk_listener **listener);
/* Gives the address with the port that was granted. It lasts as long as the listener. */
const char *rbk_listener_address(const struct rbk_listener *listener);
/* Takes the listener's next request, which lasts until you accept or reject it. */
int rbk_listener_next(struct rbk_listener *listener, int timeout_ms, struct rbk_request **request);
/* Frees the listener. You must still answer the requests that you have taken, to free them. */
int rbk_listener_destroy(struct rbk_listener *listener);

/* What these give lasts as long as the request. Accept it with a QP on its device. */
const char *rbk_request_device(const struct rbk_request *request);
const char *rbk_request_peer(const struct rbk_request *request);
const struct rbk_private_data *rbk_request_data(const struct rbk_request *request);
/* Gives the peer's domain if it is a client of the same daemon, and otherwise "". */
const char *rbk_request_domain(const struct rbk_request *request);
/* Gives 1 if either end named a loopback address, and otherwise 0. */
int rbk_request_is_loopback(const struct rbk_request *request);

/* Each of these three frees the request, whatever its result. A failed accept rejects the peer. */
int rbk_accept(struct rbk_request *request, struct ibv_qp *qp, const struct rbk_connect_opts *opts);
/* Ends in RBK_EVENT_CONNECTED or RBK_EVENT_CONNECT_FAILED. */
int rbk_accept_async(struct rbk_request *request, struct ibv_qp *qp,
		     const struct rbk_connect_opts *opts, void *user_data);
int rbk_reject(struct rbk_request *request, const void *private_data, size_t length);

/* rdma_cm ids. An id carries only the number of a QP, and you move the QP yourself. */

struct rbk_cm_opts {
	size_t size;
	void *user_data;	     /* for its events */
	struct rbk_request *request; /* a peer's, to take over; it is freed whatever the result */
	uint32_t flags;		     /* RBK_CM_DATAGRAM, RBK_CM_REUSE_ADDRESS, RBK_CM_IPV6_ONLY */
	uint32_t reserved;
};

/* Makes an id, which lasts until rbk_cm_destroy(). */
int rbk_cm_create(struct rbk_session *session, const struct rbk_cm_opts *opts,
		  struct rbk_cm_id **id);
/* Frees the id. Its peer is disconnected or rejected, and its QP is left as it is. */
int rbk_cm_destroy(struct rbk_cm_id *id);

struct rbk_cm_info {
	size_t size;
	uint64_t id; /* as `rdmabrokerctl cm-ids` lists it */
	enum rbk_cm_state state;
	uint32_t pkey;
	char device[RBK_DEVICE_NAME_SIZE]; /* or "", while it is on none or on all */
	struct sockaddr_storage local;
	struct sockaddr_storage peer;
	union ibv_gid gid;
	union ibv_gid peer_gid;
	struct rbk_cm_param remote; /* what the peer has sent */
	struct ibv_ah_attr ah_attr; /* of a datagram id's peer or group */
};

/* Reads what the daemon last said of the id. */
int rbk_cm_query(struct rbk_cm_id *id, struct rbk_cm_info *info);
/* Holds a port. Port 0 is a free one. */
int rbk_cm_bind(struct rbk_cm_id *id, const struct sockaddr *address);
/* Gives a bound id's port to a new listener, and ends the id. Destroy each. */
int rbk_cm_listen(struct rbk_cm_id *id, const struct rbk_listen_opts *opts,
		  struct rbk_listener **listener);
/* Finds the device and the peer, and ends in RBK_EVENT_CM. `source` may be NULL. */
int rbk_cm_resolve(struct rbk_cm_id *id, const struct sockaddr *source, const struct sockaddr *peer,
		   int timeout_ms);
/* Ends in RBK_EVENT_CM. Of `opts` it takes timeout_ms, traffic_class and ack_timeout. */
int rbk_cm_resolve_route(struct rbk_cm_id *id, const struct rbk_connect_opts *opts);
/* These two end in RBK_EVENT_CM, but for the accept of a datagram id. */
int rbk_cm_connect(struct rbk_cm_id *id, const struct rbk_cm_param *param, const void *private_data,
		   size_t length);
int rbk_cm_accept(struct rbk_cm_id *id, const struct rbk_cm_param *param, const void *private_data,
		  size_t length);
int rbk_cm_reject(struct rbk_cm_id *id, const void *private_data, size_t length);
/* Gives what rbk_qp_modify() needs for a move to `state`. A mask of 0 means that none is needed. */
int rbk_cm_qp_attr(struct rbk_cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		   int *mask);
/* Tells a peer that has accepted that this side's QP is ready too. */
int rbk_cm_establish(struct rbk_cm_id *id);
/* Tells the peer, and ends in RBK_EVENT_CM. Move the QP to the error state yourself. */
int rbk_cm_disconnect(struct rbk_cm_id *id);
/* Joins a datagram id to a multicast group, and ends in RBK_EVENT_CM_JOINED. */
int rbk_cm_join(struct rbk_cm_id *id, const struct sockaddr *group, int send_only);
int rbk_cm_leave(struct rbk_cm_id *id, const struct sockaddr *group);

/* Connections without rdma_cm: each side sends its endpoint to the other by its own means. */

/* Gives the QP's endpoint. The QP remembers `opts` for rbk_qp_connect(). */
int rbk_qp_endpoint(struct ibv_qp *qp, const struct rbk_connect_opts *opts,
		    struct rbk_endpoint *endpoint);
/* Takes the QP from INIT to RTS. Nothing will tell it when the peer is gone. */
int rbk_qp_connect(struct ibv_qp *qp, const struct rbk_endpoint *peer);

/* These convert an endpoint to and from bytes that you can send to any machine. */
int rbk_endpoint_pack(const struct rbk_endpoint *endpoint, uint8_t packed[RBK_ENDPOINT_SIZE]);
int rbk_endpoint_unpack(const void *packed, size_t length, struct rbk_endpoint *endpoint);

#define RBK_ENDPOINT_STRING_SIZE 256

/* These convert an endpoint to and from one word of text. */
int rbk_endpoint_format(const struct rbk_endpoint *endpoint, char text[RBK_ENDPOINT_STRING_SIZE]);
int rbk_endpoint_parse(const char *text, struct rbk_endpoint *endpoint);

/* Session events. Ignore a type that you do not know. */

enum rbk_event_type {
	RBK_EVENT_REGION_READY = 1,    /* (mr) rbk_region_create_async() has succeeded. */
	RBK_EVENT_REGION_FAILED = 2,   /* (error) It has failed. */
	RBK_EVENT_CONNECT_REQUEST = 3, /* (listener, request) Accept or reject this peer. */
	RBK_EVENT_CONNECTED = 4,       /* (qp, private_data) A connect or accept has succeeded. */
	RBK_EVENT_CONNECT_FAILED = 5,  /* (qp, error, private_data) It has failed. */
	RBK_EVENT_DISCONNECTED = 6,    /* (qp) Its connection ended. It is in the error state. */
	RBK_EVENT_QP_ERROR = 7,	    /* (qp, error) It failed, was revoked or ended in a restart. */
	RBK_EVENT_CQ_ERROR = 8,	    /* (cq, error) It overran, failed or ended in a restart. */
	RBK_EVENT_SESSION_LOST = 9, /* (error) Close the session. This is its last event. */
	/*
	 * (window) Its rkey reaches nothing; revoke it to free it. `error` is set if it was
	 * revoked, or to RBK_E_DEVICE_FAILURE if the rkey may still work.
	 */
	RBK_EVENT_WINDOW_ENDED = 10,
	/* (mr, pool, error) Its keys reach nothing. Release it, or put a pool's buffers back. */
	RBK_EVENT_REGION_REVOKED = 11,
	RBK_EVENT_RESTARTED = 12,	/* A new daemon has taken over, and the session goes on. */
	RBK_EVENT_REGION_REKEYED = 13,	/* (mr, pool) It has new keys after a restart. */
	RBK_EVENT_WINDOW_REKEYED = 14,	/* (window) It has a new rkey after a restart. */
	RBK_EVENT_LISTENER_ERROR = 15,	/* (listener, error) It takes no more requests. */
	RBK_EVENT_REGION_PROGRESS = 16, /* (bytes_done, bytes_total) Only the latest is kept. */
	/* (device) It lost its link. QPs last until their retries run out. */
	RBK_EVENT_PORT_DOWN = 17,
	RBK_EVENT_PORT_UP = 18,		/* (device) It has a link again. */
	RBK_EVENT_ADDRESS_CHANGED = 19, /* (device) GIDs may have come, gone or moved. */
	/* (device) The whole session ends. Close it, or Soft-RoCE cannot finish the removal. */
	RBK_EVENT_DEVICE_REMOVED = 20,
	/* (cm_id, cm_info, private_data) Its state has changed. `error` says why it has failed. */
	RBK_EVENT_CM = 21,
	/* (cm_id, cm_info) It has joined the group `cm_info->peer`, unless `error` is set. */
	RBK_EVENT_CM_JOINED = 22,
	/* (async, qp, device) An event of verbs that none of the other types stands for. */
	RBK_EVENT_ASYNC = 23,
};

/* Only the library makes one; later releases may add fields at the end. Unused ones are NULL. */
struct rbk_event {
	enum rbk_event_type type;
	void *user_data; /* as you gave it to the call, listener or window */
	const struct rbk_error *error;
	const struct rbk_private_data *private_data;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct rbk_listener *listener;
	struct rbk_request *request; /* yours to answer; it outlives the event */
	struct rbk_window *window;
	uint64_t bytes_done;
	uint64_t bytes_total;
	const char *device;
	/* if set, `mr` is a slab that the pool may free at any moment: only compare the pointer */
	struct rbk_pool *pool;
	/* the event as verbs would give it, if it has such a form; any type may have it */
	const struct ibv_async_event *async;
	struct rbk_cm_id *cm_id;
	const struct rbk_cm_info *cm_info;
};

/* Gives an fd that is readable whenever an event may be waiting. It belongs to the session. */
int rbk_event_fd(struct rbk_session *session, int *fd);
/*
 * Takes the next event, which lasts until rbk_event_free(). Destroying an object drops the events
 * about it that you have not taken yet.
 */
int rbk_event_next(struct rbk_session *session, int timeout_ms, struct rbk_event **event);
/* Frees the event. Its `request` stays valid until you answer it. */
void rbk_event_free(struct rbk_event *event);

/* From now on the events that have `async` go to a second queue, of which this is the fd. */
int rbk_async_fd(struct rbk_session *session, int *fd);
/* Takes the next event of that queue, as rbk_event_next() does. */
int rbk_async_next(struct rbk_session *session, int timeout_ms, struct rbk_event **event);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
