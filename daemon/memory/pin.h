/*
 * Makes sure that all registrations of a region pin the same pages, which the quota counts once.
 *
 * A client can punch a hole in its memfd and fill it again, and no seal forbids that. The device
 * keeps the old pages, so a further registration would pin a second set. The daemon therefore keeps
 * a witness: a mapping of the pinned pages that it never touches. A punch takes a page out of every
 * mapping, and nothing puts one back into this.
 */
#pragma once

#include "daemon/base/progress.h"
#include "daemon/memory/memory.h"
#include "daemon/tenant/domain.h"

/* A field of each registration. One that pins nothing leaves it zeroed, which all calls allow. */
struct pin {
	struct witness *witness; /* NULL if the region has none */
	bool is_sole;		 /* with no witness, the one that the region's charge pays for */
	bool has_begun;
};

/*
 * For a new registration of `*bytes`. Leaves there what it must pay of max-pinned itself: nothing,
 * unless the region has no witness and is pinned already.
 */
int pin_open(struct pin *pin, struct memory *memory, struct domain *owner, uint64_t *bytes,
	     struct error *error);
/* As the registration starts to end. */
void pin_close(struct pin *pin, struct memory *memory);
/* In place of the calls below, for pages that an earlier daemon pinned. */
void pin_inherit(struct pin *pin);
/* When the region has ended. NULL is allowed. */
void witness_free(struct witness *witness);

/*
 * The rest run on a worker, in the region's serial queue. The first two go around the device's
 * call, and refuse a range whose pages have been replaced.
 *
 * With `hands_over`, no client has had the memory yet, and the caller's mapping of all of it is
 * spare once it is pinned. pin_confirm() may then take that mapping, and else leaves it alone.
 */
int pin_begin(struct pin *pin, const struct memory *memory, uint64_t offset, uint64_t length,
	      bool hands_over, struct progress *progress, struct error *error);
int pin_confirm(struct pin *pin, const struct memory *memory, uint64_t offset, uint64_t length,
		struct mapping *mapping, struct error *error);
/* Does the slow part of a handover early, for a mapping that belongs to no region yet. */
void pin_prepare_mapping(const struct mapping *mapping);
/* After deregistering, or a failure to register. */
void pin_end(struct pin *pin, const struct memory *memory);
