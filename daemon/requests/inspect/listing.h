/* The requests that show what the daemon holds. */
#pragma once

#include "daemon/tenant/call.h"

call_handler handle_list;
