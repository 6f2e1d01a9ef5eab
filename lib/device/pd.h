/* Protection domains: each device's default, and those that the program makes. */
#pragma once

#include "lib/core/session.h"

struct pd {
	struct ibv_pd verbs;
	struct object object; /* a default has a type of its own, and the id 0 */
	struct device *device;
	unsigned int users; /* the objects that point to it */
};

extern const struct object_type pd_type;

static inline struct pd *pd_of(struct ibv_pd *verbs)
{
	return container_of(verbs, struct pd, verbs);
}

/* As session_enter(), and it takes a default PD too. */
struct rbk_session *pd_enter(struct ibv_pd *verbs, struct error *error);

/* These need the session's lock. */

/* Makes a device's default PD. Remove its object before the device is freed. */
int pd_add_default(struct device *device, struct error *error);
/* Checks the program's pointer, which may be NULL. */
int pd_check(struct rbk_session *session, struct ibv_pd *verbs, struct error *error);
/* The same for a request, whose `device` it sets unless that has a name already. */
int pd_to_wire(struct rbk_session *session, struct ibv_pd *verbs, uint64_t *id, char **device,
	       struct error *error);
/* The one that a reply names, or NULL. */
struct pd *pd_from_wire(struct device *device, uint64_t id);
/* For an object that is to point to it. pd_put() takes NULL too. */
struct ibv_pd *pd_get(struct pd *pd);
void pd_put(struct ibv_pd *verbs);
