/* Finding and querying the kernel's RDMA devices, through libibverbs. */
#pragma once

#include "daemon/device/device.h"

/* It changes the environment, so it comes before any thread is started. */
int adapters_prepare(void);
/* NULL past the last. */
const struct backend *adapters_direct_backend(size_t index);
/* Lists the device of that name, or with a NULL name every usable one. */
int adapters_open(const char *name, struct error *error);

/* Libibverbs reports failure as an errno, a negative errno, or -1 with errno set. */
static inline int verbs_result(int result)
{
	if (result == -1)
		return errno ? -errno : -EIO;
	return result > 0 ? -result : result;
}

/* For its calls that return NULL, some of which leave errno alone. */
static inline int verbs_null_result(void)
{
	return errno ? -errno : -EIO;
}
