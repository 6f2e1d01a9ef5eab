/*
 * What a client knows as one `struct ibv_pd`. It gets its PD at the first use, since only then is
 * it known whether it should take over the PD of the program's last run.
 */
#pragma once

#include "daemon/region/pd.h"

struct region;

struct session_pd {
	struct object object;
	struct pd *pd; /* or NULL */
	struct list pd_link;
	char name[RBK_NAME_MAX + 1];
	unsigned int users; /* holds, windows, QPs and memory windows */
	bool is_saved_with_pd;
};

extern const struct object_type session_pd_type;
extern struct registry session_pds;

static inline bool session_pd_is_default(const struct session_pd *session_pd)
{
	return session_pd->object.device->pd == session_pd;
}

/* As requests, replies and the record name it. */
static inline uint64_t session_pd_wire_id(const struct session_pd *session_pd)
{
	return session_pd_is_default(session_pd) ? 0 : session_pd->object.id;
}

/* `id` is 0 unless it is being restored. The name may be empty. NULL if refused. */
struct session_pd *session_pd_new(struct session *session, struct session_device *device,
				  uint64_t id, const char *name, struct error *error);
/* The one with `id`, which must be on `device` unless that is NULL; for 0, the device's default. */
int session_pd_find(struct call *call, uint64_t id, struct session_device *device,
		    struct session_pd **result);
/* Opens the device for a request that names one, a PD, both or neither. It may give STEP_REPEAT. */
int session_pd_open_device(struct call *call, uint64_t id, const char *name,
			   struct session_device **device);
/*
 * Makes sure that it has a PD, and may return STEP_REPEAT. `region` is the one that is about to be
 * opened in it, or NULL.
 */
int session_pd_prepare(struct call *call, struct session_pd *session_pd, struct region *region);
/* The one in which the entry's object is. NULL if it is gone. */
struct session_pd *restored_session_pd(const struct restoring *restoring);
