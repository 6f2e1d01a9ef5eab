/* The handshake, which puts a session in its domain. */
#pragma once

#include "daemon/broker/call.h"

call_handler handle_hello;
