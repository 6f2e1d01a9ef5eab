#include "lib/core/call.h"

#include <string.h>
#include <sys/socket.h>

#include "lib/core/session.h"

/* The most that the fields `epoch` and `replay` take when packed. */
#define TRAILER_SIZE_MAX 13

static void unqueue(struct transport *transport, struct call *call)
{
	DL_DELETE(transport->unsent, call);
	call->prev = NULL;
}

void call_withdraw(struct call *call)
{
	struct transport *transport = &call->session->transport;

	HASH_DEL(transport->pending, call);
	if (call->prev)
		unqueue(transport, call);
	free(call->packed);
	call->packed = NULL;
	wire_fds_close(&call->fds);
	call->id = 0;
}

void call_finish(struct call *call, int result, const Rbk__Reply *reply)
{
	call->result = result;
	call->done = true;
	if (call->on_done)
		call->on_done(call, reply);
}

/* Packed messages merge when joined, so these fields can change without packing the rest again. */
static size_t add_trailer(const struct transport *transport, struct call *call)
{
	Rbk__Request fields = RBK__REQUEST__INIT;

	fields.epoch = transport->epoch;
	fields.replay = call->was_sent;
	return call->packed_length +
	       rbk__request__pack(&fields, call->packed + call->packed_length);
}

/* Sends what the socket takes. An error is about the first unsent call alone, which stays. */
static int send_some(struct rbk_session *session)
{
	struct transport *transport = &session->transport;
	int result = 0;

	while (transport->unsent && result == 0) {
		struct call *call = transport->unsent;

		result = wire_send_bytes(transport->socket, call->packed,
					 add_trailer(transport, call),
					 call->fds.count ? &call->fds : NULL);
		/* The reader reports the end, once it has read what the daemon said before it. */
		if (result == -EPIPE || result == -ECONNRESET || result == -ENOTCONN) {
			shutdown(transport->socket, SHUT_RDWR);
			result = 0;
		}
		if (result == 0) {
			call->was_sent = true;
			unqueue(transport, call);
		}
	}
	return result == -EAGAIN ? 0 : result;
}

/* A packet is sent whole or not at all, so the session can go on. */
static int give_up_sending(struct call *call, int errnum)
{
	call_withdraw(call);
	if (errnum == ETOOMANYREFS)
		return error_set(&call->error, RBK_E_FD_LIMIT, "fd",
				 "this user has too many fds on their way through sockets; "
				 "try again, or raise ulimit -n");
	return error_system(&call->error, errnum == ENOBUFS ? ENOMEM : errnum,
			    "send a request to the daemon");
}

void calls_send_queued(struct rbk_session *session)
{
	for (int result; (result = send_some(session)) < 0;) {
		struct call *call = session->transport.unsent;

		call_finish(call, give_up_sending(call, -result), NULL);
		pthread_cond_broadcast(&session->transport.progress);
	}
	events_update_fd(session);
}

void calls_replay(struct rbk_session *session, uint64_t epoch)
{
	struct transport *transport = &session->transport;

	transport->epoch = epoch;
	transport->unsent = NULL;
	/* The table keeps the order of adding, which is that of the ids. */
	for (struct call *call = transport->pending; call; call = call->hh.next)
		DL_APPEND(transport->unsent, call);
}

static int enqueue(struct call *call, Rbk__Request *request)
{
	struct transport *transport = &call->session->transport;

	if (session_check_open(call->session, &call->error) < 0)
		return error_result(&call->error);
	request->id = ++transport->last_id;

	size_t size = rbk__request__get_packed_size(request) + TRAILER_SIZE_MAX;
	if (size > WIRE_MESSAGE_MAX)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, NULL, size,
				   WIRE_MESSAGE_MAX, "the request is too long; use shorter names");
	call->packed = malloc(size);
	if (!call->packed)
		return error_no_memory(&call->error);
	call->packed_length = rbk__request__pack(request, call->packed);
	call->id = request->id;
	call->was_sent = false;
	HASH_ADD(hh, transport->pending, id, sizeof(call->id), call);
	if (!call->hh.tbl) {
		free(call->packed);
		call->id = 0;
		return error_no_memory(&call->error);
	}
	DL_APPEND(transport->unsent, call);

	/* An earlier call's failure is left to a waiter, since no callback may run here. */
	int result = send_some(call->session);
	result = result < 0 && transport->unsent == call ? give_up_sending(call, -result) : 0;
	events_update_fd(call->session);
	return result;
}

int call_submit(struct call *call, Rbk__Request *request)
{
	call->start_ns = call->start_ns ? call->start_ns : monotonic_ns();
	call->result = enqueue(call, request);
	call->done = call->result < 0;
	if (call->done)
		wire_fds_close(&call->fds);
	return call->result;
}

static void end_background(struct call *call, const Rbk__Reply *reply)
{
	call->session->transport.background--;
	free(call);
}

void call_post(const struct call *call, Rbk__Request *request)
{
	struct call *copy = malloc(sizeof(*copy));

	/* With no memory even for this, the daemon cleans up when the session ends. */
	if (!copy)
		return;
	*copy = *call;
	copy->on_done = end_background;
	call->session->transport.background++;
	if (call_submit(copy, request) < 0)
		end_background(copy, NULL);
}

void call_ping(struct rbk_session *session)
{
	struct call *ping = &session->transport.ping;

	if (ping->id)
		return;
	*ping = *CALL(session, DONE);
	call_submit(ping, REQUEST(PING, ping, EMPTY));
}

int call_start(const struct call *call, size_t size, Rbk__Request *request,
	       const struct rbk_event *success, struct error *error)
{
	CLEANUP(free_pointer) struct event *event = event_make(success);
	CLEANUP(free_pointer) struct call *copy = malloc(size);

	if (!event || !copy)
		return error_no_memory(error);
	memcpy(copy, call, size);
	copy->event = event;
	if (call_submit(copy, request) < 0) {
		*error = copy->error;
		return error_result(error);
	}
	event = NULL;
	copy = NULL;
	return 0;
}

void call_report(struct call *call, struct event **subject, enum rbk_event_type failure,
		 const char *operation)
{
	if (call->result < 0) {
		call->event->public.type = failure;
		event_set_error(call->event, &call->error, operation);
	}
	events_push(call->session, call->event, subject);
	free(call);
}
