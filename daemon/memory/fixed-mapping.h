/*
 * A whole region, mapped in the daemon at the very address that its keys use. Some drivers take
 * that address for one of the registering process. Registrations of any part of the region share
 * the mapping. These calls are for the region's serial queue.
 */
#pragma once

#include "daemon/memory/memory.h"

/* `address` is that of the memory's first byte. It fails if something else is mapped there. */
int fixed_mapping_get(struct memory *memory, uint64_t address, struct error *error);
void fixed_mapping_put(struct memory *memory, uint64_t address);
