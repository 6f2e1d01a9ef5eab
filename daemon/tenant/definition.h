/*
 * Whom a named domain's data belongs to. A section takes over an existing domain only if it
 * continues that domain's definition; else it gets a new domain, and the old one is retired.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/record/record.h"

struct definition {
	char name[RBK_NAME_MAX + 1]; /* of its section */
	/* Empty if its socket alone decides, or if they were too many for the record. */
	struct members users;
	struct members groups;
	uint64_t digest; /* of those, or else of the socket's path; 0 if it is not known */
	bool retired;
	bool created;	      /* at run time, so that no section continues it */
	bool ending;	      /* it is being destroyed */
	uint64_t suffix;      /* once another domain has its name, it is called NAME~SUFFIX */
	uint64_t number;      /* by which the record's entries name it; 0 until one does */
	bool owns_unnumbered; /* entries from before there were numbers */
	record_slot slot;
};

void members_set(struct members *members, const id_t *ids, size_t count);

/* Makes it say what the section says. */
void definition_follow(struct definition *definition, const struct config_domain *section);
bool definition_is_continued_by(const struct definition *definition,
				const struct config_domain *section);

/* For an entry that is about to name it. It records the definition first, if need be. */
uint64_t definition_number(struct definition *definition);
/* After a change. One that no entry has named is not recorded. */
void definition_save(struct definition *definition);
void definition_read(struct definition *definition, const State__Entry *entry);
