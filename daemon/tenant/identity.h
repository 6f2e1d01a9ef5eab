/* Who a client is. The kernel says so once, when it connects. */
#pragma once

#include <sys/socket.h>

#include "daemon/cgroup/names.h"
#include "proto/error.h"

struct identity {
	struct ucred credentials;
	gid_t *groups;
	size_t group_count;
	uint64_t netns; /* the cookie of its network namespace */
	char *cgroup;	/* its path, until the client has a domain; NULL if it is not known */
	char socket_domain[RBK_NAME_MAX + 1]; /* the domain whose own socket it came by, or "" */
	char origin[ORIGIN_SIZE];
	/* For people only: a process can call itself anything. */
	bool described;
	char command[64];
	char unit[128];
};

/* Learns the daemon's own network namespace. */
int identity_start(struct error *error);
int identity_read(struct identity *identity, int socket, struct error *error);
/* And its origin. `pidfd` stands for the process, or is -1. `kubepods` is as in cgroup_pod(). */
int identity_read_cgroup(struct identity *identity, int pidfd, const char *kubepods,
			 struct error *error);
/* That part of identity_read() alone, for a restored session. */
int identity_read_netns(struct identity *identity, int socket, struct error *error);
bool identity_is_in_daemons_netns(const struct identity *identity);
/* Whether two are of one pod, or else of one user. Pods may share uids, and may have many. */
bool identity_is_same_party(const struct identity *a, const struct identity *b);
/* Fills in the command and the unit, the first time. */
struct identity *identity_describe(struct identity *identity);
void identity_free(struct identity *identity);
