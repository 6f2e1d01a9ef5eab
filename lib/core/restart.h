/* What a session does when its daemon has been replaced. */
#pragma once

#include "lib/core/session.h"

/* Needs the session's lock. */
void restart_take_event(struct rbk_session *session, const Rbk__Event *wire);
/* For an object that ended with the old daemon. */
int restart_error(struct error *error, const char *field, const char *noun);
