/* Windows: parts of regions that the daemon registers, each with a key of its own. */
#pragma once

#include "lib/session.h"

/* Needs the session's lock. */
void window_take_event(struct rbk_session *session, const Rbk__Event *wire);
