/* From a packet to the handler of its request. */
#pragma once

#include "daemon/broker/session.h"
#include "proto/wire.h"

/* Takes over the fds. The session may be gone when this returns. */
void dispatch(struct session *session, const uint8_t *packet, size_t length, struct wire_fds *fds);
