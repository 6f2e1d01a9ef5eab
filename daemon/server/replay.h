/*
 * Requests that a client sends again after a restart, not knowing how far the old daemon got.
 * Each object remembers the request that made it, so that none is carried out twice.
 */
#pragma once

#include "daemon/tenant/call.h"

/* Stands in for the usual handler of such a request. */
int replay(struct call *call, call_handler *handler);
