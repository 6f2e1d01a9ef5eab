/* The control API, spoken on the wire: the library has no calls for inspection. */
#pragma once

#include "client/command.h"
#include "proto/wire.h"

struct control {
	int fd;
	uint64_t last_id;
	Rbk__Reply *reply; /* to the latest call */
};

#define CONTROL_INIT ((struct control){ .fd = -1 })

/* Uses control.sock, or broker.sock if that is out of reach. Close it whatever the result. */
int control_open(struct control *control, const struct invocation *call);
/* Uses control.sock alone. */
int control_open_admin(struct control *control, const struct invocation *call);
void control_close(struct control *control);

/* On success `control->reply` has a body of the expected kind. */
int control_call(struct control *control, Rbk__Request *request, Rbk__Reply__BodyCase expected);
