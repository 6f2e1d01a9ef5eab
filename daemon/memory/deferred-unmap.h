/* Mappings that have done their job. Unmapping takes time that no client should wait for. */
#pragma once

#include "daemon/memory/memory.h"

/* Takes over a mapping of ordinary pages, and unmaps it soon. */
void deferred_unmap(struct mapping *mapping);
/* Hands what is waiting to the workers now. */
void deferred_unmaps_flush(void);
