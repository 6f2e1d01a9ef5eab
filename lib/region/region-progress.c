/* Following and cancelling the creation of a region that nobody waits for. */
#include "lib/region/region.h"

void region_take_progress(struct rbk_session *session, const Rbk__Event *wire)
{
	struct call *call;

	HASH_FIND(hh, session->transport.pending, &wire->object, sizeof(wire->object), call);

	struct acquisition *acquisition = call ? region_unawaited_acquisition(call) : NULL;
	if (!acquisition)
		return;

	struct event *event =
		event_new(RBK_EVENT_REGION_PROGRESS, acquisition->event->public.user_data);
	if (!event)
		return;
	event->public.bytes_done = wire->bytes_done;
	event->public.bytes_total = wire->bytes_total;
	events_drop(&acquisition->progress);
	events_push(session, event, &acquisition->progress);
}

static int cancel(struct rbk_session *handle, const void *user_data, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct call chore = { .session = session, .expect = RBK__REPLY__BODY_DONE };
	Rbk__Target target = RBK__TARGET__INIT;

	if (!session)
		return error_result(error);
	if (session->transport.lost)
		return transport_lost_error(&session->transport, error);
	for (struct call *call = session->transport.pending; call; call = call->hh.next) {
		const struct acquisition *acquisition = region_unawaited_acquisition(call);

		if (!acquisition || acquisition->event->public.user_data != user_data)
			continue;
		target.id = call->id;
		transport_chore(&chore, REQUEST(CANCEL, cancel, &target));
	}
	transport_drain(session);
	return 0;
}

int rbk_region_cancel(struct rbk_session *session, const void *user_data)
{
	struct error error;

	return api_result(__func__, cancel(session, user_data, &error), &error);
}
