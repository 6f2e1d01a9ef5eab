/* Regions. A struct region is one hold: a session's reference to a region, with its keys. */
#pragma once

#include "lib/device/device.h"
#include "lib/region/mapping.h"

struct region {
	struct ibv_mr mr;
	bool revoked;		 /* beside the keys, since a pool reads it for each buffer */
	struct object object;	 /* its id is the hold's */
	struct device *device;	 /* NULL if it has no keys */
	struct mapping *mapping; /* NULL for a dma-buf */
	/* The region's own, which an alias does not change. */
	struct rbk_descriptor descriptor;
	uint64_t id;
	uint32_t handle;
	uint32_t lkey;
	uint32_t best_effort;
	uint64_t page_size;
	uint32_t flags;	       /* of rbk_region_info, but for the address */
	bool in_batch;	       /* while a batch is checked for repeats */
	struct rbk_pool *pool; /* if it is a slab, which only its pool may release */
	/* An MR of the program's own memory has no region in the daemon. */
	bool is_own_memory;
	bool ends_with_daemon;
	struct marks *marks; /* or NULL */
	char name[];
};

/* Getting a hold. If the region's own address is taken in this process, a second request follows,
 * for an alias: keys for the address that it got. */
struct region_request {
	struct call call;
	uint64_t length;       /* that the caller counts on; 0 if it does not know */
	uint32_t flags;	       /* of rbk_region_opts */
	struct rbk_pool *pool; /* if it is for a slab */
	/* Optional: a hold on the same memory, whose mapping serves. */
	const struct region *same_memory;
	struct region *region;
	struct event *progress; /* the event that is still queued */
};

/*
 * How many of a batch's requests are under way at a time. The daemon reads nothing from a session
 * that has 64 unanswered, so with that many it would miss the pings that keep a slow call waiting.
 */
#define BATCH_UNDER_WAY 32

extern const struct object_type region_type;
extern const struct object_type window_type;

/* Whether pinning or unpinning it may take longer than the session's timeout. */
static inline bool region_is_large(uint64_t length)
{
	return length >= MIB;
}

static inline const struct region *region_of(const struct ibv_mr *mr)
{
	return container_of(mr, const struct region, mr);
}

static inline bool region_is_revoked(const struct ibv_mr *mr)
{
	return __atomic_load_n(&region_of(mr)->revoked, __ATOMIC_RELAXED);
}

static inline void region_set_revoked(struct ibv_mr *mr)
{
	__atomic_store_n(&container_of(mr, struct region, mr)->revoked, true, __ATOMIC_RELAXED);
}

static inline bool region_is_at_own_address(const struct region *region)
{
	return (uintptr_t)region->mr.addr == region->descriptor.address;
}

int region_check_batch(size_t count, const void *mrs, struct error *error);

/* These need the session's lock. */

/* `length` is RBK_TO_END if the caller does not know it. */
struct region_request region_request_init(struct rbk_session *session, uint32_t flags,
					  uint64_t length);
/*
 * Reads the options into `create`, and fills `request`. The caller sets the length and access of
 * `create` first, and its `reopen` or `report_progress` to allow the flags that go with them.
 */
int region_prepare_create(struct rbk_session *session, Rbk__CreateRegion *create,
			  const struct rbk_region_opts *given, struct region_request *request,
			  struct error *error);
/* Sends the request, and waits for the hold. */
int region_request_run(struct region_request *request, Rbk__Request *wire, struct ibv_mr **mr,
		       struct error *error);
/* The request of rbk_region_create_async() that `call` belongs to, or NULL. */
struct region_request *region_async_request(struct call *call);
/* Ends a hold that the program will never see, without waiting. */
void region_discard(struct region *region);

/* session_enter(), for a call that the program's own memory cannot take. */
struct rbk_session *region_enter(const struct ibv_mr *mr, struct error *error);

/* These take the session's lock themselves. `pool` is NULL unless the region is its slab. */
int region_create(struct rbk_session *handle, struct rbk_pool *pool, uint64_t length,
		  uint32_t access, const struct rbk_region_opts *given, struct ibv_mr **mr,
		  struct error *error);
int region_release(struct ibv_mr *mr, const struct rbk_pool *pool, struct error *error);
