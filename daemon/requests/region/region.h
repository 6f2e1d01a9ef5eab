/* What the requests about regions share. Those that wait return STEP_REPEAT. */
#pragma once

#include "daemon/region/hold.h"
#include "daemon/region/region-end.h"

/* A region of the caller's domain. NULL, with the call's error filled, if there is none. */
struct region *region_find_own(struct call *call, const char *name);
/* Waits until the region is not busy, and the objects of each holder that has died are gone. */
int region_await_holders(struct call *call, struct region *region);
/* Whether it is the region that an open-or-create describes. */
int region_check_match(const struct region *region, const struct region_plan *plan,
		       struct error *error);
/* Whether the caller may hold it on these terms, beside its present holders. */
int region_check_terms(struct call *call, struct region *region, const struct hold_terms *terms);
/* Before a worker step that pins: puts it in the region's queue. region_resume() must follow. */
void region_begin_pinning(struct call *call, struct region *region);

/* Finds a hold of the call's session, and waits until its region is not busy. */
int hold_find(struct call *call, uint64_t id, struct hold **hold);
int hold_find_with_keys(struct call *call, uint64_t id, struct hold **hold);
int hold_reply(struct call *call, const struct hold *hold);
