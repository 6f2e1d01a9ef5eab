/* Ending someone else's access, from the control socket. */
#pragma once

#include "daemon/broker/call.h"

call_handler handle_revoke, handle_kick;
