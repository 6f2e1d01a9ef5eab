#include "daemon/tenant/audit.h"

#include <stdarg.h>
#include <string.h>

#include "daemon/base/log.h"

#define REFUSALS_MAX 512
#define REFUSALS_PER_USER_MAX 128
/* Log lines in each period. A user has a limit too, or reconnecting would get around it. */
#define SESSION_LOG_BURST 10
#define USER_LOG_BURST 50
#define USER_LOG_SLOTS 64

struct registry refusals;
uint64_t request_count;

static struct list watchers = LIST_INIT_STATIC(watchers);

static uint64_t wall_clock_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static Rbk__Activity describe(struct session *session, const struct domain *domain,
			      const char *kind)
{
	Rbk__Activity activity = RBK__ACTIVITY__INIT;

	activity.time_us = wall_clock_us();
	activity.kind = (char *)kind;
	activity.count = 1;
	if (domain)
		activity.domain = (char *)domain->name;
	if (session) {
		activity.session = session->id;
		activity.uid = session->identity.credentials.uid;
		activity.pid = (uint32_t)session->identity.credentials.pid;
		activity.command = identity_describe(&session->identity)->command;
		activity.unit = session->identity.unit;
	}
	return activity;
}

bool audit_shows(const struct session *viewer, const char *domain)
{
	return session_sees_all(viewer) || strcmp(domain, viewer->domain->name) == 0;
}

static void tell_watchers(Rbk__Activity *activity)
{
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = RBK__EVENT__KIND__ACTIVITY;
	event.activity = activity;
	list_for_each(struct session, watcher, &watchers, watch_link) {
		if (!audit_shows(watcher, activity->domain))
			continue;
		/* A watcher that falls behind misses some, and is told how many. */
		if (watcher->ops->is_behind(watcher)) {
			watcher->missed++;
			continue;
		}
		activity->missed = watcher->missed;
		watcher->missed = 0;
		session_send_event(watcher, &event);
	}
}

void audit(struct session *session, const struct domain *domain, const char *kind, uint64_t object,
	   const char *detail)
{
	if (list_empty(&watchers))
		return;

	Rbk__Activity activity = describe(session, domain, kind);
	activity.object = object;
	if (detail)
		activity.detail = (char *)detail;
	tell_watchers(&activity);
}

void audit_add_watcher(struct session *session)
{
	list_remove(&session->watch_link);
	list_append(&watchers, &session->watch_link);
}

static void forget(struct refusal *refusal)
{
	registry_remove(&refusals, refusal->id);
	free(refusal);
}

/*
 * Makes room, at the cost of whoever has had the most. Returns the count of one that this repeats.
 */
static uint64_t make_room(const Rbk__Activity *activity)
{
	struct refusal *oldest = NULL;
	struct refusal *users_oldest = NULL;
	size_t users_count = 0;

	registry_for_each(struct refusal, refusal, &refusals) {
		const Rbk__Activity *old = &refusal->activity;

		if (old->session == activity->session &&
		    strcmp(old->detail, activity->detail) == 0) {
			uint64_t count = old->count;

			forget(refusal);
			return count;
		}
		oldest = oldest ? oldest : refusal;
		if (old->uid == activity->uid && !users_count++)
			users_oldest = refusal;
	}
	if (users_count >= REFUSALS_PER_USER_MAX)
		forget(users_oldest);
	else if (oldest && refusals.count >= REFUSALS_MAX)
		forget(oldest);
	return 0;
}

static void remember(const Rbk__Activity *activity)
{
	Rbk__Activity copy = *activity;
	char **texts[] = { &copy.domain, &copy.command, &copy.unit,
			   &copy.detail, &copy.code,	&copy.operation };
	size_t size = 0;

	copy.count += make_room(activity);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		size += strlen(*texts[i]) + 1;

	struct refusal *refusal = calloc(1, sizeof(*refusal) + size);
	if (!refusal || registry_add(&refusals, refusal, &refusal->id) < 0) {
		free(refusal);
		return;
	}

	char *space = refusal->texts;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		const char *text = *texts[i];

		*texts[i] = space;
		space = stpcpy(space, text) + 1;
	}
	refusal->activity = copy;
}

void audit_log(struct session *session, int priority, const Rbk__Error *error, const char *format,
	       ...)
{
	static struct rate_limit user_limits[USER_LOG_SLOTS];
	const struct ucred *who = &session->identity.credentials;
	struct rate_limit *user_limit = &user_limits[who->uid % USER_LOG_SLOTS];
	char text[sizeof(((struct error *)NULL)->message) + 64];
	va_list arguments;

	if (!rate_limit_allows(&session->log_limit, SESSION_LOG_BURST) ||
	    !rate_limit_allows(user_limit, USER_LOG_BURST))
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	log_client(priority,
		   &(struct log_subject){
			   .uid = who->uid,
			   .pid = who->pid,
			   .unit = identity_describe(&session->identity)->unit,
			   .domain = session->domain ? session->domain->name : "",
			   .code = error ? error->name : "",
			   .errnum = error ? (int)error->errnum : 0,
			   .suppressed = session->log_limit.suppressed + user_limit->suppressed,
		   },
		   text);
	session->log_limit.suppressed = user_limit->suppressed = 0;
}

void audit_refusal(struct session *session, const Rbk__Error *error)
{
	/* Nobody is left to refuse, and an explanation of a completion is an answer. */
	if (session->ending || strcmp(error->operation, "check_access") == 0)
		return;

	Rbk__Activity activity = describe(session, session->domain, "refused");
	activity.code = error->name;
	activity.operation = error->operation;
	activity.detail = error->message;
	tally_refusal(session->domain ? &session->domain->tally : NULL, error->code);
	remember(&activity);
	tell_watchers(&activity);
	audit_log(session, LOG_NOTICE, error, "refused %s: %s",
		  *error->operation ? error->operation : "a packet", error->message);
}

void audit_forget_domain(const char *name)
{
	registry_for_each(struct refusal, refusal, &refusals)
		if (strcmp(refusal->activity.domain, name) == 0)
			forget(refusal);
}

void audit_stop(void)
{
	registry_for_each(struct refusal, refusal, &refusals)
		forget(refusal);
}
