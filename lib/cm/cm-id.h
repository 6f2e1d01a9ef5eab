/* rdma_cm ids, which carry only the number of a QP. */
#pragma once

#include "lib/core/session.h"

extern const struct object_type cm_id_type;
