#include "lib/core/reply.h"

#include <string.h>

void reply_free(Rbk__Reply **reply)
{
	if (*reply)
		rbk__reply__free_unpacked(*reply, NULL);
}

struct error *reply_read_error(struct error *error, const Rbk__Error *wire, enum rbk_code fallback)
{
	if (wire)
		error_from_wire(error, wire);
	else
		error_set(error, fallback, NULL, "the daemon gave no reason");
	return error;
}

void reply_read_private_data(struct rbk_private_data *data, const ProtobufCBinaryData *wire)
{
	*data = (struct rbk_private_data){ .length =
						   (uint32_t)MIN(wire->len, sizeof(data->bytes)) };
	if (data->length)
		memcpy(data->bytes, wire->data, data->length);
}

int reply_read_gid(struct ibv_gid_entry *entry, const Rbk__Gid *wire, struct error *error)
{
	if (wire->gid.len != sizeof(entry->gid))
		return reply_malformed(error, "has a GID of the wrong length");
	memcpy(entry->gid.raw, wire->gid.data, sizeof(entry->gid));
	entry->gid_index = wire->index;
	entry->port_num = wire->port;
	entry->gid_type = wire->type;
	entry->ndev_ifindex = wire->interface;
	return 0;
}

void reply_discard(struct rbk_session *session, const struct object_type *type, uint64_t id)
{
	Rbk__Target *target = MESSAGE(Target, target, .id = id, .unused = true);
	Rbk__Request request;

	call_post(CALL(session, DONE), destroy_request(type, &request, target));
}

/* Destroys the object that the reply announces, if it announces one. */
static void undo(struct rbk_session *session, const Rbk__Reply *reply)
{
	for (const struct object_table *table = session->tables; table->type; table++)
		if (table->type->reply && table->type->reply == reply->body_case)
			reply_discard(session, table->type, reply_object_id(reply, table->type));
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

/* Returns the call's result. */
static int take_reply(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds,
		      bool fds_lost)
{
	if (reply->body_case == RBK__REPLY__BODY_ERROR)
		return error_from_wire(&call->error, reply->error);

	int result = check_shape(call, reply, fds->count, fds_lost);
	if (result == 0 && call->on_reply)
		result = call->on_reply(call, reply, fds);
	/* Undoing is answered by "done": to undo that reply in turn could go on for ever. */
	if (result < 0 && call->expect != RBK__REPLY__BODY_DONE)
		undo(call->session, reply);
	return result;
}

void reply_take_closing(struct rbk_session *session, const Rbk__Error *reason)
{
	struct error cause;

	transport_fail(session, TRANSPORT_CLOSED_BY_DAEMON,
		       reply_read_error(&cause, reason, RBK_E_SESSION_LOST));
}

static void fail_protocol(struct rbk_session *session, const char *what)
{
	struct error cause;

	error_set(&cause, RBK_E_BAD_MESSAGE, NULL,
		  "the daemon sent %s; check that the socket is rdmabrokerd's", what);
	transport_fail(session, TRANSPORT_BROKEN, &cause);
}

/* Returns true if the call has kept the reply. */
static bool answer_call(struct rbk_session *session, Rbk__Reply *reply, struct wire_fds *fds,
			bool fds_lost)
{
	struct call *call;

	HASH_FIND(hh, session->transport.pending, &reply->id, sizeof(reply->id), call);
	if (!call) {
		/* Its caller ran out of time. */
		undo(session, reply);
		return false;
	}
	call_withdraw(call);

	int result = take_reply(call, reply, fds, fds_lost);
	bool keeps = result == 0 && call->reply;
	if (keeps)
		*call->reply = reply;
	if (!call->id)
		call_finish(call, result, reply);
	return keeps;
}

static void take_packet(struct rbk_session *session, size_t length, struct wire_fds *fds,
			bool fds_lost)
{
	CLEANUP(reply_free)
	Rbk__Reply *reply = rbk__reply__unpack(NULL, length, session->transport.buffer);

	if (!reply)
		fail_protocol(session, "a packet that cannot be read");
	else if (reply->id > session->transport.last_id)
		fail_protocol(session, "a reply to no request");
	else if (reply->id)
		reply = answer_call(session, reply, fds, fds_lost) ? NULL : reply;
	else if (reply->body_case == RBK__REPLY__BODY_EVENT)
		session->on_event(session, reply->event);
	else if (reply->body_case == RBK__REPLY__BODY_ERROR)
		reply_take_closing(session, reply->error); /* some call will go unanswered */
}

void reply_handle_packet(struct rbk_session *session, ssize_t length, struct wire_fds *fds,
			 bool fds_lost)
{
	struct error cause;

	if (length > 0) {
		take_packet(session, (size_t)length, fds, fds_lost);
	} else if (length == 0) {
		error_set(&cause, RBK_E_SESSION_LOST, NULL, "the daemon closed the connection");
		transport_fail(session, TRANSPORT_BROKEN, &cause);
	} else if (length == -EMSGSIZE) {
		fail_protocol(session, "a packet that is too long");
	} else if (length != -EAGAIN && length != -EINTR && length != -ECONNRESET) {
		/* A reset is reported once, ahead of the packets that are still to be read. */
		error_system(&cause, (int)-length, "read from the daemon");
		transport_fail(session, TRANSPORT_BROKEN, &cause);
	}
}
