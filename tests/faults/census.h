/* Steering a faulty daemon, and counting all that it holds. */
#pragma once

#include "daemon/config/policy.h"
#include "tests/faults/orders.h"
#include "tests/support/broker.h"

struct subject {
	struct broker *broker;
	int orders;
	int record;
	pid_t keeper;
	unsigned keepers_own_fds;
};

/* Use of the quota comes first, by enum resource. */
enum measure {
	MEASURE_SESSIONS = RESOURCE_COUNT,
	MEASURE_MAPPINGS,
	MEASURE_PINNED_KIB,
	MEASURE_KERNEL_OBJECTS,
	MEASURE_FDS,
	/* A request can succeed with less of these: they serve restarts. */
	MEASURE_BLOCKS,
	MEASURE_STORED_FDS,
	MEASURE_RECORD_ENTRIES,
	MEASURE_COUNT,
};

struct census {
	uint64_t amount[MEASURE_COUNT];
	uint64_t newest_block_site;
};

enum likeness {
	EXACTLY,
	AT_MOST,
	BUT_FOR_RESTARTS, /* exactly, and at most for what serves restarts */
};

/* The rest of the test talks to its daemon. */
struct subject subject_start(const char *config);
/* Starts its next daemon, whose first calls are under the order. False if that one gives up. */
bool subject_spawn(struct subject *subject, struct order order);
/* Finds the keeper and the record, which may be new. */
void subject_survey(struct subject *subject);
/* Returns once the daemon has nothing left to do. */
struct report subject_steer(const struct subject *subject, struct order order);

/* These end any order. */
struct census census_take(const struct subject *subject);
/*
 * Waits until the daemon holds what `expected` says. `when` names that for the failure's message.
 */
void census_await(const struct subject *subject, enum likeness likeness,
		  const struct census *expected, const char *when);
