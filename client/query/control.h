/* The control API, spoken on the wire: the library has no calls for inspection. */
#pragma once

#include "client/cli/command.h"
#include "proto/error.h"
#include "proto/wire.h"

struct control {
	int fd;
	uint64_t last_id;
	uint64_t session;
	char domain[RBK_NAME_MAX + 1]; /* what the daemon calls that of --domain; else empty */
	Rbk__Reply *reply;	       /* to the latest call */
};

#define CONTROL_INIT ((struct control){ .fd = -1 })

/* Uses control.sock, or broker.sock if that is out of reach. Close it whatever the result. */
int control_open(struct control *control, const struct invocation *call);
/* Uses control.sock alone. */
int control_open_admin(struct control *control, const struct invocation *call);
void control_close(struct control *control);
/* Whether to try broker.sock after this failure on control.sock. */
bool control_is_out_of_reach(enum rbk_code code, const char *field);

/* On success `control->reply` has a body of the expected kind. */
int control_call(struct control *control, Rbk__Request *request, Rbk__Reply__BodyCase expected);

/* These report nothing, and return 0 or a negative errno. */
int control_connect(struct control *control, const struct invocation *call, struct error *error);
int control_exchange(struct control *control, Rbk__Request *request, Rbk__Reply__BodyCase expected,
		     struct error *error);
int control_get_status(struct control *control, struct error *error);
/* Waits for as long as it takes. On success `control->reply` is an event. */
int control_await_event(struct control *control, struct error *error);
/* After a failure: whether the daemon went without a word, as one does that is being replaced. */
bool control_was_cut(const struct control *control, const struct error *error);
