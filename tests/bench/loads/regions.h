/* The cost of getting registered memory. */
#pragma once

#include "tests/bench/bench.h"

#define BURST_MAX 16
#define SMALL_REGION (4 * KIB)

/* A row's load. */
struct regions {
	size_t size;
	unsigned count;
	bool batch; /* ask the daemon for all in one call */
	bool touch; /* time a first write to every page too */
};

/* In microseconds, to get one buffer and give it back. */
extern const struct side pool_cycles;
extern const struct side ucx_cycles;
extern const struct side stock_cycles;

/* In microseconds, to register one buffer of the program's own. Deregistering is not timed. */
extern const struct side reg_mr_through_run;
extern const struct side reg_mr_on_stock;

/* In milliseconds for each new region. Giving them back is not timed. */
extern const struct side brokered_burst;
extern const struct side stock_burst;
extern const struct side brokered_large;
extern const struct side stock_large;

/* In milliseconds. In each pair, the second shares the state of the first. */
extern const struct side kept_reopening, kept_creation;
extern const struct side bystander_wait, bystander_cause;

static inline void touch_pages(void *start, size_t size)
{
	size_t page = base_page_size();

	for (size_t offset = 0; offset < size; offset += page)
		((volatile char *)start)[offset] = 1;
}
