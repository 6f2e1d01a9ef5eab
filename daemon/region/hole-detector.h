/*
 * Makes sure that all registrations of a region pin the same pages, which the quota counts once.
 *
 * A client can punch a hole in its memfd and fill it again, and no seal forbids that. The device
 * keeps the old pages, so a further registration would pin a second set. The hole detector is a
 * mapping of the pinned pages that the daemon never touches. A punch takes a page out of every
 * mapping, and nothing puts one back into this.
 */
#pragma once

#include "daemon/region/region.h"

struct hole_detector {
	struct mapping mapping; /* empty while nothing that this daemon made pins the pages */
	struct charge charge;
	unsigned int pins;
};

/* Gives the region one, unless it has one or cannot. It fails only for lack of memory. */
int hole_detector_add(struct region *region, struct error *error);
/* NULL is allowed. */
void hole_detector_free(struct hole_detector *detector);

/*
 * The rest run on a worker, in the region's serial queue. The first two go around the device's
 * call, and refuse a registration whose pages have been replaced.
 *
 * `mapping_is_spare` tells that no client has had the memory yet, and that the registration will
 * not need its mapping once it is pinned. hole_detector_confirm() may then take that mapping.
 */
int hole_detector_begin(struct registration *registration, bool mapping_is_spare,
			struct progress *progress, struct error *error);
int hole_detector_confirm(struct registration *registration, struct error *error);
/* After deregistering, or a failure to register. */
void hole_detector_end(struct registration *registration);
