/* What the requests about regions share. Those that return an int may return STEP_REPEAT. */
#pragma once

#include "daemon/region/hold.h"
#include "daemon/region/region-end.h"

/* A region of the caller's domain. NULL, with the call's error filled, if there is none. */
struct region *region_find_own(struct call *call, const char *name);
/* Waits until the region is not busy, and the objects of each holder that has died are gone. */
int region_await_holders(struct call *call, struct region *region);
/* Fails the call, naming the holders in the region's own domain. */
int region_refuse_held(struct call *call, struct region *region, const char *remedy);
/* Before a worker step that pins: puts it in the region's queue. region_resume() must follow. */
void region_begin_pinning(struct call *call, struct region *region);

/* Finds a hold of the call's session, and waits until its region is not busy. */
int hold_find(struct call *call, uint64_t id, struct hold **hold);
int hold_find_with_keys(struct call *call, uint64_t id, struct hold **hold);
int hold_reply(struct call *call, const struct hold *hold);
