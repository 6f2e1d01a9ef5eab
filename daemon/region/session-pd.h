/*
 * What a client knows as one `struct ibv_pd`. It gets its PD at the first use, since only then is
 * it known whether a predecessor's PD has to be taken over.
 */
#pragma once

#include "daemon/region/pd.h"
#include "daemon/tenant/session-device.h"

struct region;

struct session_pd {
	uint64_t id;
	struct session *session;
	struct session_device *session_device;
	struct pd *pd; /* or NULL */
	char name[RBK_NAME_MAX + 1];
	unsigned int users; /* holds, windows, QPs and memory windows */
	uint64_t origin;
	record_slot slot;
	bool is_saved_with_pd;
	struct list session_link;
	struct list pd_link;
	struct charge charge;
};

extern struct registry session_pds;

/* `id` is 0 unless it is being restored. The name may be empty. NULL if refused. */
struct session_pd *session_pd_new(struct session *session, struct session_device *session_device,
				  uint64_t id, const char *name, struct error *error);
void session_pd_bind(struct session_pd *own, struct pd *pd);
void session_pd_destroy(struct session_pd *own, struct completion_counter *pending);

static inline bool session_pd_is_default(const struct session_pd *own)
{
	return own->session_device->pd == own;
}

/* As a request or a reply names it. */
static inline uint64_t session_pd_wire_id(const struct session_pd *own)
{
	return session_pd_is_default(own) ? 0 : own->id;
}

/* The one with `id`, which must be on `session_device` unless that is NULL; for 0, its default. */
int session_pd_find(struct call *call, uint64_t id, struct session_device *session_device,
		    struct session_pd **result);
/* The same for a request that names a device, a PD, both or neither. It may return STEP_REPEAT. */
int session_pd_obtain(struct call *call, uint64_t id, const char *device,
		      struct session_pd **result);
/*
 * Makes sure that it has a PD, and may return STEP_REPEAT. `region` is the one that is about to be
 * opened in it, or NULL.
 */
int session_pd_prepare(struct call *call, struct session_pd *own, struct region *region);
