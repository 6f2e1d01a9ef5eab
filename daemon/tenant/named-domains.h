/* Which named domain each section of the file stands for, across reloads and restarts. */
#pragma once

#include "daemon/tenant/object.h"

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

/* Restores a definition. Its domain is held until named_domains_settle(). */
bool named_domain_restore(const struct restoring *restoring);
/* A restored one, by its definition's number. NULL if there is none. */
struct domain *named_domain_of_number(uint64_t number);
/* The domain that an entry names, whose definition the record may lack. */
struct domain *named_domain_of_entry(const char *name, uint64_t number);
/* The present name of the user or domain that a share's entry names, or NULL if it has none. */
const char *named_domain_of_share(const State__Share *share);
void named_domains_settle(void);
