/* Commands that a direct client gives its context without the daemon. */
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

#include "lib/queues.h"
#include "proto/uverbs.h"
#include "tests/support/support.h"

#define command(pd, name, ...)                                                                     \
	assert_int_equal(                                                                          \
		uverbs_invoke(context_fd(pd), RDMA_DRIVER_RXE,                                     \
			      &(struct uverbs_call){ IB_USER_VERBS_CMD_##name, __VA_ARGS__ }),     \
		0)

static inline int context_fd(struct ibv_pd *pd)
{
	return container_of(pd, struct device, pd)->fd;
}
