/* From a packet to the handler of its request. */
#pragma once

#include "daemon/server/inbox.h"
#include "daemon/tenant/session.h"

/* Takes over the passed fd. The session may be gone when this returns. */
void dispatch(struct session *session, const struct arrival *arrival);
