#include "lib/core/session.h"

#include <string.h>

const struct object_type session_type = { .argument = "session", .noun = "session" };

static _Thread_local unsigned int cancel_holds;
static _Thread_local int cancel_state;

void cancel_hold(void)
{
	if (cancel_holds++ == 0)
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
}

void cancel_release(void)
{
	if (--cancel_holds == 0)
		pthread_setcancelstate(cancel_state, NULL);
}

int session_forked_error(struct error *error)
{
	return error_set(error, RBK_E_FORKED, NULL,
			 "the session was opened before this process forked");
}

int session_check_open(const struct rbk_session *session, struct error *error)
{
	if (!session_is_lost(session))
		return 0;

	const char *message = session->transport.cause.message;
	const char *remedy = strstr(message, "; ");
	return error_set(error, RBK_E_SESSION_LOST, NULL, "the session is lost: %.*s",
			 (int)(remedy ? (size_t)(remedy - message) : strlen(message)), message);
}

struct rbk_session *session_of(const void *self, const struct object_type *type,
			       struct error *error)
{
	struct rbk_session *session = object_session(self, type, type->argument, error);

	if (!session || *session->unforked)
		return session;
	session_forked_error(error);
	return NULL;
}

struct rbk_session *session_enter(const void *self, const struct object_type *type,
				  struct error *error)
{
	struct rbk_session *session = session_of(self, type, error);

	if (!session)
		return NULL;
	cancel_hold();
	pthread_mutex_lock(&session->lock);
	return session;
}

void session_leave(struct rbk_session **session)
{
	if (!*session)
		return;
	pthread_mutex_unlock(&(*session)->lock);
	cancel_release();
	*session = NULL;
}
