/* The time to allow for pinning or unpinning memory, beyond that for any answer. */
#pragma once

#include <limits.h>

#include "proto/util.h"

/* They take time in proportion to size, and under emulation a great deal. */
#define PATIENCE_MS_PER_MIB 100

static inline int64_t patience_for_ms(uint64_t length)
{
	return (int64_t)MIN(length / MIB * PATIENCE_MS_PER_MIB, INT_MAX);
}

/* For a region whose length is not known: none is larger than the machine's memory. */
static inline int64_t patience_for_any_ms(void)
{
	return patience_for_ms((uint64_t)sysconf(_SC_PHYS_PAGES) * base_page_size());
}
