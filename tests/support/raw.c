#include "tests/support/raw.h"

#include <string.h>

#include "proto/error.h"
#include "tests/support/defer.h"

static void close_raw(void *argument)
{
	struct raw *raw = argument;

	wire_fds_close(&raw->fds);
	close_fd(&raw->fd);
}

struct raw *raw_connect(const char *dir, const char *socket)
{
	struct raw *raw = allocate(sizeof(*raw));

	raw->fd = wire_connect(wire_runtime_dir(dir), socket, WAIT_LIMIT_MS);
	if (raw->fd < 0)
		fail_test("cannot connect to %s: %s", socket, strerror(-raw->fd));
	defer(close_raw, raw);
	return raw;
}

struct raw *raw_open(const char *dir, const char *socket)
{
	struct raw *raw = raw_connect(dir, socket);
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = WIRE_VERSION);

	assert_reply(raw_call(raw, REQUEST(HELLO, hello, hello)), WELCOME);
	return raw;
}

void raw_close(struct raw *raw)
{
	defer_cancel(close_raw, raw);
	close_raw(raw);
}

void raw_send_bytes(struct raw *raw, const void *bytes, size_t length, const struct wire_fds *fds)
{
	int result;

	wait_until((result = wire_send_bytes(raw->fd, bytes, length, fds)) != -EAGAIN);
	if (result < 0)
		fail_test("cannot send to the daemon: %s", strerror(-result));
}

uint64_t raw_send(struct raw *raw, Rbk__Request *request, const struct wire_fds *fds)
{
	request->id = ++raw->last_id;

	uint8_t *bytes = allocate(rbk__request__get_packed_size(request));
	raw_send_bytes(raw, bytes, rbk__request__pack(request, bytes), fds);
	return request->id;
}

static void *allocate_part(void *unused, size_t size)
{
	(void)unused;
	return allocate(size);
}

static void keep_part(void *unused, void *part)
{
	(void)unused, (void)part;
}

Rbk__Reply *raw_receive(struct raw *raw)
{
	ProtobufCAllocator allocator = { allocate_part, keep_part, NULL };
	CLEANUP(free_pointer) uint8_t *buffer = malloc(WIRE_MESSAGE_MAX);
	ssize_t length;

	wire_fds_close(&raw->fds);
	/* A daemon that closes with packets unread causes one reset, ahead of its last words. */
	do {
		if (!is_readable(raw->fd, WAIT_LIMIT_MS))
			fail_test("the daemon neither answers nor closes the session");
		length = wire_receive(raw->fd, buffer, &raw->fds);
	} while (length == -ECONNRESET);
	if (length < 0)
		fail_test("cannot receive from the daemon: %s", strerror((int)-length));
	if (!length)
		return NULL;

	Rbk__Reply *reply = rbk__reply__unpack(&allocator, (size_t)length, buffer);
	assert_non_null(reply);
	return reply;
}

static const Rbk__Error *error_of(const Rbk__Reply *reply)
{
	if (reply->body_case == RBK__REPLY__BODY_EVENT &&
	    reply->event->kind == RBK__EVENT__KIND__CLOSING)
		return reply->event->error;
	return reply->body_case == RBK__REPLY__BODY_ERROR ? reply->error : NULL;
}

Rbk__Reply *raw_call(struct raw *raw, Rbk__Request *request)
{
	uint64_t id = raw_send(raw, request, NULL);
	Rbk__Reply *reply;

	while ((reply = raw_receive(raw)) && !reply->id && !error_of(reply))
		continue;
	if (reply && reply->id)
		assert_int_equal(reply->id, id);
	return reply;
}

Rbk__Reply *check_reply(const char *file, int line, Rbk__Reply *reply, Rbk__Reply__BodyCase kind)
{
	if (!reply)
		fail_at(file, line, "the daemon closed the session");
	if (reply->body_case != kind)
		fail_at(file, line, "the reply has field %d, not %d\n%s", reply->body_case, kind,
			error_of(reply) ? error_of(reply)->message : "");
	return reply;
}

void check_error_reply(const char *file, int line, const Rbk__Reply *reply, enum rbk_code code,
		       const char *const *words)
{
	const struct error_kind *kind = error_kind(code);

	if (!reply)
		fail_at(file, line, "the daemon closed the session without saying why");

	const Rbk__Error *error = error_of(reply);
	if (!error)
		fail_at(file, line, "the reply has field %d, not an error", reply->body_case);
	if (error->code != code || error->errnum != (uint32_t)kind->errnum || !*error->message)
		fail_at(file, line, "the error is %s (errno %u), not %s\n%s", error->name,
			error->errnum, kind->name, error->message);
	check_contains(file, line, error->message, words);
}
