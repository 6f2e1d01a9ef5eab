/* The record of what happened: for the log, for `errors`, for `watch` and for metrics. */
#pragma once

#include "daemon/tenant/session.h"

/* The latest refusals. The same one again from one session only counts up. */
struct refusal {
	uint64_t id;
	Rbk__Activity activity;
	char texts[];
};

extern struct registry refusals;
extern uint64_t request_count;

/* Tells watchers. `session` and `domain` may each be NULL; `detail` is users' text, or NULL. */
void audit(struct session *session, const struct domain *domain, const char *kind, uint64_t object,
	   const char *detail);
void audit_refusal(struct session *session, const Rbk__Error *error);
/* Logs something about a client, within its rate limit. */
void audit_log(struct session *session, int priority, const Rbk__Error *error, const char *format,
	       ...) PRINTF_LIKE(4, 5);
/* Drops the refusals under a name, before another domain takes it. */
void audit_forget_domain(const char *name);
void audit_stop(void);

bool audit_shows(const struct session *viewer, const char *domain);
void audit_add_watcher(struct session *session);
