/* Ending someone else's access, from the control socket. */
#pragma once

#include "daemon/tenant/call.h"

call_handler handle_revoke, handle_kick;
