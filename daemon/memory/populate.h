/* Giving a mapping its pages, which is most of the cost of a new region. It is for workers. */
#pragma once

#include "daemon/base/progress.h"
#include "daemon/memory/memory.h"

/* From this size, several threads share the work. */
#define POPULATE_PARALLEL_MIN (16 * MIB)

int mapping_populate(const struct mapping *mapping, const struct memory *memory,
		     struct progress *progress, struct error *error);
