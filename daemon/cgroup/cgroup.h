/*
 * Cgroups (v2), for the loop's thread. Paths are from the top of the hierarchy, as the host's
 * /proc/PID/cgroup has them, even if the daemon is in a cgroup namespace.
 */
#pragma once

#include <sys/types.h>

#include "proto/error.h"

#define CGROUP_PATH_SIZE 256

struct cgroup {
	uint64_t id; /* the kernel's, so a new cgroup at the same path has another; 0 for none */
	char path[CGROUP_PATH_SIZE];
};

/* Finds the hierarchy. To have none is no failure. The others call it if need be. */
int cgroups_start(struct error *error);

/* `path` may also begin with the mount point. The root cgroup is refused, since it never ends. */
int cgroup_find(struct cgroup *cgroup, const char *path, struct error *error);
/* 1 if that very cgroup is still there, 0 if not, or a negative errno. */
int cgroup_exists(const struct cgroup *cgroup);
/* Whether a process that is at `path`, which may be NULL, is in that very cgroup or below it. */
bool cgroup_contains(const struct cgroup *cgroup, const char *path);
/* Its folder. */
void cgroup_folder(const struct cgroup *cgroup, char *folder, size_t size);

/* Sets `*path`, which is to be freed. It is NULL if the daemon cannot see that process's cgroup. */
int cgroup_of_process(pid_t pid, char **path, struct error *error);
/* What follows `ancestor` in `path`: "" or "/...". NULL if the path does not begin so. */
const char *cgroup_path_below(const char *path, const char *ancestor);
