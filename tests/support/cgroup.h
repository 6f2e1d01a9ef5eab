/* Cgroups (v2) for a test. NEEDS_GUEST. Paths are as /proc/PID/cgroup has them: "/job". */
#pragma once

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/support/support.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

static inline void unmount_cgroups(void *unused)
{
	(void)unused;
	umount2(CGROUP_MOUNT, MNT_DETACH);
}

/* Call it before a daemon starts, which looks for the hierarchy once. */
static inline void mount_cgroups(void)
{
	if (file_exists(CGROUP_MOUNT "/cgroup.procs"))
		return;
	assert_sys(mount("cgroup2", CGROUP_MOUNT, "cgroup2", 0, NULL));
	defer(unmount_cgroups, NULL);
}

/* It must be empty, or about to be. */
static inline void remove_cgroup(const char *path)
{
	const char *folder = format(CGROUP_MOUNT "%s", path);

	wait_until(rmdir(folder) == 0 || errno == ENOENT);
}

/* Moves the calling process. */
static inline void enter_cgroup(const char *path)
{
	CLEANUP(close_fd) int fd = open(format(CGROUP_MOUNT "%s/cgroup.procs", path), O_WRONLY);

	assert_sys(write(fd, "0", 1));
}

static inline void leave_and_remove_cgroup(void *path)
{
	enter_cgroup("/");
	remove_cgroup(path);
}

/* Its parent must exist. At the end, the test moves to "/" and this is removed. */
static inline const char *make_cgroup(const char *path)
{
	assert_sys(mkdir(format(CGROUP_MOUNT "%s", path), 0755));
	defer(leave_and_remove_cgroup, format("%s", path));
	return path;
}
