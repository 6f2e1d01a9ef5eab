/* Whether peers have lost their access to the objects of a session that is lost. */
#pragma once

#include "lib/core/session.h"

/*
 * Gives 0 only if they have. It needs the session's lock, and lets go of it while it waits for the
 * daemon, which may take `extra_ms` beyond the session's timeout.
 */
int session_confirm_end(struct rbk_session *session, int64_t extra_ms, struct error *error);
