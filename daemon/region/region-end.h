/* A region ends when its domain neither holds nor keeps it, or when its linger time is over. */
#pragma once

#include "daemon/region/region.h"

/* Ends it if its time has come. `pending` then waits until it is gone. */
void region_collect(struct region *region, struct completion_counter *pending);
/* Counts `busy` down, and collects it. The region may be gone when this returns. */
void region_resume(struct region *region, struct completion_counter *pending);
void region_stop_lingering(struct region *region);
/* Ends the kept regions, at shutdown. */
void regions_end_all(void);
