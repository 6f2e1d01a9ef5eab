/* What the devices count, from sysfs. A read can wait for firmware, so the daemon does none. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "proto/rdmabroker.pb-c.h"

/* What the port has received, or else sent, for any program. False if the device does not count it.
 */
bool device_counters_bytes(const Rbk__DeviceInfo *device, bool received, uint64_t *bytes);
void device_counters_write(FILE *out, const Rbk__Status *daemon);
