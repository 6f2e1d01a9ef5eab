/* A part of a region with its own rkey. It is a second MR, as only deregistering ends all access.
 */
#pragma once

#include "daemon/region/hold.h"

struct window {
	uint64_t id;
	struct hold *hold;
	struct list link; /* in its hold, from being made until it starts to end */
	struct session *session;
	struct session_pd *pd;
	struct registration *registration;
	uint32_t access;
	uint64_t origin;
	record_slot slot;
	uint64_t deadline_ms; /* on the monotonic clock, or 0 */
	struct event *timer;
	struct stored_deadline *stored_deadline;
	bool tell_client;
	bool revoked; /* by someone other than its client */
	struct completion_counter ending;
	struct completion_counter *pending;
	struct charge charge;
};

extern struct registry windows;

static inline bool window_is_live(const struct window *window)
{
	return !list_empty(&window->link);
}

/* It has no registration yet. `id` is 0 unless it is being restored. NULL if refused. */
struct window *window_new(struct hold *hold, struct session_pd *pd, uint64_t id, uint32_t access,
			  struct error *error);
/* Makes it live, until `deadline_ms` if that is not 0. */
int window_open(struct window *window, uint64_t deadline_ms);
void window_destroy(struct window *window, struct completion_counter *pending);
