/* The unit of trust: a policy, a quota, and a context on each device in use. */
#pragma once

#include <sys/types.h>

#include "daemon/base/registry.h"
#include "daemon/base/worker.h"
#include "daemon/broker/policy.h"

struct region;

struct domain {
	uint64_t id;
	unsigned int references;
	uid_t uid;
	char name[RBK_NAME_MAX + 1];
	struct policy policy;
	uint64_t usage[RESOURCE_COUNT];
	struct lane lane;
	struct lane ending_lane; /* so that ending access never waits behind making things */
	struct list contexts;
	struct region *named_regions;
};

extern struct registry domains;

struct domain *domain_of_user(uid_t uid);
/* Returns a reference to the user's domain, which is made if need be. NULL if out of memory. */
struct domain *domain_obtain(uid_t uid, const char *name);
struct domain *domain_ref(struct domain *domain);
void domain_unref(struct domain *domain);
