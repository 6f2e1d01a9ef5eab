/* Charges against a domain's limits and the host's. */
#pragma once

#include "daemon/broker/policy.h"

struct domain;

/* A field of the object that it pays for. It keeps its domain in being. */
struct charge {
	struct domain *domain;
	uint64_t amount[RESOURCE_COUNT];
};

#define COST(...) ((const uint64_t[RESOURCE_COUNT]){ __VA_ARGS__ })

extern uint64_t host_usage[RESOURCE_COUNT];

/* Adds `cost` to the charge: all of it, or none. */
int charge_take(struct charge *charge, struct domain *domain, const uint64_t cost[RESOURCE_COUNT],
		struct error *error);
/* Moves all of `from` into `to`, which is empty or of the same domain. */
void charge_merge(struct charge *to, struct charge *from);
/* An empty charge is allowed. */
void charge_refund(struct charge *charge);
/* While it is off, every charge is granted. */
void quota_enforce(bool on);
