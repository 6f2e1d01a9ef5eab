/* The daemon's devices and totals. */
#pragma once

#include "daemon/tenant/call.h"

/* Starts the count of uptime. */
void status_start(void);
