#include "daemon/tenant/session-end.h"

#include "daemon/base/loop.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/domain-wait.h"
#include "daemon/tenant/object.h"

static void send_last_event(struct session *session, Rbk__Event__Kind kind, Rbk__Error *error)
{
	Rbk__Event event = RBK__EVENT__INIT;

	event.kind = kind;
	event.error = error;
	session_send(session, &REPLY(EVENT, event, &event));
}

static void report_failure(struct session *session, int result)
{
	struct error error;
	Rbk__Error wire;

	list_for_each(struct call, call, &session->waiters, link)
		call->pending.failure = result;
	error_not_destroyed(&error, result);
	error_to_wire(&error, "", &wire);
	if (session->goodbye_id)
		session_refuse(session, session->goodbye_id, "", &error);
	else
		send_last_event(session, RBK__EVENT__KIND__CLOSING, &wire);
}

static void finish(struct completion_counter *teardown)
{
	struct session *session = container_of(teardown, struct session, teardown);
	Rbk__Empty done = RBK__EMPTY__INIT;
	Rbk__Reply reply = REPLY(DONE, done, &done);
	int failure = session->refused.result;
	struct list waiters;

	if (failure)
		report_failure(session, failure);
	/* The end of the stream could also mean that the daemon was killed halfway. */
	else if (session->was_dismissed && session->is_resumable)
		send_last_event(session, RBK__EVENT__KIND__ENDED, NULL);
	if (session->domain && session->role == ROLE_CLIENT)
		audit(session, session->domain, "session-ended", session->id,
		      session->goodbye_id ? "goodbye" : "without goodbye");
	record_drop(&session->slot);
	list_take_all(&waiters, &session->waiters);
	charge_refund(&session->charge);
	registry_remove(&sessions, session->id);
	reply.id = session->goodbye_id;
	if (reply.id && !failure)
		session_send(session, &reply);
	if (session->domain) {
		session->domain->session_count--;
		domain_note_end(session->domain, failure);
	}
	session->ops->free(session);
	calls_resume(&waiters, NULL);
}

static void destroy_stage(struct session *session, enum end_stage stage,
			  struct completion_counter *pending)
{
	/* Destroying one can take others off the list. */
	for (struct object *object;
	     (object = list_first(&session->objects[stage], struct object, link));)
		object_destroy(object, pending);
}

/* The stages from END_MEMORY on, and then the devices, each when all before it is done. */
static void end_next_stage(struct completion_counter *teardown)
{
	struct session *session = container_of(teardown, struct session, teardown);
	enum end_stage stage = ++session->end_stage;

	*teardown = counter_start(stage < END_STAGES ? end_next_stage : finish);
	if (stage < END_STAGES)
		destroy_stage(session, stage, NULL);
	else
		list_for_each(struct session_device, device, &session->devices, link)
			session_device_destroy(device, teardown);
	counter_done(teardown);
}

static void end_access(struct completion_counter *unbinding)
{
	struct session *session = container_of(unbinding, struct session, unbinding);

	session->teardown.finished = end_next_stage;
	session->end_stage = END_ACCESS;
	destroy_stage(session, END_ACCESS, NULL);
	counter_done(&session->teardown);
}

static void mark_dead(struct session *session)
{
	if (!session || session->is_dead)
		return;
	session->is_dead = true;
	for (enum end_stage stage = 0; stage < END_STAGES; stage++)
		list_for_each(struct object, object, &session->objects[stage], link)
			if (object->type->on_session_dead)
				object->type->on_session_dead(object);
}

void session_end(struct session *session, const struct error *reason)
{
	if (session->ending)
		return;
	if (reason && reason->code == RBK_E_BAD_MESSAGE) {
		Rbk__Error wire;

		error_to_wire(reason, "", &wire);
		audit_refusal(session, &wire);
	}
	if (reason)
		session_notify(session, RBK__EVENT__KIND__CLOSING, session->id, reason);
	session->was_dismissed = reason;
	session->ending = true;
	mark_dead(session);
	session_save(session);
	list_for_each(struct call, call, &session->calls, session_link)
		call_cancel(call);
	list_remove(&session->watch_link);
	session->ops->load_changed(session);
	session->unbinding = counter_start(end_access);
	destroy_stage(session, END_BINDINGS, &session->unbinding);
	counter_done(&session->unbinding);
}

void sessions_find_dead(void)
{
	for (uint64_t id; (id = loop_next_hangup());)
		mark_dead(registry_find(&sessions, id));
}

int session_end_and_wait(struct call *call, struct session *other, const struct error *reason)
{
	call_wait(call, &other->waiters);
	call->awaits_session = true;
	session_end(other, reason);
	return STEP_REPEAT;
}
