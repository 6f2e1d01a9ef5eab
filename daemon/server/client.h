/* A session's socket: reading requests, sending replies, and noticing that the client has gone. */
#pragma once

#include <stdbool.h>

#include "daemon/tenant/session.h"

/* Takes over a connected socket. `domain` is the only one that it may join, or "". */
void client_admit(int socket, enum role role, const char *domain);
/* Tells a connected socket why it gets no session, and closes it. */
void client_turn_away(int socket, const struct error *reason);
/* The same for that of an earlier daemon's session, whose objects are gone. */
void client_dismiss(int socket, const struct error *reason);

/* A session that cannot go on is restored too, so that its objects end in the usual order. */
bool client_restore(const struct restoring *restoring);
