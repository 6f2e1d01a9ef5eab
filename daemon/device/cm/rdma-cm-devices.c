/*
 * librdmacm opens a context on each device that it meets, which holds up the device's removal. It
 * has no call to close one. It does so itself when it lists the devices, but not if none is left.
 */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "daemon/device/cm/rdma-cm.h"

static bool host_has_no_device(void)
{
	int count = -1;
	struct ibv_device **list = ibv_get_device_list(&count);

	if (list)
		ibv_free_device_list(list);
	return list && count == 0;
}

static bool belongs_to_a_context(DIR *fds, const char *name)
{
	char target[64] = "";

	return readlinkat(dirfd(fds), name, target, sizeof(target) - 1) > 0 &&
	       (strstr(target, "/dev/infiniband/uverbs") == target ||
		strcmp(target, "anon_inode:[infinibandevent]") == 0);
}

/* The numbers stay taken, for librdmacm to close when it next sees a device. */
static void cut_off_contexts(void)
{
	CLEANUP(close_fd) int blank = open("/", O_PATH | O_CLOEXEC);
	DIR *fds = blank < 0 ? NULL : opendir("/proc/self/fd");

	if (!fds)
		return;
	for (const struct dirent *entry; (entry = readdir(fds));)
		if (belongs_to_a_context(fds, entry->d_name))
			dup3(blank, (int)strtol(entry->d_name, NULL, 10), O_CLOEXEC);
	closedir(fds);
}

void rdma_cm_forget_removed(bool daemon_has_contexts)
{
	if (!rdma_cm_in_use)
		return;

	struct ibv_context **present = rdma_get_devices(NULL);
	if (present)
		rdma_free_devices(present);
	else if (!daemon_has_contexts && host_has_no_device())
		cut_off_contexts();
}
