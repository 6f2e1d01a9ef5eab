/* Charges against a domain's limits and the host's. */
#pragma once

#include "daemon/config/policy.h"

#define CHARGE_ITEMS_MAX 4

struct domain;

/* A field of the object that it pays for, and so kept small. It keeps its domain in being. */
struct charge {
	struct domain *domain;
	struct {
		uint64_t resource : 5;
		uint64_t amount : 59;
	} items[CHARGE_ITEMS_MAX];
};

#define COST(...) ((const uint64_t[RESOURCE_COUNT]){ __VA_ARGS__ })

extern uint64_t host_usage[RESOURCE_COUNT];

/* Fills an empty charge with `cost`: all of it, or none. */
int charge_take(struct charge *charge, struct domain *domain, const uint64_t cost[RESOURCE_COUNT],
		struct error *error);
/* A zeroed `type` whose `charge` holds `cost`. NULL, with `error` filled, if refused. */
#define NEW_CHARGED(type, domain, cost, error)                                                     \
	((type *)allocate_charged(sizeof(type), offsetof(type, charge), domain, cost, error))
void *allocate_charged(size_t size, size_t charge_offset, struct domain *domain,
		       const uint64_t cost[RESOURCE_COUNT], struct error *error);
/* For an object that changes its size: exchanges the one amount of `other` with that of `charge`.
 */
void charge_swap(struct charge *charge, struct charge *other);
/* An empty charge is allowed. */
void charge_refund(struct charge *charge);

/* Empties the charge into a debt of its domain, which someone else keeps in being until it is
 * repaid. */
void charge_leave_as_debt(struct charge *charge, uint64_t debt[RESOURCE_COUNT]);
void debt_repay(struct domain *domain, const uint64_t debt[RESOURCE_COUNT]);

/* While it is off, every charge is granted. */
void quota_enforce(bool on);
