/* Why the relay has closed its end of a CQ's or a channel's fd. */
#include "lib/core/lifecycle.h"
#include "lib/queue/queues.h"

static bool cause_is_known(const void *argument)
{
	const struct object *object = argument;

	return object->dead || !object->session->transport.ping.id;
}

/* If a new daemon takes over, it says so before it answers any request. */
int relay_hang_up_error(const struct object *object, uint64_t deadline, struct error *error)
{
	struct rbk_session *session = object->session;

	cancel_hold();
	pthread_mutex_lock(&session->lock);
	if (!object->dead)
		call_ping(session);
	/* A socket that outlives its daemon is with the keeper, where it waits for the next. */
	bool between_daemons = wait_for(session, cause_is_known, object,
					MIN(deadline, session_deadline(session))) == -ETIMEDOUT;
	pthread_mutex_unlock(&session->lock);
	cancel_release();
	if (object->dead || between_daemons)
		return object_dead_error(object, object->type->argument, error);
	return error_set(
		error, RBK_E_SESSION_LOST, object->type->argument,
		"the daemon has stopped relaying for this %s; see the session's events for why",
		object->type->noun);
}
