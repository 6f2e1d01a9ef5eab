#include "proto/uverbs.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>

#define ATTRIBUTES_MAX 4

static struct ib_uverbs_attr *add(struct ib_uverbs_ioctl_hdr *header, uint16_t id,
				  const void *pointer, size_t size)
{
	struct ib_uverbs_attr *attribute = &header->attrs[header->num_attrs++];

	attribute->attr_id = id;
	attribute->len = (uint16_t)size;
	attribute->flags = UVERBS_ATTR_F_MANDATORY;
	attribute->data = (uintptr_t)pointer;
	return attribute;
}

int uverbs_invoke(int context_fd, uint32_t driver, const struct uverbs_call *call)
{
	union {
		struct ib_uverbs_ioctl_hdr header;
		char space[sizeof(struct ib_uverbs_ioctl_hdr) +
			   ATTRIBUTES_MAX * sizeof(struct ib_uverbs_attr)];
	} request = { .space = { 0 } };
	struct ib_uverbs_ioctl_hdr *header = &request.header;

	header->object_id = UVERBS_OBJECT_DEVICE;
	header->method_id = UVERBS_METHOD_INVOKE_WRITE;
	header->driver_id = driver;
	add(header, UVERBS_ATTR_WRITE_CMD, NULL, sizeof(uint64_t))->data = call->command;

	struct ib_uverbs_attr *in = add(header, UVERBS_ATTR_CORE_IN, call->in, call->in_size);
	/* The kernel reads a short input from the attribute itself, not through a pointer. */
	if (call->in_size <= sizeof(in->data)) {
		in->data = 0;
		memcpy(&in->data, call->in, call->in_size);
	}
	if (call->out)
		add(header, UVERBS_ATTR_CORE_OUT, call->out, call->out_size);
	if (call->driver_out)
		add(header, UVERBS_ATTR_UHW_OUT, call->driver_out, call->driver_out_size);
	header->length = (uint16_t)(sizeof(*header) + header->num_attrs * sizeof(*in));
	return ioctl(context_fd, RDMA_VERBS_IOCTL, header) < 0 ? -errno : 0;
}
