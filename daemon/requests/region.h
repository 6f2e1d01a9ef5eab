/* The requests that create, open and delete regions. */
#pragma once

#include "daemon/region/region.h"

/* A region of the caller's domain. It may return STEP_REPEAT. */
int region_find_own(struct call *call, const char *name, struct region **region);
