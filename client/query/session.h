/* The library session of a command that acts. */
#pragma once

#include "client/cli/command.h"
#include "rdmabroker.h"

/* Reports nothing, and fails as rbk_open() does. */
int session_open(const struct invocation *call, struct rbk_session **session);
/* Also maps the region that the first operand names. The caller closes the session either way. */
int session_open_region(const struct invocation *call, uint32_t flags, struct rbk_session **session,
			struct ibv_mr **mr);
/* Fails if that region has been taken away by now. Its mapping may then have read as zeros. */
int session_check_region(const struct invocation *call, struct rbk_session *session);
/* The same, and for a lost session, by what the daemon has said so far. It does not wait. */
int session_check_events(const struct invocation *call, struct rbk_session *session);
/* For CLEANUP(). It ends everything that was made in the session. */
void session_close(struct rbk_session **session);
