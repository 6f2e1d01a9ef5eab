/* Waiting for the daemon. These need the session's lock, and let go of it while they wait. */
#pragma once

#include "lib/core/session.h"

/* Reads packets until `ready`. Else it gives -ETIMEDOUT, or -ECONNRESET for a lost session. */
int wait_for(struct rbk_session *session, bool (*ready)(const void *), const void *argument,
	     uint64_t deadline);
/* A `ready` for one call. */
bool call_is_done(const void *call);
/* Waits for the socket to take what was submitted. */
void wait_until_sent(struct rbk_session *session);
/* Waits for the background calls, so that a failed call has left nothing behind when it returns. */
void wait_for_background(struct rbk_session *session);
/* Takes the first event of the queue, or of a subject. `what` names it in an error. */
struct event *wait_for_event(struct rbk_session *session, struct event *const *list, int timeout_ms,
			     const char *what, struct error *error);

/* Submits a call, and waits for its end. */
int call_run(struct call *call, Rbk__Request *request, struct error *error);
/* The second half of call_run(). */
int call_end(struct call *call, struct error *error);
/* Only waits for a call that was submitted, to have many under way. Its error is the call's. */
int call_await(struct call *call);
