/* The events of verbs that have no type of their own among a session's. */
#pragma once

#include "lib/core/session.h"

void async_take_event(struct rbk_session *session, const Rbk__Event *wire);
