/* What a daemon costs while it has no clients. */
#pragma once

#include "tests/bench/bench.h"

/* In MiB. */
extern const struct side idle_resident_memory;
/* The baseline of a row whose target is absolute. The row's load is the limit, as a double. */
extern const struct side fixed_limit;
