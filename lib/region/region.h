/* A session's hold on registered memory. */
#pragma once

#include "lib/device/device.h"
#include "lib/region/mapping.h"

struct region {
	struct ibv_mr mr;
	bool revoked;	       /* beside the keys, since a pool reads it for each buffer */
	struct object object;  /* its id is the hold's */
	struct device *device; /* NULL if it has no keys */
	struct mapping *mapping;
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
	char name[];
};

/* Getting a hold: a request for the region, then one for an alias if that is needed. */
struct acquisition {
	struct call call;
	uint64_t length; /* that the caller counts on; 0 if it does not know */
	bool same_address;
	bool exclusive;
	bool no_keys;
	struct rbk_pool *pool; /* if it is for a slab */
	/* Optional: a hold on the same memory, whose mapping serves. */
	const struct region *sibling;
	struct region *region;
	struct event *event;	/* NULL if the caller waits */
	struct object progress; /* in no table: only the subject of its progress event */
};

static inline const struct region *region_of(const struct ibv_mr *mr)
{
	return container_of(mr, const struct region, mr);
}

static inline bool region_is_revoked(const struct ibv_mr *mr)
{
	return __atomic_load_n(&region_of(mr)->revoked, __ATOMIC_RELAXED);
}

static inline bool region_is_at_own_address(const struct region *region)
{
	return (uintptr_t)region->mr.addr == region->descriptor.address;
}

/*
 * Reads the options into `opts`, and fills `create`. The caller sets its `reopen` or
 * `report_progress` first, to allow the flags that go with them.
 */
int region_prepare_create(struct rbk_session *session, Rbk__CreateRegion *create, uint64_t length,
			  uint32_t access, struct rbk_region_opts *opts,
			  const struct rbk_region_opts *given, struct error *error);
struct acquisition region_new_acquisition(struct rbk_session *session,
					  const struct rbk_region_opts *opts, uint64_t length);
/* Sends the request and waits for the hold. It needs the session's lock. */
int region_acquire(struct acquisition *acquisition, Rbk__Request *request, struct ibv_mr **mr,
		   struct error *error);

/* The acquisition of rbk_region_create_async() that `call` belongs to, or NULL. */
struct acquisition *region_unawaited_acquisition(struct call *call);
/* Ends a hold that the program will never see, without waiting. */
void region_discard(struct region *region);
int region_check_releasable(const struct region *region, struct error *error);

/* These take the session's lock themselves. `pool` is NULL unless the region is to be its slab. */
int region_create(struct rbk_session *handle, struct rbk_pool *pool, uint64_t length,
		  uint32_t access, const struct rbk_region_opts *given, struct ibv_mr **mr,
		  struct error *error);
int region_release_slab(struct ibv_mr *mr, struct error *error);

void region_take_progress(struct rbk_session *session, const Rbk__Event *wire);
void region_take_event(struct rbk_session *session, const Rbk__Event *wire);
void region_take_keys(struct rbk_session *session, const Rbk__Event *wire);
