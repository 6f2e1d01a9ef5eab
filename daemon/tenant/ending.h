/*
 * An object through which peers have access, from when it starts to end until the device has let go
 * of it. Its id is already unknown, which a client would take for "it has ended". So a request to
 * destroy it waits here first, and then learns from call_bad_handle() whether the device refused.
 */
#pragma once

#include "daemon/tenant/session.h"

/*
 * Gives the pending with which to destroy the object, and which the caller must then leave. `outer`
 * and the session's end both wait for it.
 */
struct completion_counter *ending_begin(struct session *session, uint64_t id,
					struct completion_counter *outer);
/* For the id in a request to destroy. Gives STEP_REPEAT if it is ending, else 0. */
int ending_await(struct call *call, uint64_t id);
