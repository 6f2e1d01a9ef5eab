#include "lib/core/transport.h"

#include <sys/socket.h>

#include "lib/core/session.h"
#include "proto/standard-fds.h"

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

	int limit_ms = transport_receive_timeout_ms(transport);
	struct timeval limit = { limit_ms / 1000, limit_ms % 1000 * 1000L };
	if (timeout_ms > 0 &&
	    setsockopt(transport->socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0)
		return error_system(error, errno, "set a socket's timeout");
	transport->buffer = malloc(WIRE_MESSAGE_MAX);
	return transport->buffer ? 0 : error_no_memory(error);
}

void transport_fail(struct rbk_session *session, enum transport_state state,
		    const struct error *cause)
{
	struct transport *transport = &session->transport;

	if (session_is_lost(session))
		return;
	transport->state = state;
	transport->cause = *cause;
	/* It wakes the reader. A child shares the socket with its parent, whose session goes on. */
	if (*session->unforked)
		shutdown(transport->socket, state == TRANSPORT_BROKEN ? SHUT_RDWR : SHUT_WR);
	while (transport->pending) {
		struct call *call = transport->pending;

		call_withdraw(call);
		if (cause->code == RBK_E_BAD_MESSAGE)
			call->error = *cause;
		else
			session_check_open(session, &call->error);
		call_finish(call, -call->error.errnum, NULL);
	}
	if (session->events.last) {
		event_set_error(session->events.last, cause, "rbk_event_next");
		events_push(session, session->events.last, NULL);
		session->events.last = NULL;
	}
}

void transport_close(struct rbk_session *session)
{
	struct transport *transport = &session->transport;
	struct error cause;

	/* Only a child of fork() sees waiters here. Their calls lay on stacks that it has lost. */
	if (!transport->waiters) {
		error_set(&cause, RBK_E_CANCELLED, NULL, "it was closed");
		transport_fail(session, TRANSPORT_BROKEN, &cause);
	}
	close_fd(&transport->socket);
	free(transport->buffer);
}
