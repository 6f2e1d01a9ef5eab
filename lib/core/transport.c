#include "lib/core/transport.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/core/reply.h"
#include "lib/core/session.h"
#include "proto/standard-fds.h"

/* The most that the fields `epoch` and `replay` take when packed. */
#define STAMP_SIZE_MAX 13

/* The socket's own receive timeout. It bounds a blocking recvmsg(). */
static int receive_timeout_ms(const struct transport *transport)
{
	return transport->timeout_ms / 2 + 1;
}

int transport_open(struct transport *transport, const char *dir, const char *name, int timeout_ms,
		   struct error *error)
{
	deadline_cond_init(&transport->progress);
	transport->timeout_ms = timeout_ms;
	if (standard_fds_hold(error) < 0)
		return error_result(error);
	transport->socket = wire_connect(dir, name, timeout_ms);
	if (transport->socket < 0)
		return wire_connect_error(error, -transport->socket, dir, name);

	int limit_ms = receive_timeout_ms(transport);
	struct timeval limit = { limit_ms / 1000, limit_ms % 1000 * 1000L };
	if (timeout_ms > 0 &&
	    setsockopt(transport->socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0)
		return error_system(error, errno, "set a socket's timeout");
	transport->buffer = malloc(WIRE_MESSAGE_MAX);
	return transport->buffer ? 0 : error_no_memory(error);
}

static void unqueue(struct transport *transport, struct call *call)
{
	DL_DELETE(transport->unsent, call);
	call->prev = NULL;
}

static void withdraw(struct call *call)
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

static void finish(struct call *call, int result)
{
	call->result = result;
	call->done = true;
	if (call->on_done)
		call->on_done(call);
}

int transport_lost_error(const struct transport *transport, struct error *error)
{
	const char *message = transport->cause.message;
	const char *remedy = strstr(message, "; ");

	return error_set(error, RBK_E_SESSION_LOST, NULL, "the session is lost: %.*s",
			 (int)(remedy ? (size_t)(remedy - message) : strlen(message)), message);
}

void transport_fail(struct rbk_session *session, const struct error *cause)
{
	struct transport *transport = &session->transport;

	if (transport->lost)
		return;
	transport->lost = true;
	transport->cause = *cause;
	/* It wakes the reader. A child shares the socket with its parent, whose session goes on. */
	if (!session_is_forked(session))
		shutdown(transport->socket, transport->dismissed ? SHUT_WR : SHUT_RDWR);
	while (transport->pending) {
		struct call *call = transport->pending;

		withdraw(call);
		if (cause->code == RBK_E_BAD_MESSAGE)
			call->error = *cause;
		else
			transport_lost_error(transport, &call->error);
		finish(call, -call->error.errnum);
	}
	events_session_lost(session, cause);
}

void transport_close(struct rbk_session *session)
{
	struct transport *transport = &session->transport;
	struct error cause;

	/* Only a child of fork() sees waiters here. Their calls lay on stacks that it has lost. */
	if (!transport->waiters) {
		error_set(&cause, RBK_E_CANCELLED, NULL, "it was closed");
		transport_fail(session, &cause);
	}
	close_fd(&transport->socket);
	free(transport->buffer);
}

/* Packed messages merge when joined, so these fields can change without packing the rest again. */
static size_t stamp(const struct transport *transport, struct call *call)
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

		result = wire_send_bytes(transport->socket, call->packed, stamp(transport, call),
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
	withdraw(call);
	if (errnum == ETOOMANYREFS)
		return error_set(&call->error, RBK_E_FD_LIMIT, "fd",
				 "this user has too many fds on their way through sockets; "
				 "try again, or raise ulimit -n");
	return error_system(&call->error, errnum == ENOBUFS ? ENOMEM : errnum,
			    "send a request to the daemon");
}

static void send_queued(struct rbk_session *session)
{
	for (int result; (result = send_some(session)) < 0;) {
		struct call *call = session->transport.unsent;

		finish(call, give_up_sending(call, -result));
		pthread_cond_broadcast(&session->transport.progress);
	}
	events_update_fd(session);
}

void transport_resume(struct rbk_session *session, uint64_t epoch)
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

	if (transport->lost)
		return transport_lost_error(transport, &call->error);
	request->id = ++transport->last_id;

	size_t size = rbk__request__get_packed_size(request) + STAMP_SIZE_MAX;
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

int transport_submit(struct call *call, Rbk__Request *request)
{
	int result = enqueue(call, request);

	if (result < 0)
		wire_fds_close(&call->fds);
	return result;
}

static void fail_protocol(struct rbk_session *session, const char *what)
{
	struct error cause;

	error_set(&cause, RBK_E_BAD_MESSAGE, NULL,
		  "the daemon sent %s; check that the socket is rdmabrokerd's", what);
	transport_fail(session, &cause);
}

static void deliver(struct rbk_session *session, const Rbk__Reply *reply, struct wire_fds *fds,
		    bool fds_lost)
{
	struct call *call;

	if (!reply->id) {
		reply_take_unasked(session, reply);
		return;
	}
	if (reply->id > session->transport.last_id) {
		fail_protocol(session, "a reply to no request");
		return;
	}
	HASH_FIND(hh, session->transport.pending, &reply->id, sizeof(reply->id), call);
	if (!call) {
		/* Its caller ran out of time. */
		reply_undo(session, reply);
		return;
	}
	withdraw(call);

	int result = reply_take(call, reply, fds, fds_lost);
	if (!call->id)
		finish(call, result);
}

static void handle_packet(struct rbk_session *session, ssize_t length, struct wire_fds *fds,
			  bool fds_lost)
{
	struct error cause;

	if (length > 0) {
		Rbk__Reply *reply =
			rbk__reply__unpack(NULL, (size_t)length, session->transport.buffer);

		if (!reply) {
			fail_protocol(session, "a packet that cannot be read");
			return;
		}
		deliver(session, reply, fds, fds_lost);
		rbk__reply__free_unpacked(reply, NULL);
	} else if (length == 0) {
		error_set(&cause, RBK_E_SESSION_LOST, NULL, "the daemon closed the connection");
		transport_fail(session, &cause);
	} else if (length == -EMSGSIZE) {
		fail_protocol(session, "a packet that is too long");
	} else if (length != -EAGAIN && length != -EINTR && length != -ECONNRESET) {
		/* A reset is reported once, ahead of the packets that are still to be read. */
		error_system(&cause, (int)-length, "read from the daemon");
		transport_fail(session, &cause);
	}
}

/* Takes the reader's role for one packet. Returns false if there was none. */
static bool read_packet(struct rbk_session *session, int left_ms)
{
	struct transport *transport = &session->transport;
	struct pollfd socket = { transport->socket, transport->unsent ? POLLIN | POLLOUT : POLLIN,
				 0 };
	bool block =
		!transport->unsent &&
		(transport->timeout_ms < 0 ? left_ms < 0 : left_ms > receive_timeout_ms(transport));
	struct wire_fds fds;
	bool fds_lost;

	transport->reading = true;
	pthread_mutex_unlock(&session->lock);
	if (!block && left_ms)
		poll(&socket, 1, left_ms);
	ssize_t length = wire_receive_partial(socket.fd, transport->buffer, &fds, block, &fds_lost);
	pthread_mutex_lock(&session->lock);

	if (!transport->lost)
		handle_packet(session, length, &fds, fds_lost);
	wire_fds_close(&fds);
	send_queued(session);
	transport->reading = false;
	pthread_cond_broadcast(&transport->progress);
	return length != -EAGAIN;
}

static void follow_reader(struct rbk_session *session, uint64_t deadline)
{
	struct transport *transport = &session->transport;
	struct pollfd socket = { transport->socket, POLLIN | POLLOUT, 0 };

	if (!transport->unsent) {
		deadline_cond_wait(&transport->progress, &session->lock, deadline);
		return;
	}
	/* The reader may not be watching for room to send, and may leave at any time. */
	pthread_mutex_unlock(&session->lock);
	poll(&socket, 1, deadline_left_ms(deadline));
	pthread_mutex_lock(&session->lock);
	send_queued(session);
}

int transport_wait(struct rbk_session *session, bool (*ready)(const void *), const void *argument,
		   uint64_t deadline)
{
	struct transport *transport = &session->transport;
	bool expired = false;

	transport->waiters++;
	while (!ready(argument) && !transport->lost && !expired) {
		int left_ms = deadline_left_ms(deadline);

		if (!transport->reading)
			expired = !read_packet(session, left_ms) && !left_ms;
		else if (left_ms)
			follow_reader(session, deadline);
		else
			expired = true;
	}
	transport->waiters--;
	if (ready(argument))
		return 0;
	return transport->lost ? -ECONNRESET : -ETIMEDOUT;
}

static bool all_sent(const void *transport)
{
	return !((const struct transport *)transport)->unsent;
}

void transport_drain(struct rbk_session *session)
{
	transport_wait(session, all_sent, &session->transport, session_deadline(session));
}

bool call_is_done(const void *call)
{
	return ((const struct call *)call)->done;
}

void transport_begin(struct call *call, Rbk__Request *request)
{
	call->result = transport_submit(call, request);
	call->done = call->result < 0;
}

static int await_answer(struct call *call, uint64_t start)
{
	int64_t timeout_ms = call->session->transport.timeout_ms;
	uint64_t deadline = DEADLINE_NEVER;

	if (timeout_ms > 0) {
		timeout_ms += call->extra_ms;
		deadline = start + (uint64_t)timeout_ms * NS_PER_MS;
	}
	if (transport_wait(call->session, call_is_done, call, deadline) < 0) {
		withdraw(call);
		finish(call, error_limit(&call->error, RBK_E_TIMEOUT, "timeout_ms",
					 (uint64_t)timeout_ms, 0,
					 "the daemon did not answer within %lld ms; "
					 "check that it is not stopped, or allow more time",
					 (long long)timeout_ms));
	}
	return call->result;
}

/* Gives the time of the daemon's last sign of life. */
static uint64_t wait_while_alive(struct call *call, uint64_t start)
{
	struct rbk_session *session = call->session;
	int64_t half_ms = session->transport.timeout_ms / 2;
	uint64_t limit = deadline_after(patience_for_any_ms());
	Rbk__Empty empty = RBK__EMPTY__INIT;

	while (start < limit &&
	       transport_wait(session, call_is_done, call, deadline_after(half_ms)) == -ETIMEDOUT) {
		struct call ping = { .session = session, .expect = RBK__REPLY__BODY_DONE };

		transport_begin(&ping, REQUEST(PING, ping, &empty));
		if (await_answer(&ping, start) < 0)
			break;
		start = monotonic_ns();
	}
	return start;
}

int transport_await(struct call *call, uint64_t start)
{
	if (call->open_ended && call->session->transport.timeout_ms > 0)
		start = wait_while_alive(call, start);
	return await_answer(call, start);
}

int transport_end(struct call *call, struct error *error)
{
	if (transport_await(call, monotonic_ns()) == 0)
		return 0;
	*error = call->error;
	if (error->code != RBK_E_TIMEOUT)
		transport_settle(call->session);
	return call->result;
}

int transport_call(struct call *call, Rbk__Request *request, struct error *error)
{
	transport_begin(call, request);
	return transport_end(call, error);
}

static void end_chore(struct call *call)
{
	call->session->transport.chores--;
	free(call);
}

void transport_chore(const struct call *call, Rbk__Request *request)
{
	struct call *chore = malloc(sizeof(*chore));

	/* With no memory even for this, the daemon cleans up when the session ends. */
	if (!chore)
		return;
	*chore = *call;
	chore->on_done = end_chore;
	call->session->transport.chores++;
	if (transport_submit(chore, request) < 0)
		end_chore(chore);
}

static bool no_chores(const void *transport)
{
	return !((const struct transport *)transport)->chores;
}

void transport_settle(struct rbk_session *session)
{
	transport_wait(session, no_chores, &session->transport, session_deadline(session));
}
