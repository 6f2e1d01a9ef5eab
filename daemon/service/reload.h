/* Reading the configuration: at the start, on SIGHUP, and on request. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/tenant/call.h"

/* Logs each error. The source must last as long as the daemon. */
struct config *reload_first(const struct config_source *given);
/* A file with an error leaves the old policy in force. */
void reload_start(void);
