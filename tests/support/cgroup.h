/* Cgroups (v2) for a test. NEEDS_GUEST. Paths are as /proc/PID/cgroup has them: "/job". */
#pragma once

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* Call it before a daemon starts, which looks for the hierarchy once. */
void mount_cgroups(void);
/* Its parent must exist. It is removed at the end of the test, if it is still there. */
const char *make_cgroup(const char *path);
/* It must be empty, or about to be. */
void remove_cgroup(const char *path);
/* Moves the calling process. It is moved back to "/" at the end of the test. */
void enter_cgroup(const char *path);
