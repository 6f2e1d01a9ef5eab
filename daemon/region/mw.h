/* The device's own memory windows. The daemon allocates them, and the client binds them. */
#pragma once

#include "daemon/region/session-pd.h"

struct mw {
	uint64_t id;
	struct dev_mw dev;
	struct session *session;
	struct session_pd *pd;
	struct context *context; /* which the session's device keeps */
	struct list link;	 /* in its session, from being made until being destroyed */
	int result;		 /* of destroying */
	uint64_t origin;
	record_slot slot;
	struct charge charge;
	struct completion_counter *pending;
	struct job job;
};

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct mw *mw_new(struct session_pd *pd, uint64_t id, struct error *error);
void mw_destroy(struct mw *mw, struct completion_counter *pending);
