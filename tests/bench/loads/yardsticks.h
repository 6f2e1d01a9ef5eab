/* What a program would use in place of the local device. Their load is a struct traffic. */
#pragma once

#include "tests/bench/bench.h"

/* In microseconds, to another process and back, with blocking calls. */
extern const struct side socket_round_trips;
extern const struct side packet_round_trips;
/* In MiB a second, between two shared mappings. */
extern const struct side memory_copies;
