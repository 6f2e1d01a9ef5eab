/* Ending a session: its objects go stage by stage, then its devices, then the session itself. */
#pragma once

#include "daemon/tenant/session.h"

/* It may be freed at once. A `reason` is told to the client. */
void session_end(struct session *session, const struct error *reason);

/* Whether it is ending, or its client has died, which the loop may not have noticed yet. */
bool session_is_dead(struct session *session);
/*
 * Ends another session, and has the call wait until that is gone or the call's own ends, since two
 * may wait for each other. It returns STEP_REPEAT.
 */
int session_end_and_wait(struct call *call, struct session *other, const struct error *reason);
