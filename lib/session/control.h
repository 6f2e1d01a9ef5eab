/*
 * A session for the requests that have no public call: listings, status and administration. It ends
 * with the daemon. These functions are not exported; rdmabrokerctl links the library's objects.
 * They fail as the public calls do, and api_last_failure() copies the detail.
 */
#pragma once

#include "lib/core/api.h"
#include "proto/message.h"

struct control {
	struct rbk_session *session;
	uint64_t id;
	bool is_monitor;
	char domain[RBK_NAME_MAX + 1]; /* the one asked for, as the daemon names it */
	Rbk__Reply *reply;	       /* to the latest call */
	Rbk__Activity *activity;       /* the latest */
	bool was_cut; /* the daemon went without a word, as one does that is being replaced */
};

int control_open(struct control *control, const struct rbk_open_opts *opts);
/* The same on monitor.sock. */
int control_open_monitor(struct control *control, const struct rbk_open_opts *opts);
void control_close(struct control *control);
/* On success `control->reply` has a body of the expected kind. */
int control_call(struct control *control, Rbk__Request *request, Rbk__Reply__BodyCase expected);
/* After a `watch` request. It waits for as long as it takes. */
int control_next_activity(struct control *control);
