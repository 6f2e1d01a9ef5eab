/* A part of a region with its own rkey. It is a second MR, as only deregistering is a barrier. */
#pragma once

#include "daemon/broker/hold.h"

struct window {
	uint64_t id;
	struct hold *hold;
	struct list link; /* in its hold, from being made until it starts to end */
	struct session *session;
	struct registration *registration;
	uint32_t access;
	uint64_t generation;
	uint64_t deadline_ms; /* on the monotonic clock, or 0 */
	struct event *timer;
	bool tell_client;
	struct list waiters; /* revokes that came while it was ending */
	struct barrier ending;
	struct barrier *barrier;
	struct charge charge;
};

extern struct registry windows;

static inline bool window_is_live(const struct window *window)
{
	return !list_empty(&window->link);
}

void window_destroy(struct window *window, struct barrier *barrier);

call_handler handle_create_window, handle_revoke_window;
