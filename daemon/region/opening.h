/* Giving a session a hold on a region, and registering the region for it if need be. */
#pragma once

#include "daemon/region/hold.h"

struct opening {
	struct session_pd *pd; /* NULL for no keys */
	bool created;
	bool exclusive;
	bool fresh_rkey;
	bool read_only;
	bool report_progress;
};

/* It returns STEP_REPEAT while a holder has died and its objects are not yet gone. */
int opening_await_dead_holders(struct call *call, struct region *region);
/* It replies, now or later. A region that is new ends if this fails. */
int opening_start(struct call *call, struct region *region, const struct opening *opening);
/* Fails the call, naming the holders in the region's own domain. */
int opening_refuse_held(struct call *call, struct region *region, const char *remedy);
