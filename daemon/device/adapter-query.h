/* The port, GID and address queries of a kernel device. */
#pragma once

#include "daemon/device/device.h"

extern const struct device_ops adapter_ops;

/* libibverbs keeps the name that a device had when it first met it. This has it follow a rename. */
void adapters_refresh_names(void);
/* What the kernel now calls that port. */
void adapter_port_name(const struct ibv_device *adapter, uint8_t port,
		       char name[RBK_DEVICE_NAME_SIZE]);
