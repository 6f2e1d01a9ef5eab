/* A session's use of a region on one device. The client sees it as one struct ibv_mr. */
#pragma once

#include "daemon/region/region.h"
#include "daemon/region/session-pd.h"

struct hold {
	struct object object;
	struct region *region;
	struct session_pd *pd;		   /* NULL if it has no keys */
	struct registration *registration; /* the region's, in that PD */
	struct registration *alias;	   /* its own, or NULL */
	bool created;			   /* the region, with this hold */
	bool read_only;
	bool is_viewer; /* of the region's own domain, with no keys and only to read */
	struct list windows;
	struct list region_link;
};

/* What a hold is asked to be. */
struct hold_terms {
	struct session_pd *pd;
	bool created;
	bool exclusive;
	bool read_only;
	bool fresh_rkey;
	bool dmabuf;
};

extern const struct object_type hold_type;
extern struct registry holds;

/* Such a hold is in nobody's way, not even an exclusive holder's. */
static inline bool terms_only_view(const struct hold_terms *terms)
{
	return !terms->pd && terms->read_only && !terms->exclusive;
}

/* Of another domain, with which the region is shared. */
static inline bool hold_is_guest(const struct hold *hold)
{
	return hold->object.session->domain != hold->region->domain;
}

/* Whether it is a guest's, of a share that is not writable. */
bool hold_may_only_read(const struct hold *hold);
/* A guest gets no more than the share, the region and its own policy all allow. */
uint32_t hold_access(const struct hold *hold);

/* `id` is 0 unless it is being restored. NULL, with `error` filled, if refused. */
struct hold *hold_new(struct session *session, struct region *region, uint64_t id,
		      const struct hold_terms *terms, struct error *error);
void hold_use(struct hold *hold, struct registration *registration);
/* Notes for the region's next holder how this one ends. */
void hold_note_ending(const struct hold *hold, bool cleanly);
/* Destroys one that its client never used, and with it a region that it created. */
void hold_undo(struct hold *hold, struct completion_counter *pending);
/* Destroys it, and tells its session why. */
void hold_take_away(struct hold *hold, const struct error *reason,
		    struct completion_counter *pending);
