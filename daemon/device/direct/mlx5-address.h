/* Address handles on mlx5. The adapter keeps none: each datagram carries its whole address. */
#pragma once

#include "daemon/device/backend.h"

/* The back end's create_ah. */
int mlx5_create_address(struct dev_client *client, struct dev_ah *ah);
