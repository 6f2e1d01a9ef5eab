#include "daemon/broker/quota.h"

#include <inttypes.h>

#include "daemon/broker/domain.h"
#include "proto/text.h"

uint64_t host_usage[RESOURCE_COUNT];

static bool enforced = true;

void quota_enforce(bool on)
{
	enforced = on;
}

static struct size_text amount_text(enum resource resource, uint64_t amount)
{
	struct size_text count;

	if (resource_kinds[resource].in_bytes)
		return size_format(amount);
	snprintf(count.text, sizeof(count.text), "%" PRIu64, amount);
	return count;
}

/* `domain` is NULL for the host. */
static int check(const struct domain *domain, enum resource resource, uint64_t asked,
		 struct error *error)
{
	uint64_t limit = (domain ? &domain->policy : &host_policy)->limit[resource];
	uint64_t used = (domain ? domain->usage : host_usage)[resource];
	const char *key = resource_kinds[resource].key;

	if (!asked || !enforced || (used <= limit && asked <= limit - used))
		return 0;

	int result = error_limit(
		error, resource == RESOURCE_FDS ? RBK_E_FD_LIMIT : RBK_E_QUOTA, key, asked, limit,
		"%s for %s%s is %s, with %s in use and %s more asked for%s", key,
		domain ? "domain " : "the host", domain ? domain->name : "",
		amount_text(resource, limit).text, amount_text(resource, used).text,
		amount_text(resource, asked).text,
		resource == RESOURCE_FDS
			? "; release something, or raise LimitNOFILE= for the daemon"
			: "");
	error->retry = asked <= limit;
	return result;
}

int charge_take(struct charge *charge, struct domain *domain, const uint64_t cost[RESOURCE_COUNT],
		struct error *error)
{
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		if (check(domain, resource, cost[resource], error) < 0 ||
		    check(NULL, resource, cost[resource], error) < 0)
			return error_result(error);

	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
		charge->amount[resource] += cost[resource];
		domain->usage[resource] += cost[resource];
		host_usage[resource] += cost[resource];
	}
	if (!charge->domain)
		charge->domain = domain_ref(domain);
	return 0;
}

void charge_merge(struct charge *to, struct charge *from)
{
	if (!from->domain)
		return;
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		to->amount[resource] += from->amount[resource];
	if (to->domain)
		domain_unref(from->domain);
	else
		to->domain = from->domain;
	*from = (struct charge){ 0 };
}

void charge_refund(struct charge *charge)
{
	struct domain *domain = charge->domain;

	if (!domain)
		return;
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
		domain->usage[resource] -= charge->amount[resource];
		host_usage[resource] -= charge->amount[resource];
	}
	*charge = (struct charge){ 0 };
	domain_unref(domain);
}
