/* The requests that only the control socket takes: revoke, kick and reload. */
#pragma once

#include "daemon/tenant/call.h"

/* `on_reload` has the call wait for a new reading of the configuration. */
void admin_start(void (*on_reload)(struct call *call));
