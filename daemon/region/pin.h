/* Mapping a registration's pages in the daemon, and having the device pin them. */
#pragma once

#include "daemon/region/region.h"

/* Whether a registration keeps its mapping for as long as it lasts. */
bool pin_keeps_mapping(const struct context *context, uint32_t access);
/* For a region that has no memfd yet: takes one from the reserve, if that can serve. */
void pin_prepare_first(struct registration *registration);

/* These run on a worker, in the region's serial queue. The first makes a new region's memfd. */
int pin_pages(struct registration *registration, struct progress *progress, struct error *error);
/* After deregistering, or a failure to pin. */
void pin_release(struct registration *registration);
