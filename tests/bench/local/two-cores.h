/* Two processes on two cores, through `local` and through UCX's transports within one host. */
#pragma once

#include "tests/bench/bench.h"

/* A row's load. */
struct exchange {
	uint32_t size;
	uint32_t count; /* round trips or writes in a sample */
	bool has_spinner;
};

/* Half of a round trip, in microseconds. */
extern const struct side region_ping_pong;
extern const struct side heap_ping_pong;
extern const struct side ucx_ping_pong;
/* In MiB a second. */
extern const struct side heap_stream;
extern const struct side ucx_stream;
