/* Windows: parts of regions that the daemon registers, each with a key of its own. */
#pragma once

#include "lib/core/session.h"

/* These need the session's lock. */
void window_take_event(struct rbk_session *session, const Rbk__Event *wire);
void window_take_keys(struct rbk_session *session, const Rbk__Event *wire);
