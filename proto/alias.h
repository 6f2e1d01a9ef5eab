/*
 * Where a client maps a region whose own address it has in use. Some devices need the daemon to map
 * it there too, so the place is a range that programs leave empty and that holds no region.
 */
#pragma once

#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/random.h>

#include "proto/util.h"

/* An eighth of the address space. The range starts at four times this. */
static inline uint64_t alias_range_size(void)
{
	/* The kernel puts these bytes on the first stack, at the top of the address space. */
	return 1ULL << (61 - __builtin_clzll(getauxval(AT_RANDOM)));
}

static inline bool alias_range_holds(uint64_t address, uint64_t size)
{
	uint64_t range = alias_range_size();

	return size <= range && address - 4 * range <= range - size;
}

/* At random, so that the choices of many processes do not meet in the daemon. 0 if none fits. */
static inline uint64_t alias_choose(uint64_t size, uint64_t alignment)
{
	uint64_t range = alias_range_size(), dice;

	if (size >= range)
		return 0;
	if (getrandom(&dice, sizeof(dice), GRND_NONBLOCK) != sizeof(dice))
		dice = monotonic_ns() * size;
	return 4 * range + round_down(dice % (range - size), alignment);
}
