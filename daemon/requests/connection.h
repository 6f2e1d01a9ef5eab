/* The requests that listen, and that start and end a connection by address. */
#pragma once

#include "daemon/tenant/call.h"

call_handler handle_listen, handle_connect, handle_accept, handle_reject, handle_disconnect;
