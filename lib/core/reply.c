#include "lib/core/reply.h"

#include <string.h>

#include "lib/cm/listener.h"
#include "lib/core/destroy.h"
#include "lib/core/restart.h"
#include "lib/core/session.h"
#include "lib/queue/queues.h"
#include "lib/region/region.h"
#include "lib/region/window.h"

void reply_read_error(struct error *error, const Rbk__Error *wire, enum rbk_code fallback)
{
	if (wire)
		error_from_wire(error, wire);
	else
		error_set(error, fallback, NULL, "the daemon gave no reason");
}

void reply_read_private_data(struct rbk_private_data *data, const ProtobufCBinaryData *wire)
{
	*data = (struct rbk_private_data){ .length =
						   (uint32_t)MIN(wire->len, sizeof(data->bytes)) };
	if (data->length)
		memcpy(data->bytes, wire->data, data->length);
}

void reply_undo(struct rbk_session *session, const Rbk__Reply *reply)
{
	switch (reply->body_case) {
	case RBK__REPLY__BODY_REGION:
		session_discard(session, OBJECT_REGION, reply->region->hold);
		break;
	case RBK__REPLY__BODY_WINDOW:
		session_discard(session, OBJECT_WINDOW, reply->window->id);
		break;
	case RBK__REPLY__BODY_MW:
		session_discard(session, OBJECT_MW, reply->mw->id);
		break;
	case RBK__REPLY__BODY_CQ:
		session_discard(session, OBJECT_CQ, reply->cq->id);
		break;
	case RBK__REPLY__BODY_QP:
		session_discard(session, OBJECT_QP, reply->qp->id);
		break;
	case RBK__REPLY__BODY_LISTENER:
		session_discard(session, OBJECT_LISTENER, reply->listener->id);
		break;
	default:
		break;
	}
}

static int check_shape(struct call *call, const Rbk__Reply *reply, unsigned int fds, bool fds_lost)
{
	if (reply->body_case != call->expect)
		return reply_malformed(&call->error, "is of the wrong kind");
	if (fds_lost && fds < call->expect_fds)
		return error_system(&call->error, EMFILE, "receive a file descriptor");
	if (fds_lost || fds != call->expect_fds)
		return reply_malformed(&call->error,
				       "carries the wrong number of file descriptors");
	return 0;
}

int reply_take(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds, bool fds_lost)
{
	if (reply->body_case == RBK__REPLY__BODY_ERROR) {
		if (call->rejection)
			reply_read_private_data(call->rejection, &reply->error->private_data);
		if (call->on_error)
			call->on_error(call, reply->error);
		return error_from_wire(&call->error, reply->error);
	}

	int result = check_shape(call, reply, fds->count, fds_lost);
	if (result == 0 && call->on_reply)
		result = call->on_reply(call, reply, fds);
	/* Undoing is answered by "done": to undo that reply in turn could go on for ever. */
	if (result < 0 && call->expect != RBK__REPLY__BODY_DONE)
		reply_undo(call->session, reply);
	return result;
}

static void dismiss(struct rbk_session *session, const Rbk__Error *wire)
{
	struct error cause;

	reply_read_error(&cause, wire, RBK_E_SESSION_LOST);
	session->transport.dismissed = true;
	transport_fail(session, &cause);
}

static void take_event(struct rbk_session *session, const Rbk__Event *event)
{
	switch (event->kind) {
	case RBK__EVENT__KIND__CONNECT_REQUEST:
		listener_take_event(session, event);
		break;
	case RBK__EVENT__KIND__DISCONNECTED:
	case RBK__EVENT__KIND__QP_ERROR:
		qp_take_event(session, event);
		break;
	case RBK__EVENT__KIND__CQ_ERROR:
		cq_take_event(session, event);
		break;
	case RBK__EVENT__KIND__WINDOW_ENDED:
		window_take_event(session, event);
		break;
	case RBK__EVENT__KIND__REGION_REVOKED:
		region_take_event(session, event);
		break;
	case RBK__EVENT__KIND__PROGRESS:
		region_take_progress(session, event);
		break;
	case RBK__EVENT__KIND__RESTARTED:
		restart_take_event(session, event);
		break;
	case RBK__EVENT__KIND__REGION_REKEYED:
		region_take_keys(session, event);
		break;
	case RBK__EVENT__KIND__WINDOW_REKEYED:
		window_take_keys(session, event);
		break;
	case RBK__EVENT__KIND__LISTENER_ERROR:
		listener_take_error(session, event);
		break;
	case RBK__EVENT__KIND__PORT_DOWN:
	case RBK__EVENT__KIND__PORT_UP:
	case RBK__EVENT__KIND__ADDRESS_CHANGED:
	case RBK__EVENT__KIND__DEVICE_REMOVED:
		device_take_event(session, event);
		break;
	case RBK__EVENT__KIND__CLOSING:
		dismiss(session, event->error);
		break;
	default:
		break;
	}
}

void reply_take_unasked(struct rbk_session *session, const Rbk__Reply *reply)
{
	if (reply->body_case == RBK__REPLY__BODY_EVENT)
		take_event(session, reply->event);
	else if (reply->body_case == RBK__REPLY__BODY_ERROR)
		dismiss(session, reply->error); /* no telling which call will go unanswered */
}
