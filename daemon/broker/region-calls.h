/* The requests that create, open and delete regions. */
#pragma once

#include "daemon/broker/call.h"

call_handler handle_create_region, handle_open_region, handle_delete_region;
