#include "lib/core/restart.h"

#include "lib/queue/queues.h"
#include "lib/region/mw.h"

int restart_error(struct error *error, const char *field, const char *noun)
{
	return error_set(
		error, RBK_E_RESTARTED, field,
		"the %s did not survive the daemon's restart; destroy it, and make another", noun);
}

/* Returns true if the object ended with this restart. */
static bool bury(struct object *object, const struct device *device)
{
	if (object->dead || !device_is_relayed(device))
		return false;
	object->dead = true;
	return true;
}

static void end_qp(struct object *object)
{
	struct qp *qp = container_of(object, struct qp, object);

	if (!bury(object, qp->device))
		return;
	qp_set_state(qp, IBV_QPS_ERR);
	/* The new daemon may give its number to another. */
	failure_unwatch(qp);

	struct event *event = event_new(RBK_EVENT_DISCONNECTED, NULL);
	if (!event)
		return;
	event->public.qp = &qp->verbs;
	events_push(object->session, event, object);
}

static void end_cq(struct object *object)
{
	struct cq *cq = container_of(object, struct cq, object);

	if (!bury(object, cq->device))
		return;
	cq_set_hung_up(cq);

	struct event *event = event_new(RBK_EVENT_CQ_ERROR, NULL);
	if (!event)
		return;
	event->public.cq = &cq->verbs;
	restart_error(&event->error, "cq", "CQ");
	event_set_error(event, "rbk_event_next");
	events_push(object->session, event, object);
}

static void end_mw(struct object *object)
{
	const struct ibv_mw *mw = object->handle;

	bury(object, container_of(mw->context, struct device, context));
}

static void end_each(struct rbk_session *session, enum object_kind kind,
		     void (*end)(struct object *object))
{
	for (struct object *object = session->objects[kind]; object; object = object->by_id.next)
		end(object);
}

void restart_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	struct event *event = event_new(RBK_EVENT_RESTARTED, NULL);

	session->has_seen_restart = true;
	transport_resume(session, wire->epoch);
	if (event)
		events_push(session, event, NULL);
	for (struct device *device = session->devices; device; device = device->next)
		device->stale = device_is_relayed(device);
	end_each(session, OBJECT_QP, end_qp);
	end_each(session, OBJECT_CQ, end_cq);
	end_each(session, OBJECT_MW, end_mw);
}
