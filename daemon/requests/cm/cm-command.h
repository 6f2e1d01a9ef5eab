/* What a client can have an rdma_cm id do. cm-command.c has checked the id's state by then. */
#pragma once

#include "daemon/queue/session-cm.h"
#include "daemon/tenant/call.h"

/* It gives 0, STEP_REPEAT or a negative errno. */
typedef int cm_command(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command);

cm_command cm_command_bind, cm_command_resolve, cm_command_resolve_route, cm_command_connect,
	cm_command_accept, cm_command_reject, cm_command_establish, cm_command_disconnect,
	cm_command_join, cm_command_leave;

/* For a step that has failed, and has left the id of no more use. */
static inline int cm_command_give_up(struct call *call, struct session_cm *cm)
{
	session_cm_end(cm);
	return error_result(&call->error);
}
