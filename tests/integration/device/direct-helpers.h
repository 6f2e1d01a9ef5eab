/* Commands that a direct client gives its context without the daemon. */
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

#include "lib/queue/queues.h"
#include "proto/uverbs.h"
#include "tests/support/support.h"

#define command(pd, name, ...)                                                                     \
	do {                                                                                       \
		CLEANUP(close_fd) int fd_ = copy_context_fd(pd);                                   \
		assert_int_equal(                                                                  \
			uverbs_invoke(                                                             \
				fd_, driver_is("rxe") ? RDMA_DRIVER_RXE : RDMA_DRIVER_MLX5,        \
				&(struct uverbs_call){ IB_USER_VERBS_CMD_##name, __VA_ARGS__ }),   \
			0);                                                                        \
	} while (0)

static inline int context_fd(struct ibv_pd *pd)
{
	return pd_of(pd)->device->fd;
}

/* On mlx5 the library closes it, which does not stop a client that speaks the protocol. */
static inline int copy_context_fd(struct ibv_pd *pd)
{
	if (context_fd(pd) >= 0)
		return assert_sys(dup(context_fd(pd)));

	const struct transport *transport = &pd_of(pd)->device->session->transport;
	struct raw raw = { .fd = transport->socket, .last_id = UINT32_MAX };
	Rbk__Request *request = REQUEST(OPEN_DEVICE, open_device, MESSAGE(OpenDevice, open_device));

	request->epoch = transport->epoch;
	assert_reply(raw_call(&raw, request), DEVICE);
	return raw.fds.fd[0];
}
