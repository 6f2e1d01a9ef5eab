/* Moving a registration that nobody holds to another PD. Its keys stay the same if they can. */
#pragma once

#include "daemon/region/region.h"

/*
 * It is destroyed instead if `pd` is NULL, or if the device refuses. Whoever wants it there takes
 * hold of it when `pending` is done.
 */
void registration_move(struct registration *registration, struct pd *pd,
		       struct completion_counter *pending);
