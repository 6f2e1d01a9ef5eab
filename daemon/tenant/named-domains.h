/* Which named domain each section of the file stands for, across reloads and restarts. */
#pragma once

#include "daemon/tenant/domain.h"

/* Finds or makes the section's domain, and holds it until one of the next two. -ENOMEM if not. */
int named_domain_prepare(const struct config_domain *section);
void named_domains_abandon(void);
/* Gives each prepared domain its section, and retires those that have lost theirs. */
void named_domains_commit(void);
/* Lets go of the sections. The record stays as it is, for the next daemon. */
void named_domains_stop(void);

/*
 * Frees a name, by renaming the retired domain or the former user's that has it. False if it is
 * that of a section in force.
 */
bool named_domain_make_way(const char *name);

/*
 * The domain of a definition from the record, which is held until named_domains_settle(). It takes
 * over the definition's slot, unless it returns NULL for lack of memory.
 */
struct domain *named_domain_restore(const struct definition *recorded, const struct config *config);
/* The same for the domain that an entry names, whose definition the record may lack. */
struct domain *named_domain_of_entry(const char *name, uint64_t number,
				     const struct config *config);
/* The present name of the user or domain that a share's entry names, or NULL if it has none. */
const char *named_domain_of_share(const State__Share *share, const struct config *config);
void named_domains_settle(void);
