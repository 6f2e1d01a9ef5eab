/*
 * One thread makes a QP and connects it to a stock rdma_cm server, again and again. The connections
 * stay until the row ends.
 */
#pragma once

#include "tests/bench/bench.h"

/* In connections a second. The load is an unsigned: how many a side makes in one turn. */
extern const struct side brokered_connects;
extern const struct side stock_connects;
