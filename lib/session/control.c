#include "lib/session/control.h"

#include "lib/core/reply.h"
#include "lib/core/wait.h"
#include "lib/session/types.h"

/* A lost session fails with its cause, such as a kick, and not with the loss. */
static int fail(struct control *control, const struct error *error)
{
	const struct transport *transport = &control->session->transport;

	control->was_cut = transport_was_cut(transport);
	return api_fail("control", session_is_lost(control->session) ? &transport->cause : error);
}

int control_call(struct control *control, Rbk__Request *request, Rbk__Reply__BodyCase expected)
{
	struct error error;
	ENTERED struct rbk_session *session =
		session_enter(control->session, &session_type, &error);
	struct call call = { .session = session, .expect = expected, .reply = &control->reply };

	call.slow = request->body_case == RBK__REQUEST__BODY_REVOKE ||
		    request->body_case == RBK__REQUEST__BODY_KICK;
	reply_free(&control->reply);
	control->reply = NULL;
	return !session || call_run(&call, request, &error) < 0 ? fail(control, &error) : 0;
}

static void drop_activity(struct control *control)
{
	protobuf_c_message_free_unpacked((ProtobufCMessage *)control->activity, NULL);
	control->activity = NULL;
}

/* It takes the activity out of the packet, which is freed next. */
static void take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	session_take_event(session, wire);
	drop_activity(session->control);
	session->control->activity = wire->activity;
	((Rbk__Event *)wire)->activity = NULL;
}

static bool has_activity(const void *control)
{
	return ((const struct control *)control)->activity;
}

int control_next_activity(struct control *control)
{
	struct error error;
	ENTERED struct rbk_session *session =
		session_enter(control->session, &session_type, &error);

	if (!session)
		return fail(control, &error);
	drop_activity(control);
	session->on_event = take_event;
	return wait_for(session, has_activity, control, DEADLINE_NEVER) < 0 ? fail(control, &error)
									    : 0;
}

void control_close(struct control *control)
{
	rbk_close(control->session);
	reply_free(&control->reply);
	drop_activity(control);
	*control = (struct control){ 0 };
}
