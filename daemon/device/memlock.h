/* Telling the memlock limit from a shortage of memory, which the kernel reports alike. */
#pragma once

#include "proto/error.h"

/* For a registration of `bytes` that gave `result`: 0 if the limit is not the cause. */
int memlock_explain(int result, uint64_t bytes, struct error *error);
/* The most that the daemon may pin, or UINT64_MAX. */
uint64_t memlock_limit(void);
