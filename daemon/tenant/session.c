#include "daemon/tenant/session.h"

#define FDS_PER_SESSION 2 /* its socket and a pidfd */

struct registry sessions;

/* For the look-ups of sessions that have no domain yet. */
static struct work_queue newcomers;

int session_init(struct session *session, const struct session_ops *ops)
{
	session->ops = ops;
	session->started_ms = monotonic_ms();
	list_init(&session->waiters);
	list_init(&session->calls);
	list_init(&session->watch_link);
	session->teardown = counter_start(NULL);
	list_init(&session->devices);
	for (enum end_stage stage = 0; stage < END_STAGES; stage++)
		list_init(&session->objects[stage]);

	int result = registry_add(&sessions, session, &session->id);
	/* One that is being restored has its domain already. */
	if (result == 0 && session->domain)
		session->domain->session_count++;
	return result;
}

int session_charge(struct session *session, struct domain *domain, struct error *error)
{
	return charge_take(&session->charge, domain,
			   COST([RESOURCE_SESSIONS] = 1, [RESOURCE_FDS] = FDS_PER_SESSION), error);
}

int session_check_alive(const struct session *session, struct error *error)
{
	if (session->ending)
		return error_set(error, RBK_E_CANCELLED, NULL, "the session is ending");
	return 0;
}

struct work_queue *session_work_queue(struct session *session)
{
	return session->domain ? &session->domain->work_queue : &newcomers;
}

int session_check_access(const struct session *session, uint32_t access, struct error *error)
{
	return policy_check_access(&session->domain->policy, session->domain->name, access, error);
}

void session_send(struct session *session, const Rbk__Reply *reply)
{
	session->ops->send(session, reply, &(const struct wire_fds){ 0 });
}

void session_send_event(struct session *session, Rbk__Event *event)
{
	if (!session->ending)
		session_send(session, &REPLY(EVENT, event, event));
}

void session_notify(struct session *session, Rbk__Event__Kind kind, uint64_t object,
		    const struct error *error)
{
	Rbk__Event event = RBK__EVENT__INIT;
	Rbk__Error wire;

	event.kind = kind;
	event.object = object;
	if (error) {
		error_to_wire(error, "", &wire);
		event.error = &wire;
	}
	session_send_event(session, &event);
}
