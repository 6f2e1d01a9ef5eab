/* Memory that the daemon shares with one client. */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* Sealed, so that a client cannot make the daemon's mapping fault. NULL with errno on failure. */
static inline void *share_memory(size_t size, int *fd)
{
	*fd = memfd_create("rdmabroker-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*fd < 0 || ftruncate(*fd, (off_t)size) < 0 ||
	    fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return NULL;

	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	return start == MAP_FAILED ? NULL : start;
}
