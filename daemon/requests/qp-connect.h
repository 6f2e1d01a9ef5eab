/* Connecting and modifying QPs by hand, without a connection manager. */
#pragma once

#include "daemon/tenant/call.h"

call_handler handle_get_endpoint, handle_connect_endpoint, handle_pair_qps, handle_modify_qp;
