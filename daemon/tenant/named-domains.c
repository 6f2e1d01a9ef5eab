#include "daemon/tenant/named-domains.h"

#include <string.h>

#include "daemon/config/settings.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "proto/text.h"

/* "~" and a number of 64 bits. */
#define SUFFIX_LENGTH_MAX 21

static void take_name(struct domain *domain)
{
	const struct definition *definition = &domain->definition;
	char stem[sizeof(domain->name) - SUFFIX_LENGTH_MAX];
	char name[sizeof(domain->name)];

	if (!definition->suffix) {
		domain_set_name(domain, definition->name);
		return;
	}
	/* It cuts between characters. */
	text_escape(stem, sizeof(stem), definition->name);
	snprintf(name, sizeof(name), "%s~%" PRIu64, stem, definition->suffix);
	domain_set_name(domain, name);
}

static bool has_namesake(const struct domain *domain)
{
	index_for_each(struct domain, other, &domain_index, domain_name_hash(domain->name))
		if (other != domain && strcmp(other->name, domain->name) == 0)
			return true;
	return false;
}

/* Listings, shares and `owner` all go by name, so no two domains may have one. */
static void rename_retired(struct domain *domain)
{
	domain->definition.retired = true;
	do {
		domain->definition.suffix = id_next();
		take_name(domain);
	} while (has_namesake(domain));
	definition_save(&domain->definition);
}

static void tell_of_renaming(const struct domain *domain)
{
	if (domain->definition.ending)
		return;
	log_warning("the name %s now stands for other clients, so what the former domain holds has "
		    "moved to the domain %s; see `rdmabrokerctl regions --domain %s`",
		    domain->definition.name, domain->name, domain->name);
}

bool named_domain_make_way(const char *name)
{
	struct domain *domain = domain_find_by_name(name);

	if (!domain || domain->section)
		return !domain;
	audit_forget_domain(name);
	if (domain->uid != NO_UID) {
		char number[16];

		snprintf(number, sizeof(number), "%u", domain->uid);
		domain_set_name(domain, number);
		return true;
	}
	rename_retired(domain);
	tell_of_renaming(domain);
	return true;
}

/* The one in force if it will do, and else the latest of the retired ones. */
static struct domain *find_continued(const struct config_domain *section)
{
	struct domain *found = NULL;

	registry_for_each(struct domain, domain, &domains)
		if ((!found || found->definition.retired) &&
		    strcmp(domain->definition.name, section->name) == 0 &&
		    definition_is_continued_by(&domain->definition, section))
			found = domain;
	return found;
}

int named_domain_prepare(const struct config_domain *section)
{
	struct domain *domain = find_continued(section);

	domain = domain ? domain_ref(domain) : domain_new(NO_UID, "");
	if (!domain)
		return -ENOMEM;
	domain->next_section = section;
	return 0;
}

void named_domains_abandon(void)
{
	registry_for_each(struct domain, domain, &domains)
		if (domain->next_section) {
			domain->next_section = NULL;
			domain_unref(domain);
		}
}

/* It keeps its last policy for as long as it is in use. */
static void retire(struct domain *domain)
{
	bool had_section = domain->section;

	domain->section = NULL;
	domain->definition.retired = true;
	definition_save(&domain->definition);
	if (had_section)
		domain_unref(domain);
}

/* A domain with a section stays in being, so that listings show it while it is idle. */
static void put_in_force(struct domain *domain)
{
	const struct config_domain *section = domain->next_section;

	if (strcmp(domain->name, section->name) != 0) {
		named_domain_make_way(section->name);
		audit_forget_domain(section->name);
	}
	if (domain->section)
		domain_unref(domain);
	domain->section = section;
	domain->next_section = NULL;
	domain->policy = section->policy;
	definition_follow(&domain->definition, section);
	take_name(domain);
	definition_save(&domain->definition);
}

void named_domains_commit(void)
{
	registry_for_each(struct domain, domain, &domains)
		if (domain->uid == NO_UID && !domain->next_section && !domain->created)
			retire(domain);
	registry_for_each(struct domain, domain, &domains)
		if (domain->next_section)
			put_in_force(domain);
}

void named_domains_stop(void)
{
	registry_for_each(struct domain, domain, &domains) {
		domain->definition.slot = 0;
		if (!domain->section)
			continue;
		domain->section = NULL;
		domain_unref(domain);
	}
}

/* The sections got their domains before the record was read, and those still hold nothing. */
static struct domain *adopt(const struct definition *recorded)
{
	struct domain *domain = domain_find(NO_UID, recorded->name);

	if (!domain || !domain->section || domain->definition.number || recorded->suffix ||
	    !definition_is_continued_by(recorded, domain->section))
		return NULL;
	domain->definition = *recorded;
	definition_follow(&domain->definition, domain->section);
	return domain_ref(domain);
}

static struct domain *restore_without_section(const struct definition *recorded)
{
	const struct config *config = admission_config();
	struct domain *domain = domain_new(NO_UID, "");

	if (!domain)
		return NULL;
	domain->definition = *recorded;
	/* A file with an error has removed nothing. */
	domain->definition.retired |= !config->is_deny_all || recorded->created;
	/* Enough for an administrator to dump its regions. */
	domain->policy.limit[RESOURCE_HOLDS] = config->defaults.limit[RESOURCE_HOLDS];
	domain->policy.limit[RESOURCE_FDS] = config->defaults.limit[RESOURCE_FDS];
	take_name(domain);
	if (has_namesake(domain))
		rename_retired(domain);
	return domain;
}

static struct domain *restore(const struct definition *recorded)
{
	struct domain *domain = adopt(recorded);

	if (!domain)
		domain = restore_without_section(recorded);
	if (!domain)
		return NULL;
	domain->restoring = true;
	index_add(&domain_index, &domain->by_number,
		  domain_hash(DOMAIN_BY_NUMBER, domain->definition.number), domain);
	definition_save(&domain->definition);
	return domain;
}

bool named_domain_restore(const struct restoring *restoring)
{
	struct definition recorded;
	struct error unused;

	if (name_check(restoring->entry->definition->name, "domain", &unused) < 0)
		return false;
	definition_read(&recorded, restoring->entry);
	recorded.slot = *restoring->slot;
	return restore(&recorded) && take_slot(restoring);
}

struct domain *named_domain_of_number(uint64_t number)
{
	index_for_each(struct domain, domain, &domain_index, domain_hash(DOMAIN_BY_NUMBER, number))
		if (number && domain->definition.number == number)
			return domain;
	return NULL;
}

static struct domain *owner_of_unnumbered(const char *name)
{
	registry_for_each(struct domain, domain, &domains)
		if (domain->definition.owns_unnumbered &&
		    strcmp(domain->definition.name, name) == 0)
			return domain;
	return NULL;
}

struct domain *named_domain_of_entry(const char *name, uint64_t number)
{
	struct domain *domain = number ? named_domain_of_number(number) : owner_of_unnumbered(name);

	if (domain)
		return domain;

	/* An older release went by the name alone. Else the definition is lost, and fits nobody. */
	struct definition missing = { .number = number ? number : id_next(),
				      .owns_unnumbered = !number,
				      .retired = number != 0 };
	copy_string(missing.name, sizeof(missing.name), name);
	return restore(&missing);
}

/* Version 1 of the record has only the guest's name. A file with an error has no section for it. */
static bool stands_for_named_domain(const char *name)
{
	struct error unused;

	return domain_find(NO_UID, name) ||
	       (admission_config()->is_deny_all && settings_check_name(name, &unused) == 0);
}

const char *named_domain_of_share(const State__Share *share)
{
	const char *name = share->domain;
	uint64_t number = share->definition;
	struct error unused;

	if (name_check(name, "domain", &unused) < 0)
		return NULL;
	if (share->uid_plus_one || (!number && !stands_for_named_domain(name)))
		return name;

	const struct domain *domain = named_domain_of_entry(name, number);
	return domain ? domain->name : NULL;
}

/*
 * adopt() passes over renamed domains, since the one that had the name comes first. Where that one
 * did not fit, the section still has an empty domain, which no entry has named.
 */
static void bring_back(struct domain *empty)
{
	struct domain *found = NULL;

	registry_for_each(struct domain, domain, &domains)
		if (domain->definition.retired &&
		    definition_is_continued_by(&domain->definition, empty->section))
			found = domain;
	if (!found)
		return;
	domain_ref(found)->next_section = empty->section;
	retire(empty);
	put_in_force(found);
}

void named_domains_settle(void)
{
	registry_for_each(struct domain, domain, &domains)
		if (domain->section && !domain->definition.number)
			bring_back(domain);
	registry_for_each(struct domain, domain, &domains) {
		if (!domain->restoring)
			continue;
		domain->restoring = false;
		if (domain->definition.suffix && domain->references > 1)
			tell_of_renaming(domain);
		domain_unref(domain);
	}
}
