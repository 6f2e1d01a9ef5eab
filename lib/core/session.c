#include "lib/core/session.h"

#include <string.h>

const struct object_type session_type = { .argument = "session", .noun = "session" };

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

	if (session)
		pthread_mutex_lock(&session->lock);
	return session;
}

void session_leave(struct rbk_session **session)
{
	if (*session)
		pthread_mutex_unlock(&(*session)->lock);
	*session = NULL;
}
