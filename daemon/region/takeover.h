/*
 * On a device that cannot move a registration to another PD, a program that restarts keeps its
 * rkeys only by taking over the PD that they are in.
 */
#pragma once

#include "daemon/region/session-pd.h"

/*
 * Finds the PD that `session_pd` should take over, or NULL. It returns STEP_REPEAT while the last
 * run has died and its objects are not yet gone. `region` is as for session_pd_prepare().
 */
int takeover_find(struct call *call, struct session_pd *session_pd, struct region *region,
		  struct pd **result);
