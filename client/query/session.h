/* A command's session with the daemon. */
#pragma once

#include "client/cli/command.h"
#include "lib/session/control.h"

/* These five report nothing, and fail as the library does. */
int session_open(const struct invocation *call, struct rbk_session **session);
/* Uses control.sock, or else broker.sock. */
int session_open_with_keys(const struct invocation *call, struct control *control);
/* The first within reach of control.sock, monitor.sock and broker.sock. --own means the last. */
int session_open_control(const struct invocation *call, struct control *control);
/* Tries monitor.sock first, where looking makes no domain. A timeout of 0 is the default. */
int session_open_monitor(const struct invocation *call, struct control *control, int timeout_ms);
/* Leaves the status in `control->reply`. */
int session_get_status(struct control *control);

/* Uses control.sock alone. */
int session_open_admin(const struct invocation *call, struct control *control);
/* Opens a session, and maps the region that the first operand names. Close it either way. */
int session_open_region(const struct invocation *call, uint32_t flags, struct rbk_session **session,
			struct ibv_mr **mr);
/* Fails if that region has been taken away by now. Its mapping may then have read as zeros. */
int session_check_region(const struct invocation *call, struct rbk_session *session);
/* The same, and for a lost session, by what the daemon has said so far. It does not wait. */
int session_check_events(const struct invocation *call, struct rbk_session *session);
/* For CLEANUP(). It ends everything that was made in the session. */
void session_close(struct rbk_session **session);
