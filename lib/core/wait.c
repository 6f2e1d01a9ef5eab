#include "lib/core/wait.h"

#include <poll.h>

#include "lib/core/reply.h"

/* Takes the reader's role for one packet. Returns false if there was none. */
static bool read_packet(struct rbk_session *session, int left_ms)
{
	struct transport *transport = &session->transport;
	struct pollfd socket = { transport->socket, transport->unsent ? POLLIN | POLLOUT : POLLIN,
				 0 };
	bool outlasts_recv = left_ms > transport_receive_timeout_ms(transport);
	bool block =
		!transport->unsent && (transport->timeout_ms < 0 ? left_ms < 0 : outlasts_recv);
	struct wire_fds fds;
	bool fds_lost;

	transport->reading = true;
	pthread_mutex_unlock(&session->lock);
	if (!block && left_ms)
		poll(&socket, 1, left_ms);
	ssize_t length = wire_receive_partial(socket.fd, transport->buffer, &fds, block, &fds_lost);
	pthread_mutex_lock(&session->lock);

	if (length > 0)
		transport->last_packet_ns = monotonic_ns();
	if (!session_is_lost(session))
		reply_handle_packet(session, length, &fds, fds_lost);
	wire_fds_close(&fds);
	calls_send_queued(session);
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
	calls_send_queued(session);
}

int wait_for(struct rbk_session *session, bool (*ready)(const void *), const void *argument,
	     uint64_t deadline)
{
	struct transport *transport = &session->transport;
	bool expired = false;

	transport->waiters++;
	while (!ready(argument) && !session_is_lost(session) && !expired) {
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
	return session_is_lost(session) ? -ECONNRESET : -ETIMEDOUT;
}

static bool all_sent(const void *transport)
{
	return !((const struct transport *)transport)->unsent;
}

void wait_until_sent(struct rbk_session *session)
{
	wait_for(session, all_sent, &session->transport, session_deadline(session));
}

static bool background_is_done(const void *transport)
{
	return !((const struct transport *)transport)->background;
}

void wait_for_background(struct rbk_session *session)
{
	wait_for(session, background_is_done, &session->transport, session_deadline(session));
}

static bool has_event(const void *list)
{
	return *(struct event *const *)list;
}

struct event *wait_for_event(struct rbk_session *session, struct event *const *list, int timeout_ms,
			     const char *what, struct error *error)
{
	/* It may never end, so the program must be able to cancel it before it exits. */
	cancel_release();

	int result = wait_for(session, has_event, list, deadline_after(timeout_ms));
	struct event *event = *list;

	cancel_hold();
	if (event)
		events_remove(session, event);
	else if (result == -ETIMEDOUT)
		deadline_error(error, timeout_ms, what);
	else
		session_check_open(session, error);
	return event;
}

bool call_is_done(const void *call)
{
	return ((const struct call *)call)->done;
}

static bool times_out(struct call *call, uint64_t since_ns, int64_t timeout_ms)
{
	uint64_t deadline = since_ns + (uint64_t)timeout_ms * NS_PER_MS;

	return wait_for(call->session, call_is_done, call,
			call->session->transport.timeout_ms > 0 ? deadline : DEADLINE_NEVER) < 0;
}

/* For a slow call the timeout counts from the daemon's last packet, and half-way we ask for one. */
int call_await(struct call *call)
{
	const struct transport *transport = &call->session->transport;
	int64_t timeout_ms = transport->timeout_ms + call->extra_ms;
	uint64_t since_ns;

	do {
		since_ns = MAX(call->start_ns, call->slow ? transport->last_packet_ns : 0);
		if (call->slow && times_out(call, since_ns, timeout_ms / 2))
			call_ping(call->session);
		if (!times_out(call, since_ns, timeout_ms))
			return call->result;
	} while (call->slow && transport->last_packet_ns > since_ns);

	call_withdraw(call);
	error_limit(&call->error, RBK_E_TIMEOUT, "timeout_ms", (uint64_t)timeout_ms, 0,
		    "the daemon did not answer within %lld ms; "
		    "check that it is not stopped, or allow more time",
		    (long long)timeout_ms);
	call_finish(call, error_result(&call->error), NULL);
	return call->result;
}

int call_end(struct call *call, struct error *error)
{
	if (call_await(call) == 0)
		return 0;
	*error = call->error;
	if (error->code != RBK_E_TIMEOUT)
		wait_for_background(call->session);
	return call->result;
}

int call_run(struct call *call, Rbk__Request *request, struct error *error)
{
	call_submit(call, request);
	return call_end(call, error);
}
