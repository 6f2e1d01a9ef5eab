/*
 * The stock provider rings Soft-RoCE's doorbell by write(). This stands in for libc's to catch it.
 */
#include <dlfcn.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

#include "proto/uverbs.h"
#include "tests/bench/loads/traffic.h"

struct doorbell {
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_post_send command;
};

static ssize_t (*libc_write)(int fd, const void *bytes, size_t size);
static int diverted_fd = -1;
static bool rang;

static __attribute__((constructor)) void find_libc_write(void)
{
	libc_write = dlsym(RTLD_NEXT, "write");
}

static int ring_by_ioctl(int fd, const struct doorbell *doorbell)
{
	struct ib_uverbs_post_send_resp response;
	struct uverbs_call call = { IB_USER_VERBS_CMD_POST_SEND, UVERBS_IN(doorbell->command),
				    UVERBS_OUT(response) };

	rang = true;
	return uverbs_invoke(fd, RDMA_DRIVER_RXE, &call);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
__attribute__((visibility("default"))) ssize_t write(int fd, const void *bytes, size_t size)
{
	if (fd != diverted_fd || size != sizeof(struct doorbell))
		return libc_write(fd, bytes, size);
	return ring_by_ioctl(fd, bytes) < 0 ? -1 : (ssize_t)size;
}

static void *open_link(const struct row *row)
{
	return stock_writes.open(row);
}

static double sample_diverted(void *state, const struct row *row)
{
	const struct link *link = state;

	rang = false;
	diverted_fd = link->qp->context->cmd_fd;

	double figure = traffic_sample(state, row);
	diverted_fd = -1;
	if (!rang)
		fail("%s has no write() doorbell; this row is for Soft-RoCE", row->device);
	return figure;
}

static void close_link(void *state)
{
	stock_writes.close(state);
}

const struct side stock_writes_by_ioctl = { "stock libibverbs, rung by ioctl", open_link,
					    sample_diverted, close_link };
