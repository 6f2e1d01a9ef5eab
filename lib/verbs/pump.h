/* Opens a session, with a thread that moves its events to the queues of its contexts. */
#pragma once

#include "lib/verbs/state.h"

/*
 * `device` may be NULL. Without `on_event` it takes only the async events, and leaves the others to
 * the program's rbk_ calls. On failure it reports for `call`, and gives NULL.
 */
struct pump *pump_open(const char *call, const char *device,
		       void (*on_event)(const struct rbk_event *event));
/* Ends the session's objects too. Its contexts must have left the list. */
void pump_close(struct pump *pump);
