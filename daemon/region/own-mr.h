/*
 * An MR of a client's own memory. The daemon checks and counts it first. On a direct path the
 * client then registers it and reports the handle, which the daemon adopts. On `local` the daemon
 * does.
 */
#pragma once

#include "daemon/region/session-pd.h"

struct own_mr {
	struct object object;
	struct session_pd *pd;
	struct dev_own_mr dev;
	bool is_registered; /* `dev.mr` is valid */
	bool is_confirmed;  /* the client has done its part */
	bool is_unused;	    /* the client says that it never will */
	bool revoked;
	/* Once it is adopted. */
	UT_hash_handle hh;
	struct adopted_key {
		const struct context *context;
		uint32_t handle;
		uint32_t lkey;
	} key;
	/* For the search, if it ends unconfirmed. */
	struct job job;
	uint32_t *candidates;
	size_t candidate_count;
};

extern const struct object_type own_mr_type;
extern struct registry own_mrs;

/* As in verbs, a flag of the optional range is dropped where it cannot be had. */
uint32_t own_mr_access(const struct session *session, const struct device *device, uint32_t asked);
/* `id` is 0 unless it is being restored. NULL if refused. */
struct own_mr *own_mr_new(struct session_pd *pd, uint64_t id, const struct dev_own_mr *wanted,
			  struct error *error);
/* Fails unless the handle is of an MR like the one that was allowed, which nobody owns. */
int own_mr_adopt(struct own_mr *mr, uint32_t handle);
/* The one that has this rkey in the PD, or NULL. */
const struct own_mr *own_mr_find(struct pd *pd, uint32_t rkey);

static inline bool own_mr_is_direct(const struct own_mr *mr)
{
	return object_context(&mr->object)->dev.backend->datapath == RBK_DATAPATH_DIRECT;
}

/* No process has addresses beyond 2^57, so sums of these cannot wrap. */
static inline bool own_range_is_valid(const struct dev_own_mr *mr)
{
	const uint64_t end = 1ULL << 57;

	return mr->address && mr->address < end && mr->length && mr->length <= end - mr->address &&
	       mr->iova <= UINT64_MAX - mr->length;
}
