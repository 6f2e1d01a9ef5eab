/*
 * Commands on a verbs context that another process opened. The kernel refuses write() on such an
 * fd, and takes the same commands by ioctl.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct uverbs_call {
	uint32_t command; /* IB_USER_VERBS_CMD_... */
	const void *in;
	size_t in_size;
	void *out;
	size_t out_size;
	void *driver_out;
	size_t driver_out_size;
};

#define UVERBS_IN(value) .in = &(value), .in_size = sizeof(value)
#define UVERBS_OUT(value) .out = &(value), .out_size = sizeof(value)
#define UVERBS_DRIVER_OUT(value) .driver_out = &(value), .driver_out_size = sizeof(value)

/* `driver` is an RDMA_DRIVER_ value. Returns 0 or a negative errno. */
int uverbs_invoke(int context_fd, uint32_t driver, const struct uverbs_call *call);
/*
 * The same by write(), which only the process that opened the fd may use. GET_CONTEXT needs it:
 * newer kernels take an attribute of that ioctl for a list of fds. The command must have an answer.
 */
int uverbs_write(int context_fd, const struct uverbs_call *call);
/* Lists the handles of one UVERBS_OBJECT_ type, in at most 64 KiB. Returns how many. */
int uverbs_list_handles(int context_fd, uint32_t driver, uint16_t object, uint32_t *handles,
			size_t capacity);
