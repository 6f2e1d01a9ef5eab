/* Connecting QPs without a connection manager. */
#pragma once

#include "daemon/broker/call.h"

call_handler handle_pair_qps;
