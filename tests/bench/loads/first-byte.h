/*
 * From a program's start to its first byte. bench-start-brokered and bench-start-stock take a HOST
 * and a PORT, get a buffer, connect, read one byte of the server's by RDMA, and print it.
 */
#pragma once

#include "tests/bench/bench.h"

#define START_BUFFER_SIZE (1 << 20)
#define START_DEPTH 4

/* The server's private data. Both ends are on one machine. */
struct offer {
	uint64_t address;
	uint32_t rkey;
};

/* In milliseconds. */
extern const struct side brokered_start;
extern const struct side stock_start;
