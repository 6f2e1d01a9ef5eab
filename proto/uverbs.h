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
	const void *driver_in;
	size_t driver_in_size;
	void *driver_out;
	size_t driver_out_size;
};

#define UVERBS_IN(value) .in = &(value), .in_size = sizeof(value)
#define UVERBS_OUT(value) .out = &(value), .out_size = sizeof(value)
#define UVERBS_DRIVER_IN(value) .driver_in = &(value), .driver_in_size = sizeof(value)
#define UVERBS_DRIVER_OUT(value) .driver_out = &(value), .driver_out_size = sizeof(value)

/* `driver` is an RDMA_DRIVER_ value. Returns 0 or a negative errno. */
int uverbs_invoke(int context_fd, uint32_t driver, const struct uverbs_call *call);
/*
 * The same by write(), which only the process that opened the fd may use. GET_CONTEXT needs it:
 * newer kernels take an attribute of that ioctl for a list of fds. The command must have an answer.
 */
int uverbs_write(int context_fd, const struct uverbs_call *call);
/* One attribute of an ioctl method: a constant if it has no `out`. */
struct uverbs_attribute {
	uint16_t id;
	uint16_t size;
	uint64_t value;
	void *out;
};

#define UVERBS_CONSTANT(id, value) { id, sizeof(uint64_t), value, NULL }
#define UVERBS_WORD(id, value) { id, sizeof(uint32_t), value, NULL }
#define UVERBS_HANDLE(id, handle) { id, 0, handle, NULL }
#define UVERBS_NEW_HANDLE(id) { id, 0, 0, NULL }
#define UVERBS_NEW_HANDLE_IN(id, variable) { id, 0, 0, &(variable) }
#define UVERBS_RESULT(id, variable) { id, sizeof(variable), 0, &(variable) }

/* Calls a method with up to 9 attributes. */
int uverbs_call_method(int context_fd, uint32_t driver, uint16_t object, uint16_t method,
		       const struct uverbs_attribute *attributes, size_t count);
/* Lists the handles of one UVERBS_OBJECT_ type, in at most 64 KiB. Returns how many. */
int uverbs_list_handles(int context_fd, uint32_t driver, uint16_t object, uint32_t *handles,
			size_t capacity);
/* The kernel gives a handle out again, so the key tells whether it is still that MR's: or -ENOENT.
 */
int uverbs_dereg_mr_if_same(int context_fd, uint32_t driver, uint32_t handle, uint32_t lkey);
