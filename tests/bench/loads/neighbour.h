/* How long a quiet domain's write takes while another domain keeps QPs busy. */
#pragma once

#include "tests/bench/bench.h"

/* A row's load. Each busy QP has two chains of writes posted. */
struct neighbour {
	unsigned qps;
	uint32_t size;
	uint32_t chain;
};

/* In microseconds. */
extern const struct side write_beside_many;
extern const struct side write_beside_one;
