#pragma once

#include "daemon/tenant/object.h"

/* Every type of object that a session can have, and then NULL. */
extern const struct object_type *const object_types[];
