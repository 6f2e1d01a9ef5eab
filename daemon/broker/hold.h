/* A session's use of a region on one device. The client sees it as one struct ibv_mr. */
#pragma once

#include "daemon/broker/region.h"

struct hold {
	uint64_t id;
	struct session *session;
	struct region *region;
	struct registration *registration; /* the region's */
	struct registration *alias;	   /* its own, or NULL */
	struct list windows;
	struct list session_link;
	struct list region_link;
	struct charge charge;
};

extern struct registry holds;

/* NULL, with `error` filled, if refused. */
struct hold *hold_new(struct session *session, struct region *region, struct error *error);
void hold_destroy(struct hold *hold, struct barrier *barrier);
/* Destroys it, and tells its session why. */
void hold_take_away(struct hold *hold, const struct error *reason, struct barrier *barrier);
/* It may return CALL_WAITING, while another call is working on the region. */
int hold_find(struct call *call, uint64_t id, struct hold **result);
void hold_reply(struct call *call, const struct hold *hold);

call_handler handle_release_region, handle_alias_region, handle_get_region_fd;
