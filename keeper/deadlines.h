/* Ending the windows whose deadline has passed while the daemon is dead or stopped. */
#pragma once

#include "proto/keeper.h"

void deadlines_note(const struct keeper_deadline *deadline);
/* The daemon has gone, and may have been in the middle of ending one. */
void deadlines_review(void);
/* How long to wait before deadlines_enforce(), for poll(). */
int deadlines_wait_ms(void);
void deadlines_enforce(bool has_daemon);
/* Ends them all now, since nobody will be there to do it later. */
void deadlines_enforce_all(void);
