/* The configuration file, read and checked. Users and groups are looked up as it is read. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "daemon/config/policy.h"

#define MEMBERS_MAX 256
#define CGROUP_TEXT_SIZE 512
#define PODS_DEFAULT_MAX 1024
/* The name of [pods] among the domains' sections. No domain can have it. */
#define PODS_SECTION "\tpods"
#define SOCKET_PATH_SIZE sizeof((struct sockaddr_un){ 0 }.sun_path)

/* In rising order, each once. */
struct members {
	size_t count;
	id_t ids[MEMBERS_MAX];
};

struct config_user {
	uid_t uid;
	char name[RBK_NAME_MAX + 1];
	struct policy policy;
};

struct config_domain {
	char name[RBK_NAME_MAX + 1];
	struct policy policy;
	struct members users;
	struct members groups;
	char socket[SOCKET_PATH_SIZE]; /* an absolute path, or empty */
	mode_t socket_mode;
	char cgroup[CGROUP_TEXT_SIZE]; /* an absolute path, or empty */
	uint64_t max_pods;	       /* of [pods] */
};

/* Without members, whoever can open its socket is admitted. */
static inline bool config_domain_has_members(const struct config_domain *domain)
{
	return domain->users.count || domain->groups.count || *domain->cgroup;
}

/* Every policy here is whole: what a section leaves out comes from [default], and then from the
 * built-in one. */
struct config {
	struct policy host; /* its limits, and in `devices` those to serve */
	struct policy defaults;
	struct config_user *users;
	size_t user_count;
	struct config_domain *domains; /* in the order of the file */
	size_t domain_count;
	struct config_domain pods; /* it has no socket if there is no [pods] */
	bool is_deny_all;	   /* in place of a file that has an error */
};

/* The sections that can have a socket: the domains, and then [pods]. NULL after that. */
static inline const struct config_domain *config_entrance(const struct config *config, size_t index)
{
	if (index < config->domain_count)
		return &config->domains[index];
	return index == config->domain_count ? &config->pods : NULL;
}

struct config_source {
	const char *path;	 /* with ".d" added, the directory of its drop-in files */
	bool optional;		 /* a missing file reads as an empty one */
	const char *runtime_dir; /* where the daemon's own sockets are, or NULL */
	/* Unless it is auto, it replaces the data path of [default]. */
	enum rbk_datapath datapath;
	/* Gets each error as one line: "FILE:LINE: what is wrong; what to do". */
	void (*report)(void *argument, const char *message);
	void *argument;
	/* If there is no error, it gets the path of each file in order. It may be NULL. */
	void (*accept)(const char *path);
};

/* NULL after it has reported every error. It can block, and is safe on a worker. */
struct config *config_load(const struct config_source *source);
/* NULL is allowed. */
void config_free(struct config *config);
