/* What requests, sessions and regions cost the daemon, alone and in numbers. */
#pragma once

#include "tests/bench/bench.h"

/* A row's load. */
struct crowd {
	unsigned sessions;
	unsigned regions_each;
};

/* In microseconds. The load is a struct traffic. */
extern const struct side pings;
/* In microseconds a request, beside the crowd and beside a tenth of it. */
extern const struct side requests_in_crowd;
extern const struct side requests_in_tenth;
/* In microseconds to create a kept region, beside as many as the crowd has and beside a hundredth.
 */
extern const struct side kept_in_crowd;
extern const struct side kept_in_hundredth;
/* In KiB. */
extern const struct side heap_per_region;
extern const struct side heap_per_session;
