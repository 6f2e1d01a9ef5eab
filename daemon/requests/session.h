/* The handshake, which puts a session in its domain. */
#pragma once

#include "daemon/tenant/call.h"

/* The session has its domain. */
void hello_reply(struct call *call);

call_handler handle_hello;
