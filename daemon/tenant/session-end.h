/* Ending a session: its objects go stage by stage, then its devices, then the session itself. */
#pragma once

#include "daemon/tenant/session.h"

/* It may be freed at once. A `reason` is told to the client. */
void session_end(struct session *session, const struct error *reason);

/* Sets `is_dead` for each client that has died, which the loop may not have got to yet. */
void sessions_find_dead(void);
/*
 * Ends another session, and has the call wait until that is gone or the call's own ends, since two
 * may wait for each other. It returns STEP_REPEAT.
 */
int session_end_and_wait(struct call *call, struct session *other, const struct error *reason);
