/* A session's use of a region on one device. The client sees it as one struct ibv_mr. */
#pragma once

#include "daemon/region/region.h"
#include "daemon/region/session-pd.h"

struct hold {
	uint64_t id;
	struct session *session;
	struct region *region;
	struct session_pd *pd;		   /* NULL if it has no keys */
	struct registration *registration; /* the region's, in that PD */
	struct registration *alias;	   /* its own, or NULL */
	bool created;			   /* the region, with this hold */
	bool exclusive;
	bool read_only;
	bool is_onlooker; /* it has no keys and only reads, so it is in nobody's way */
	record_slot slot;
	uint64_t origin;
	struct list windows;
	struct list session_link;
	struct list region_link;
	struct charge charge;
};

extern struct registry holds;

/* Of another domain, with which the region is shared. */
static inline bool hold_is_guest(const struct hold *hold)
{
	return hold->session->domain != hold->region->domain;
}

/* Whether it is a guest's, of a share that is not writable. */
bool hold_may_only_read(const struct hold *hold);

/* `id` is 0 unless it is being restored. NULL, with `error` filled, if refused. */
struct hold *hold_new(struct session *session, struct region *region, uint64_t id,
		      struct error *error);
void hold_use(struct hold *hold, struct session_pd *pd, struct registration *registration);
void hold_make_onlooker(struct hold *hold);
void hold_make_exclusive(struct hold *hold);
void hold_destroy(struct hold *hold, struct completion_counter *pending);
/* Destroys it, and notes for the next holder how this one ended. */
void hold_let_go(struct hold *hold, bool cleanly, struct completion_counter *pending);
/* Destroys one that its client never used, and with it a region that it created. */
void hold_undo(struct hold *hold, struct completion_counter *pending);
/* Destroys it, and tells its session why. */
void hold_take_away(struct hold *hold, const struct error *reason,
		    struct completion_counter *pending);
/* It may return STEP_REPEAT, while another call is working on the region. */
int hold_find(struct call *call, uint64_t id, struct hold **result);
/* The same for a request that needs its keys. */
int hold_find_with_keys(struct call *call, uint64_t id, struct hold **result);
/* A guest gets no more than the share, the region and its own policy all allow. */
uint32_t hold_access(const struct hold *hold);
int hold_reply(struct call *call, const struct hold *hold);
