/* Which domain a client belongs in, under the configuration that is in force. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/tenant/session.h"

/*
 * Makes the domains that have a section, so that admission_configure() needs no memory. That, or
 * admission_abandon(), must follow in the same turn of the loop, even if this fails.
 */
int admission_prepare(const struct config *config, struct error *error);
void admission_abandon(void);
/* Takes over the configuration. Nothing that exists is ended, whatever it now says. */
void admission_configure(struct config *config);
const struct config *admission_config(void);
/* Lets go of the configuration and of the domains that it keeps. */
void admission_stop(void);

/*
 * Returns a reference, or NULL for lack of memory. A user's domain is made if need be. With NO_UID
 * it is a named one, which must exist.
 */
struct domain *admission_domain(uid_t uid, const char *name);
/* The domain that an entry of the record names. Returns a reference, or NULL. */
struct domain *domain_restore(const State__Domain *state);

/* Sets `*named` to NULL for a user's own domain. `asked` may be empty. */
int admission_choose(const struct session *session, const char *asked,
		     const struct config_domain **named, struct error *error);
/* Whether it is among the section's users and groups. */
bool admission_is_listed(const struct identity *who, const struct config_domain *named);
int admission_refuse(const struct identity *who, const char *name, struct error *error);
