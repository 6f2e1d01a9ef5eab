/* A part of a region with its own rkey. It is a second MR, as only deregistering ends access. */
#pragma once

#include "daemon/region/hold.h"

struct window {
	struct object object;
	struct hold *hold; /* until it starts to end */
	struct list link;  /* in its hold */
	struct session_pd *pd;
	struct registration *registration;
	uint32_t access;
	uint64_t deadline_ms; /* on the monotonic clock, or 0 */
	struct event *timer;
	struct stored_deadline *stored_deadline;
	bool tell_client; /* that it has ended */
	bool revoked;	  /* by someone other than its client */
	/* For deregistering it out of turn. */
	struct job job;
	int result;
};

extern const struct object_type window_type;
extern struct registry windows;

/* It has no registration yet. `id` is 0 unless it is being restored. NULL if refused. */
struct window *window_new(struct hold *hold, struct session_pd *pd, uint64_t id, uint32_t access,
			  struct error *error);
/* For one that is pinned. A deadline of 0 is none. */
int window_set_deadline(struct window *window, uint64_t deadline_ms, struct error *error);
