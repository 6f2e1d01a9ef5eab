#include "lib/session/async.h"

#include "lib/queue/queues.h"

/* One untaken event of a type says it all, so a program that takes none has only so many. */
static bool is_queued(const struct event *events, enum ibv_event_type type)
{
	for (const struct event *event = events; event; event = event->subject_next)
		if (event->public.async && event->async.event_type == type)
			return true;
	return false;
}

static void report_on_qp(struct qp *qp, enum ibv_event_type type)
{
	if (qp && !is_queued(qp->object.events, type))
		events_report(&qp->object,
			      EVENT(ASYNC, .qp = &qp->verbs, .async = ASYNC(type, qp, &qp->verbs)),
			      NULL);
}

static void report_on_srq(struct srq *srq, enum ibv_event_type type)
{
	if (srq && !is_queued(srq->object.events, type))
		events_report(&srq->object, EVENT(ASYNC, .async = ASYNC(type, srq, &srq->verbs)),
			      NULL);
}

static void report_on_port(struct device *device, enum ibv_event_type type)
{
	if (device && !is_queued(device->object.events, type))
		device_report(device, RBK_EVENT_ASYNC, type, &device->object.events);
}

void async_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	enum ibv_event_type type = (enum ibv_event_type)(wire->async_type - 1);

	switch (type) {
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		report_on_qp(object_find(session, &qp_type, wire->object), type);
		break;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		report_on_srq(object_find(session, &srq_type, wire->object), type);
		break;
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_SM_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		report_on_port(device_named(session, wire->device), type);
		break;
	default:
		break;
	}
}
