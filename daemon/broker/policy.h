/* What each domain, and the host as a whole, may use. */
#pragma once

#include <stdbool.h>

#include "proto/error.h"

enum resource {
	RESOURCE_PINNED,
	RESOURCE_REGIONS,
	RESOURCE_HOLDS,
	RESOURCE_WINDOWS,
	RESOURCE_CQS,
	RESOURCE_QPS,
	RESOURCE_QUEUE_MEMORY,
	RESOURCE_LISTENERS,
	RESOURCE_SESSIONS,
	RESOURCE_FDS,
	RESOURCE_MAPPINGS,
	RESOURCE_COUNT,
};

struct resource_kind {
	const char *key;
	bool in_bytes;
};

extern const struct resource_kind resource_kinds[RESOURCE_COUNT];

struct policy {
	uint64_t limit[RESOURCE_COUNT];
	enum rbk_datapath datapath;
};

extern struct policy host_policy;
extern struct policy default_policy;

/* Derives the limits from the machine's memory and the daemon's open-file limit. */
void policy_set_defaults(enum rbk_datapath datapath);
