/* LEGACY */
#pragma once

#include "daemon/tenant/call.h"

bool replay(struct call *call);
