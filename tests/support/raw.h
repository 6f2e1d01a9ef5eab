/* A client that speaks the wire protocol itself, so that it can also get it wrong. */
#pragma once

#include "proto/message.h"
#include "proto/wire.h"
#include "tests/support/check.h"

struct raw {
	int fd;
	uint64_t last_id;
	struct wire_fds fds; /* of the latest reply, until the next one */
};

/* Only connects. `dir` is NULL for the shared daemon; `socket` is a WIRE_..._SOCKET. */
struct raw *raw_connect(const char *dir, const char *socket);
/* Connects and says hello. */
struct raw *raw_open(const char *dir, const char *socket);
void raw_close(struct raw *raw);

/* Gives the request the next id, and returns that. `fds` may be NULL. */
uint64_t raw_send(struct raw *raw, Rbk__Request *request, const struct wire_fds *fds);
void raw_send_bytes(struct raw *raw, const void *bytes, size_t length, const struct wire_fds *fds);
/* The next reply or event, or NULL if the daemon has closed the session. */
Rbk__Reply *raw_receive(struct raw *raw);
/* Sends a request and returns its reply, passing over events. */
Rbk__Reply *raw_call(struct raw *raw, Rbk__Request *request);

/* The reply is of this kind, and is returned: assert_reply(raw_call(...), REGION)->region. */
#define assert_reply(reply, NAME) check_reply(HERE, reply, RBK__REPLY__BODY_##NAME)
/* The reply, or the closing event, is this error. Words of its message may follow. */
#define assert_error_reply(reply, code, ...) check_error_reply(HERE, reply, code, LIST(__VA_ARGS__))

Rbk__Reply *check_reply(const char *file, int line, Rbk__Reply *reply, Rbk__Reply__BodyCase kind);
void check_error_reply(const char *file, int line, const Rbk__Reply *reply, enum rbk_code code,
		       const char *const *words);
