/* The port, GID and address queries of a kernel device. */
#pragma once

#include "daemon/device/device.h"

extern const struct device_ops adapter_ops;
