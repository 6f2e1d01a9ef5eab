#include "daemon/tenant/domain.h"

#include <assert.h>
#include <string.h>

struct registry domains;
struct index domain_index;

struct domain *domain_find(uid_t uid, const char *name)
{
	uint64_t hash = uid == NO_UID ? domain_name_hash(name) : domain_hash(DOMAIN_BY_UID, uid);

	index_for_each(struct domain, domain, &domain_index, hash)
		if (domain->uid == uid && (uid != NO_UID || strcmp(domain->name, name) == 0))
			return domain;
	return NULL;
}

struct domain *domain_find_by_name(const char *name)
{
	index_for_each(struct domain, domain, &domain_index, domain_name_hash(name))
		if (strcmp(domain->name, name) == 0)
			return domain;
	return NULL;
}

void domain_set_name(struct domain *domain, const char *name)
{
	copy_string(domain->name, sizeof(domain->name), name);
	index_add(&domain_index, &domain->by_name, domain_name_hash(domain->name), domain);
}

struct domain *domain_new(uid_t uid, const char *name)
{
	struct domain *domain = calloc(1, sizeof(*domain));

	if (!domain || registry_add(&domains, domain, &domain->id) < 0) {
		free(domain);
		return NULL;
	}
	domain->references = 1;
	domain->uid = uid;
	domain_set_name(domain, name);
	if (uid != NO_UID)
		index_add(&domain_index, &domain->by_uid, domain_hash(DOMAIN_BY_UID, uid), domain);
	list_init(&domain->waiters);
	list_init(&domain->contexts);
	tally_take_back(&domain->tally, uid);
	return domain;
}

struct domain *domain_ref(struct domain *domain)
{
	domain->references++;
	return domain;
}

void domain_unref(struct domain *domain)
{
	if (!domain || --domain->references)
		return;
	for (int resource = 0; resource < RESOURCE_COUNT; resource++)
		assert(domain->usage[resource] == 0);
	record_drop(&domain->definition.slot);
	if (domain->uid != NO_UID)
		tally_put_aside(&domain->tally, domain->uid, domain->name);
	index_remove(&domain->by_name);
	index_remove(&domain->by_uid);
	index_remove(&domain->by_number);
	registry_remove(&domains, domain->id);
	free(domain);
}

State__Domain *domain_to_record(struct domain *domain, State__Domain *state)
{
	state__domain__init(state);
	state->uid = domain->uid;
	state->name = domain->name;
	if (domain->uid == NO_UID)
		state->definition = definition_number(&domain->definition);
	return state;
}
