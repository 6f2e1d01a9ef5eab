/* Making the local device. */
#pragma once

#include "daemon/device/device.h"

#define LOCAL_DEVICE_NAME "local"

int local_device_open(struct error *error);
