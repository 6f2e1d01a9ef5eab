#include "lib/session/types.h"

#include "lib/cm/cm-id.h"
#include "lib/cm/listener.h"
#include "lib/cm/request.h"
#include "lib/core/reply.h"
#include "lib/extras/pool.h"
#include "lib/queue/channel.h"
#include "lib/region/mw.h"
#include "lib/session/async.h"

/* An object comes before those that it uses. They are freed in this order. */
const struct object_type *const object_types[] = {
	&cm_id_type, &listener_type, &request_type, &window_type, &mw_type,	&qp_type, &srq_type,
	&ah_type,    &cq_type,	     &channel_type, &pool_type,	  &region_type, &pd_type,
};
const size_t object_type_count = ARRAY_SIZE(object_types);

void objects_free_all(struct rbk_session *session)
{
	for (struct object_table *table = session->tables; table->type; table++)
		while (table->objects)
			object_free(table->objects);
}

static void take_restart(struct rbk_session *session, uint64_t epoch)
{
	session->has_seen_restart = true;
	calls_replay(session, epoch);
	events_report(&session->object, EVENT(RESTARTED), NULL);
	devices_take_restart(session);
	for (struct object_table *table = session->tables; table->type; table++)
		for (struct object *object = table->objects; object; object = object->by_id.next)
			if (table->type->on_restart && !object->dead)
				table->type->on_restart(object->self);
}

void session_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	unsigned int kind = wire->kind;

	switch (kind) {
	case RBK__EVENT__KIND__RESTARTED:
		take_restart(session, wire->epoch);
		break;
	case RBK__EVENT__KIND__CLOSING:
		reply_take_closing(session, wire->error);
		break;
	case RBK__EVENT__KIND__PORT_DOWN:
	case RBK__EVENT__KIND__PORT_UP:
	case RBK__EVENT__KIND__ADDRESS_CHANGED:
	case RBK__EVENT__KIND__DEVICE_REMOVED:
		device_take_event(session, wire);
		break;
	case RBK__EVENT__KIND__ASYNC:
		async_take_event(session, wire);
		break;
	default:
		for (struct object_table *table = session->tables; table->type; table++)
			if (kind < EVENT_KINDS_MAX && table->type->on_event[kind])
				table->type->on_event[kind](session, wire);
	}
}
