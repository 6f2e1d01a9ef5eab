/* Numbers that must differ between runs of the daemon. They are not secrets. */
#pragma once

#include <sys/random.h>

#include "proto/util.h"

static inline uint64_t random_number(void)
{
	uint64_t number;

	if (getrandom(&number, sizeof(number), GRND_NONBLOCK) != sizeof(number))
		number = monotonic_ns();
	return number;
}
