/* The device's own memory windows. The daemon allocates them, and the client binds them. */
#pragma once

#include "daemon/region/session-pd.h"

struct mw {
	struct object object;
	struct dev_mw dev;
	struct session_pd *pd;
};

extern const struct object_type mw_type;
extern struct registry mws;

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct mw *mw_new(struct session_pd *pd, uint64_t id, struct error *error);
