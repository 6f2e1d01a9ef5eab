/* Every type of object, and what happens to them all at once. */
#pragma once

#include "lib/core/session.h"

extern const struct object_type *const object_types[];
extern const size_t object_type_count;

/* These need the session's lock. */
void objects_free_all(struct rbk_session *session);
void session_take_event(struct rbk_session *session, const Rbk__Event *wire);
