/*
 * A whole region, mapped in the daemon at the very address that its keys use. Some drivers take
 * that address for one of the registering process. Registrations of any part of the region share
 * the mapping.
 */
#pragma once

#include "daemon/memory/memory.h"

struct fixed_mapping;

/* `address` is that of the memory's first byte. NULL, with `error` filled, if it is taken. */
struct fixed_mapping *fixed_mapping_get(const struct memory *memory, uint64_t address,
					struct error *error);
/* NULL is allowed. */
void fixed_mapping_put(struct fixed_mapping *fixed);
