/* An address handle: where the sends of UD QPs may go. */
#pragma once

#include "daemon/region/session-pd.h"

struct ah {
	struct object object;
	struct dev_ah dev;
	struct session_pd *pd;
};

extern const struct object_type ah_type;
extern struct registry ahs;

/* The device has yet to make it. `id` is 0 unless it is being restored. NULL if refused. */
struct ah *ah_new(struct session_pd *pd, uint64_t id, const struct ibv_ah_attr *attr,
		  struct error *error);
