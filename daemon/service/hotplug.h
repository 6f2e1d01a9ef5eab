/* Following the kernel's RDMA devices as they come and go. */
#pragma once

#include "daemon/config/options.h"
#include "daemon/device/device.h"

/* Opens the devices to serve. Unless it may wait for them, it fails if one is missing. */
int hotplug_start(const struct options *given, struct error *error);
/* Follows the list of devices in a new configuration. */
void hotplug_configure(void);
/* Finds a device that the state record names. */
int hotplug_find_recorded(const char *name, struct device **device, struct error *error);
void hotplug_stop(void);
