/* The requests that create, open and delete regions. */
#pragma once

#include "daemon/region/region.h"

/* A region of the caller's domain. It may return CALL_WAITING. */
int region_find_own(struct call *call, const char *name, struct region **region);

call_handler handle_create_region, handle_open_region, handle_delete_region,
	handle_check_descriptor;
