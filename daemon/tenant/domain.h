/* The unit of trust: a policy, a quota, and a context on each device in use. */
#pragma once

#include <string.h>
#include <sys/types.h>

#include "daemon/base/index.h"
#include "daemon/base/registry.h"
#include "daemon/base/tally.h"
#include "daemon/base/worker.h"
#include "daemon/tenant/definition.h"

#define NO_UID ((uid_t) - 1)

/* What `domain_index` finds a domain by. */
enum domain_key {
	DOMAIN_BY_NAME,
	DOMAIN_BY_UID,
	DOMAIN_BY_NUMBER,      /* of its definition, if it was restored */
	DOMAIN_BY_CGROUP_PATH, /* the rest are a created domain's */
	DOMAIN_BY_CGROUP_ID,
	DOMAIN_BY_MEMBER_UID,
	DOMAIN_BY_MEMBER_GID,
};

struct domain {
	uint64_t id;
	unsigned int references;
	uid_t uid; /* NO_UID for a named domain */
	bool configured;
	char name[RBK_NAME_MAX + 1]; /* set by domain_set_name() */
	struct index_entry by_name, by_uid, by_number;
	unsigned int session_count; /* with administrators', which are in no quota */

	/* These are a named domain's. */
	struct definition definition;
	const struct config_domain *section;	  /* in force, or NULL */
	const struct config_domain *next_section; /* while a reload is being prepared */
	struct created_domain *created;		  /* if it was made at run time, and is in force */
	bool restoring;	     /* it has a reference until its objects have been restored */
	struct list waiters; /* calls that are destroying it */

	struct policy policy;
	uint64_t usage[RESOURCE_COUNT];
	uint64_t hole_detectors;
	struct work_queue work_queue;
	struct work_queue
		destroy_queue;	       /* so that ending access never waits behind making things */
	struct work_queue query_queue; /* nor does a listing */
	struct work_queue path_queue;  /* nor making things behind a slow ibacm */
	struct work_queue tcp_queue;   /* nor anything behind iWARP peers that are silent */
	struct list contexts;
	struct region_name *region_names;
	struct tally tally;
};

extern struct registry domains;
extern struct index domain_index;

static inline uint64_t domain_hash(enum domain_key kind, uint64_t number)
{
	return index_hash(kind, &number, sizeof(number));
}

static inline uint64_t domain_name_hash(const char *name)
{
	return index_hash(DOMAIN_BY_NAME, name, strlen(name));
}

/* A user's by its uid, or with NO_UID a named one by its name. */
struct domain *domain_find(uid_t uid, const char *name);
struct domain *domain_find_by_name(const char *name);
/* Returns a reference. It has no policy yet. NULL if out of memory. */
struct domain *domain_new(uid_t uid, const char *name);
void domain_set_name(struct domain *domain, const char *name);
struct domain *domain_ref(struct domain *domain);
void domain_unref(struct domain *domain);

/* For an entry of the record. Returns `state`. */
State__Domain *domain_to_record(struct domain *domain, State__Domain *state);
