/* Following the kernel's RDMA devices as they come and go. */
#pragma once

#include "daemon/options.h"
#include "proto/error.h"

/* Opens the devices to serve. Unless it may wait for them, it fails if one is missing. */
int hotplug_start(const struct options *given, struct error *error);
void hotplug_rescan(void);
void hotplug_stop(void);
