/* Named domains that are made while the daemon runs, and last until they are destroyed. */
#pragma once

#include "daemon/cgroup/watch.h"
#include "daemon/config/settings.h"
#include "daemon/record/parts.h"
#include "daemon/tenant/object.h"

#define CREATED_DOMAINS_MAX 4096

/* Its domain's `section` points into it, and holds a reference as any section does. */
struct created_domain {
	struct domain *domain;
	struct section section;
	struct cgroup_watch watch; /* the cgroup's id is 0 if it is tied to none */
	struct retry rewatch;
	bool is_pod;
	bool made_folder; /* its socket's */
	uint64_t creator; /* the session, and its request */
	uint64_t origin;
	struct charge charge; /* for its socket */
	struct parts parts;
	struct index_entry *keys; /* its cgroup and its members, in `domain_index` */
	size_t key_count;
};

/* Only the name is needed. */
struct domain_plan {
	const char *name;
	char **words;
	size_t word_count;
	const struct section *section; /* what settings_read() made of the words */
	const struct cgroup *cgroup;
	bool is_pod;
	const struct call *call; /* that asks for it */
};

/* What the folders above do for a domain. */
struct domain_hooks {
	/* It sets `*made_folder` if the socket's folder was not there. */
	int (*open_socket)(const struct config_domain *section, bool *made_folder,
			   struct error *error);
	void (*close_socket)(const struct config_domain *section, bool remove_folder);
	/* Ends its sessions, regions and shares. */
	void (*empty)(struct domain *domain, struct completion_counter *pending);
};

/* It gives no reference. NULL, with `error` filled, if refused. */
struct domain *created_domain_new(const struct domain_plan *plan, struct error *error);
/*
 * Begins the end of a created or retired domain, which may be freed at once. From now on nobody
 * gets in, and its name is free. It may be called again.
 */
void domain_destroy(struct domain *domain, struct completion_counter *pending);

/* The domain that is tied to the nearest cgroup at or above the client's. NULL if none is. */
struct domain *created_domain_of_cgroup(const struct session *session);
bool created_domain_contains(const struct domain *domain, const struct session *session);
/* The oldest that lists the client's user or one of its groups. NULL if none does. */
struct domain *created_domain_of_member(const struct identity *who);
size_t created_pod_count(void);

/* Refuses a configuration that claims a created domain's name or socket. */
int created_domains_check(const struct config *config, struct error *error);
/* Has them inherit from the configuration that is now in force. */
void created_domains_configure(void);

/* Restores a part of a domain's settings. With the last, the domain is in force again. */
bool created_domain_restore(const struct restoring *restoring);
/* After the restoring: opens the sockets, and ends the domains whose time has come. */
void created_domains_start(const struct domain_hooks *given);
/* The record stays as it is, for the next daemon. */
void created_domains_stop(void);
