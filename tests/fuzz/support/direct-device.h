/* A direct data path with no kernel behind it, so that objects can outlive a daemon. */
#pragma once

#include "daemon/device/backend.h"

extern const struct backend direct_backend;
