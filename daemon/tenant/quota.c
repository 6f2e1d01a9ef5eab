#include "daemon/tenant/quota.h"

#include <assert.h>
#include <inttypes.h>

#include "daemon/tenant/domain.h"
#include "proto/text.h"

_Static_assert(RESOURCE_COUNT <= 32, "a charge has 5 bits for the resource");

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

	size_t count = 0;
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
		if (!cost[resource])
			continue;
		assert(count < CHARGE_ITEMS_MAX && !charge->domain);
		charge->items[count].resource = resource & 0x1f;
		charge->items[count].amount = cost[resource] & (UINT64_MAX >> 5);
		domain->usage[resource] += charge->items[count].amount;
		host_usage[resource] += charge->items[count++].amount;
	}
	charge->domain = domain_ref(domain);
	return 0;
}

void *allocate_charged(size_t size, size_t charge_offset, struct domain *domain,
		       const uint64_t cost[RESOURCE_COUNT], struct error *error)
{
	char *object = calloc(1, size);

	if (!object)
		error_no_memory(error);
	else if (charge_take((void *)(object + charge_offset), domain, cost, error) == 0)
		return object;
	free(object);
	return NULL;
}

void charge_swap(struct charge *charge, struct charge *other)
{
	for (size_t i = 0; i < CHARGE_ITEMS_MAX; i++)
		if (charge->items[i].amount &&
		    charge->items[i].resource == other->items[0].resource) {
			typeof(charge->items[0]) former = charge->items[i];

			charge->items[i] = other->items[0];
			other->items[0] = former;
		}
}

void debt_repay(struct domain *domain, const uint64_t debt[RESOURCE_COUNT])
{
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
		domain->usage[resource] -= debt[resource];
		host_usage[resource] -= debt[resource];
	}
}

/* Returns the charge's reference to its domain. */
static struct domain *empty_into(struct charge *charge, uint64_t debt[RESOURCE_COUNT])
{
	struct domain *domain = charge->domain;

	for (size_t i = 0; i < CHARGE_ITEMS_MAX; i++)
		debt[charge->items[i].resource] += charge->items[i].amount;
	*charge = (struct charge){ 0 };
	return domain;
}

void charge_leave_as_debt(struct charge *charge, uint64_t debt[RESOURCE_COUNT])
{
	domain_unref(empty_into(charge, debt));
}

void charge_refund(struct charge *charge)
{
	uint64_t debt[RESOURCE_COUNT] = { 0 };
	struct domain *domain = empty_into(charge, debt);

	if (domain)
		debt_repay(domain, debt);
	domain_unref(domain);
}
