/* Saying why a peer on this host refused an access, which the wire protocol of RDMA does not. */
#pragma once

#include "daemon/tenant/call.h"

call_handler handle_check_access;
