/* Reading a device's GID and P_Key tables. */
#pragma once

#include "daemon/tenant/call.h"

void gid_to_wire(const struct ibv_gid_entry *entry, Rbk__Gid *wire);
