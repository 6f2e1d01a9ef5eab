/*
 * Changing a registration in place. The command is sent raw, since a provider can lack
 * ibv_rereg_mr() where its kernel driver has the command.
 */
#pragma once

#include "daemon/device/device.h"

/* Sets the device's `moves_mrs` and `widens_mrs`. */
void rereg_probe(struct device *device);
int rereg_move(struct ibv_mr *mr, struct ibv_pd *pd);
