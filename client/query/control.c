#include "client/query/control.h"

#include <limits.h>
#include <poll.h>
#include <string.h>

#include "client/cli/report.h"
#include "proto/patience.h"

#define TIMEOUT_MS 30000

static void drop_reply(struct control *control)
{
	if (control->reply)
		rbk__reply__free_unpacked(control->reply, NULL);
	control->reply = NULL;
}

/* `control->reply` is NULL if it fails. */
static int receive(struct control *control, uint64_t deadline_ms, struct error *error)
{
	static uint8_t packet[WIRE_MESSAGE_MAX];
	struct wire_fds fds;
	ssize_t length;

	drop_reply(control);
	while ((length = wire_receive(control->fd, packet, &fds)) == -EAGAIN) {
		struct pollfd readable = { .fd = control->fd, .events = POLLIN };
		uint64_t now_ms = monotonic_ms();

		if (now_ms >= deadline_ms)
			return error_set(
				error, RBK_E_TIMEOUT, NULL,
				"the daemon did not answer in time; check that it is not stopped");
		if (poll(&readable, 1, (int)MIN(deadline_ms - now_ms, INT_MAX)) < 0 &&
		    errno != EINTR)
			return error_system(error, errno, "wait for the daemon");
	}
	if (length == 0 || length == -ECONNRESET)
		return error_set(error, RBK_E_SESSION_LOST, NULL, "the daemon closed the session");
	if (length < 0)
		return error_system(error, (int)-length, "read the daemon's reply");
	wire_fds_close(&fds);
	control->reply = rbk__reply__unpack(NULL, (size_t)length, packet);
	if (!control->reply)
		return error_set(error, RBK_E_BAD_MESSAGE, NULL, "the daemon's reply is malformed");
	return 0;
}

static const Rbk__Error *refusal_in(const Rbk__Reply *reply)
{
	if (reply->body_case == RBK__REPLY__BODY_ERROR)
		return reply->error;
	if (reply->body_case == RBK__REPLY__BODY_EVENT &&
	    reply->event->kind == RBK__EVENT__KIND__CLOSING)
		return reply->event->error;
	return NULL;
}

static uint64_t time_allowed_ms(const Rbk__Request *request)
{
	bool unpins = request->body_case == RBK__REQUEST__BODY_REVOKE ||
		      request->body_case == RBK__REQUEST__BODY_KICK;

	return TIMEOUT_MS + (unpins ? (uint64_t)patience_for_any_ms() : 0);
}

int control_exchange(struct control *control, Rbk__Request *request, Rbk__Reply__BodyCase expected,
		     struct error *error)
{
	uint64_t deadline_ms = monotonic_ms() + time_allowed_ms(request);

	request->id = ++control->last_id;
	int result = wire_send(control->fd, &request->base, NULL);
	/* A daemon that hung up may have said why, so read on. */
	if (result < 0 && result != -EPIPE && result != -ECONNRESET)
		return error_system(error, -result, "send a request");
	do {
		result = receive(control, deadline_ms, error);
		if (!control->reply)
			return result;
		if (refusal_in(control->reply))
			return error_from_wire(error, refusal_in(control->reply));
	} while (control->reply->id != request->id);
	if (control->reply->body_case != expected)
		return error_set(error, RBK_E_BAD_MESSAGE, NULL,
				 "the daemon's reply does not fit the request");
	return 0;
}

int control_call(struct control *control, Rbk__Request *request, Rbk__Reply__BodyCase expected)
{
	struct error error;

	return control_exchange(control, request, expected, &error) < 0 ? fail_error(&error) : 0;
}

int control_get_status(struct control *control, struct error *error)
{
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__Empty empty = RBK__EMPTY__INIT;

	request.body_case = RBK__REQUEST__BODY_GET_STATUS;
	request.get_status = &empty;
	return control_exchange(control, &request, RBK__REPLY__BODY_STATUS, error);
}

int control_await_event(struct control *control, struct error *error)
{
	do {
		int result = receive(control, UINT64_MAX, error);

		if (!control->reply)
			return result;
		if (refusal_in(control->reply))
			return error_from_wire(error, refusal_in(control->reply));
	} while (control->reply->body_case != RBK__REPLY__BODY_EVENT);
	return 0;
}

bool control_was_cut(const struct control *control, const struct error *error)
{
	return !control->reply && error->code == RBK_E_SESSION_LOST;
}

static int greet(struct control *control, const struct invocation *call, const char *socket,
		 struct error *error)
{
	const char *dir = wire_runtime_dir(call->option[OPTION_RUNTIME_DIR]);
	Rbk__Request request = RBK__REQUEST__INIT;
	Rbk__Hello hello = RBK__HELLO__INIT;
	int fd = wire_connect(dir, socket, TIMEOUT_MS);

	if (fd < 0)
		return wire_connect_error(error, -fd, dir, socket);
	control->fd = fd;
	hello.version = WIRE_VERSION;
	if (call->option[OPTION_DOMAIN])
		hello.domain = (char *)call->option[OPTION_DOMAIN];
	if (call->option[OPTION_DEVICE])
		hello.device = (char *)call->option[OPTION_DEVICE];
	request.body_case = RBK__REQUEST__BODY_HELLO;
	request.hello = &hello;
	if (control_exchange(control, &request, RBK__REPLY__BODY_WELCOME, error) < 0)
		return error_result(error);
	control->session = control->reply->welcome->session;
	if (call->option[OPTION_DOMAIN])
		copy_string(control->domain, sizeof(control->domain),
			    control->reply->welcome->domain);
	return 0;
}

bool control_is_out_of_reach(enum rbk_code code, const char *field)
{
	/* A container may have the broker's socket alone, whose path is also the shorter. */
	return code == RBK_E_PERMISSION || code == RBK_E_NO_DAEMON ||
	       (code == RBK_E_INVALID_ARGUMENT && strcmp(field, "dir") == 0);
}

int control_connect(struct control *control, const struct invocation *call, struct error *error)
{
	if (greet(control, call, WIRE_CONTROL_SOCKET, error) == 0)
		return 0;
	if (!control_is_out_of_reach(error->code, error->field))
		return error_result(error);
	control_close(control);
	return greet(control, call, WIRE_BROKER_SOCKET, error);
}

int control_open(struct control *control, const struct invocation *call)
{
	struct error error;

	return control_connect(control, call, &error) < 0 ? fail_error(&error) : 0;
}

int control_open_admin(struct control *control, const struct invocation *call)
{
	struct error error;

	if (greet(control, call, WIRE_CONTROL_SOCKET, &error) == 0)
		return 0;
	if (error.code == RBK_E_PERMISSION && control->fd < 0)
		return fail("%s needs access to %s/" WIRE_CONTROL_SOCKET
			    "; run it as root or as the daemon's user [%s]",
			    call->command->name, wire_runtime_dir(call->option[OPTION_RUNTIME_DIR]),
			    error.name);
	return fail_error(&error);
}

void control_close(struct control *control)
{
	drop_reply(control);
	close_fd(&control->fd);
}
