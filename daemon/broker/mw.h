/* The device's own memory windows. The daemon allocates them, and the client binds them. */
#pragma once

#include "daemon/broker/context.h"

struct mw {
	uint64_t id;
	struct dev_mw dev;
	struct session *session;
	struct context *context; /* which the session's attachment keeps */
	struct list link;	 /* in its session, from being made until being destroyed */
	int result;		 /* of destroying */
	struct charge charge;
	struct barrier *barrier;
	struct job job;
};

void mw_destroy(struct mw *mw, struct barrier *barrier);

call_handler handle_alloc_mw, handle_dealloc_mw;
