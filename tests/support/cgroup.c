#include "tests/support/cgroup.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/support/support.h"

static void unmount(void *unused)
{
	(void)unused;
	umount2(CGROUP_MOUNT, MNT_DETACH);
}

void mount_cgroups(void)
{
	if (file_exists(CGROUP_MOUNT "/cgroup.procs"))
		return;
	assert_sys(mount("cgroup2", CGROUP_MOUNT, "cgroup2", 0, NULL));
	defer(unmount, NULL);
}

void remove_cgroup(const char *path)
{
	const char *folder = format(CGROUP_MOUNT "%s", path);

	wait_until(rmdir(folder) == 0 || errno == ENOENT);
}

void enter_cgroup(const char *path)
{
	CLEANUP(close_fd) int fd = open(format(CGROUP_MOUNT "%s/cgroup.procs", path), O_WRONLY);

	assert_sys(write(fd, "0", 1));
}

static void leave_and_remove(void *path)
{
	enter_cgroup("/");
	remove_cgroup(path);
}

const char *make_cgroup(const char *path)
{
	assert_sys(mkdir(format(CGROUP_MOUNT "%s", path), 0755));
	defer(leave_and_remove, format("%s", path));
	return path;
}
