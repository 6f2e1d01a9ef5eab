/*
 * Where a client maps a region whose own address it has in use. Some devices need the daemon to map
 * it there too, so the place is a range that programs leave empty and that holds no region.
 */
#pragma once

#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/random.h>

#include "proto/util.h"

struct alias_range {
	uint64_t start;
	uint64_t size;
};

/* For a program under ThreadSanitizer, which keeps the usual range for itself. */
#define SPARE_ALIAS_RANGE ((struct alias_range){ 0x554000000000, 64 * GIB })

/* The fifth eighth of the address space. */
static inline struct alias_range alias_range(void)
{
	/* The kernel puts these bytes on the first stack, at the top of the address space. */
	uint64_t size = 1ULL << (61 - __builtin_clzll(getauxval(AT_RANDOM)));

	return (struct alias_range){ 4 * size, size };
}

static inline bool alias_range_holds(struct alias_range range, uint64_t address, uint64_t size)
{
	return size <= range.size && address - range.start <= range.size - size;
}

/* At random, so that the choices of many processes do not meet in the daemon. 0 if none fits. */
static inline uint64_t alias_choose(struct alias_range range, uint64_t size, uint64_t alignment)
{
	uint64_t number;

	if (size >= range.size)
		return 0;
	if (getrandom(&number, sizeof(number), GRND_NONBLOCK) != sizeof(number))
		number = monotonic_ns() * size;
	return range.start + round_down(number % (range.size - size), alignment);
}
