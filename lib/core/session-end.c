/* Learning whether peers have lost their access to the objects of a session that is lost. */
#include <poll.h>
#include <sys/syscall.h>

#include "lib/core/reply.h"
#include "proto/standard-fds.h"

#define EXIT_WAIT_MS 500

static bool is_confirmation(const uint8_t *packet, size_t length)
{
	CLEANUP(reply_free) Rbk__Reply *reply = rbk__reply__unpack(NULL, length, packet);

	return reply && reply->body_case == RBK__REPLY__BODY_EVENT &&
	       reply->event->kind == RBK__EVENT__KIND__ENDED;
}

/* The daemon says so once it has destroyed everything, and then hangs up. */
static void await_confirmation(struct rbk_session *session, uint64_t deadline)
{
	struct transport *transport = &session->transport;
	struct pollfd socket = { transport->socket, POLLIN, 0 };

	while (session->end == END_UNKNOWN) {
		struct wire_fds fds = { 0 };
		ssize_t length = wire_receive(socket.fd, transport->buffer, &fds);
		int left_ms = deadline_left_ms(deadline);

		wire_fds_close(&fds);
		if (length > 0 && is_confirmation(transport->buffer, (size_t)length)) {
			session->end = END_CONFIRMED;
		} else if (length == -EAGAIN && left_ms) {
			pthread_mutex_unlock(&session->lock);
			poll(&socket, 1, left_ms);
			pthread_mutex_lock(&session->lock);
		} else if (length <= 0 && length != -ECONNRESET) {
			session->end = END_UNCONFIRMED;
		}
	}
}

/* A relay's objects end with its process, which may be a while after its socket has closed. */
static bool daemon_has_exited(const struct rbk_session *session)
{
	struct error unused;

	if (session->daemon <= 0 || session->has_seen_restart || standard_fds_hold(&unused) < 0)
		return false;

	CLEANUP(close_fd) int process = (int)syscall(SYS_pidfd_open, session->daemon, 0);
	return process < 0 ? errno == ESRCH
			   : poll(&(struct pollfd){ process, POLLIN, 0 }, 1, EXIT_WAIT_MS) > 0;
}

int session_confirm_end(struct rbk_session *session, struct error *error)
{
	const struct transport *transport = &session->transport;

	if (transport->state == TRANSPORT_CLOSED_BY_DAEMON &&
	    transport->cause.code != RBK_E_DEVICE_FAILURE)
		await_confirmation(session, session_deadline(session));
	else if (session->end == END_UNKNOWN)
		session->end = !session->has_direct_device && daemon_has_exited(session)
				       ? END_CONFIRMED
				       : END_UNCONFIRMED;
	if (session->end == END_CONFIRMED)
		return 0;
	return error_set(
		error, RBK_E_SESSION_LOST, NULL,
		"the session is lost and no daemon has confirmed the object's end, so peers "
		"may still have access; close the session, and see that the daemon runs");
}
