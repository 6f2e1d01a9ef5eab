#include "proto/uverbs.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>

#include "proto/util.h"

#define ATTRIBUTES_MAX 9
#define WRITTEN_MAX 256

static struct ib_uverbs_attr *add(struct ib_uverbs_ioctl_hdr *header, uint16_t id,
				  const void *pointer, size_t size)
{
	struct ib_uverbs_attr *attribute = &header->attrs[header->num_attrs++];

	*attribute = (struct ib_uverbs_attr){ .attr_id = id,
					      .len = (uint16_t)size,
					      .flags = UVERBS_ATTR_F_MANDATORY,
					      .data = (uintptr_t)pointer };
	return attribute;
}

union request {
	char space[sizeof(struct ib_uverbs_ioctl_hdr) +
		   ATTRIBUTES_MAX * sizeof(struct ib_uverbs_attr)];
	struct ib_uverbs_ioctl_hdr header;
};

/* The kernel reads a short input from the attribute itself, not through a pointer. */
static void add_input(struct ib_uverbs_ioctl_hdr *header, uint16_t id, const void *input,
		      size_t size)
{
	struct ib_uverbs_attr *attribute = add(header, id, input, size);

	if (size <= sizeof(attribute->data)) {
		attribute->data = 0;
		memcpy(&attribute->data, input, size);
	}
}

/* A handle has no size, and travels in the attribute itself, either way. */
static void add_attribute(struct ib_uverbs_ioctl_hdr *header, const struct uverbs_attribute *from)
{
	uint32_t word = (uint32_t)from->value;

	if (from->out && from->size)
		add(header, from->id, from->out, from->size);
	else if (from->size == sizeof(word))
		add_input(header, from->id, &word, sizeof(word));
	else
		add(header, from->id, NULL, from->size)->data = from->value;
}

static int call_method(int context_fd, uint32_t driver, uint16_t object, uint16_t method,
		       struct ib_uverbs_ioctl_hdr *header)
{
	header->object_id = object;
	header->method_id = method;
	header->driver_id = driver;
	header->length = (uint16_t)(sizeof(*header) + header->num_attrs * sizeof(*header->attrs));
	return ioctl(context_fd, RDMA_VERBS_IOCTL, header) < 0 ? -errno : 0;
}

int uverbs_call_method(int context_fd, uint32_t driver, uint16_t object, uint16_t method,
		       const struct uverbs_attribute *attributes, size_t count)
{
	union request request = { 0 };

	if (count > ATTRIBUTES_MAX)
		return -EMSGSIZE;
	for (const struct uverbs_attribute *at = attributes; at < attributes + count; at++)
		add_attribute(&request.header, at);

	int result = call_method(context_fd, driver, object, method, &request.header);
	for (size_t i = 0; i < count && result == 0; i++)
		if (attributes[i].out && !attributes[i].size)
			*(uint32_t *)attributes[i].out = (uint32_t)request.header.attrs[i].data;
	return result;
}

int uverbs_list_handles(int context_fd, uint32_t driver, uint16_t object, uint32_t *handles,
			size_t capacity)
{
	uint32_t count = 0;
	const struct uverbs_attribute attributes[] = {
		UVERBS_CONSTANT(UVERBS_ATTR_INFO_OBJECT_ID, object),
		UVERBS_RESULT(UVERBS_ATTR_INFO_TOTAL_HANDLES, count),
		{ UVERBS_ATTR_INFO_HANDLES_LIST, (uint16_t)(capacity * sizeof(*handles)), 0,
		  handles },
	};
	int result =
		uverbs_call_method(context_fd, driver, UVERBS_OBJECT_DEVICE,
				   UVERBS_METHOD_INFO_HANDLES, attributes, ARRAY_SIZE(attributes));

	return result < 0 ? result : (int)count;
}

int uverbs_invoke(int context_fd, uint32_t driver, const struct uverbs_call *call)
{
	union request request;
	struct ib_uverbs_ioctl_hdr *header = &request.header;

	/* This is rxe's doorbell, so it fills only the attributes that it sends. */
	*header = (struct ib_uverbs_ioctl_hdr){ 0 };
	add(header, UVERBS_ATTR_WRITE_CMD, NULL, sizeof(uint64_t))->data = call->command;
	add_input(header, UVERBS_ATTR_CORE_IN, call->in, call->in_size);
	if (call->driver_in)
		add_input(header, UVERBS_ATTR_UHW_IN, call->driver_in, call->driver_in_size);
	if (call->out)
		add(header, UVERBS_ATTR_CORE_OUT, call->out, call->out_size);
	if (call->driver_out)
		add(header, UVERBS_ATTR_UHW_OUT, call->driver_out, call->driver_out_size);
	return call_method(context_fd, driver, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE,
			   header);
}

int uverbs_dereg_mr_if_same(int context_fd, uint32_t driver, uint32_t handle, uint32_t lkey)
{
	struct ib_uverbs_dereg_mr in = { .mr_handle = handle };
	uint32_t found = 0;
	uint32_t rkey = 0;
	uint64_t length = 0;
	const struct uverbs_attribute attributes[] = {
		UVERBS_HANDLE(UVERBS_ATTR_QUERY_MR_HANDLE, handle),
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_LKEY, found),
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_RKEY, rkey),
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, length),
	};

	if (uverbs_call_method(context_fd, driver, UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR,
			       attributes, ARRAY_SIZE(attributes)) < 0 ||
	    found != lkey)
		return -ENOENT;
	return uverbs_invoke(
		context_fd, driver,
		&(struct uverbs_call){ .command = IB_USER_VERBS_CMD_DEREG_MR, UVERBS_IN(in) });
}

int uverbs_write(int context_fd, const struct uverbs_call *call)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		char in[WRITTEN_MAX];
	} request;
	/* The driver's answer follows the core's, in one buffer that the input's first field names.
	 */
	uint64_t answer[WRITTEN_MAX / sizeof(uint64_t)] = { 0 };
	uint64_t answer_address = (uintptr_t)answer;
	size_t size = sizeof(request.header) + call->in_size + call->driver_in_size;
	size_t answer_size = call->out_size + call->driver_out_size;

	if (size > sizeof(request) || answer_size > sizeof(answer))
		return -EMSGSIZE;
	request.header = (struct ib_uverbs_cmd_hdr){ call->command, (uint16_t)(size / 4),
						     (uint16_t)(answer_size / 4) };
	memcpy(request.in, call->in, call->in_size);
	if (call->driver_in)
		memcpy(request.in + call->in_size, call->driver_in, call->driver_in_size);
	memcpy(request.in, &answer_address, sizeof(answer_address));
	if (write(context_fd, &request, size) < 0)
		return -errno;
	memcpy(call->out, answer, call->out_size);
	if (call->driver_out)
		memcpy(call->driver_out, (char *)answer + call->out_size, call->driver_out_size);
	return 0;
}
