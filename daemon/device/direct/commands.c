#include "daemon/device/direct/commands.h"

#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "daemon/device/direct/invoke.h"

/* The kernel refuses to destroy an object while a client's command is using it. */
#define BUSY_RETRIES 200
#define BUSY_PAUSE_US 5000
/* A client can keep any number busy for good, so one vain wait rules out others for this long. */
#define NO_WAIT_MS 60000

static bool waits_if_busy(struct dev_context *context, unsigned int tries)
{
	uint64_t gave_up_ms = context->gave_up_ms;

	if (gave_up_ms && monotonic_ms() - gave_up_ms < NO_WAIT_MS)
		return false;
	if (tries < BUSY_RETRIES)
		return true;
	context->gave_up_ms = monotonic_ms();
	return false;
}

/* A client may have destroyed it already, and the kernel has if it has let go of the device. */
static bool is_gone(const struct dev_context *context, int result)
{
	return result == -ENOENT || (result == -EIO && context->device && context->device->failed);
}

int direct_destroy(struct dev_context *context, const struct uverbs_call *call)
{
	for (unsigned int tries = 0;; tries++) {
		int result = uverbs_invoke(context->fd, context->backend->driver_id, call);

		if (result != -EBUSY || !waits_if_busy(context, tries))
			return is_gone(context, result) ? 0 : result;
		usleep(BUSY_PAUSE_US);
	}
}

void direct_close(struct dev_context *context)
{
	close_fd(&context->event_fd);
	close_fd(&context->fd);
	generations_free(context);
}

int direct_open(struct dev_context *context, const struct uverbs_call *driver)
{
	struct ib_uverbs_get_context get = { 0 };
	struct ib_uverbs_get_context_resp got = { 0 };
	char path[IBV_SYSFS_NAME_MAX + 32];

	snprintf(path, sizeof(path), "/dev/infiniband/%s",
		 context->device->verbs->device->dev_name);
	context->fd = open(path, O_RDWR | O_CLOEXEC);
	if (context->fd < 0)
		return -errno;

	int result = uverbs_write(context->fd,
				  &(struct uverbs_call){ .command = IB_USER_VERBS_CMD_GET_CONTEXT,
							 UVERBS_IN(get),
							 UVERBS_OUT(got),
							 WITH_DRIVER(driver) });
	if (result == 0) {
		context->event_fd = (int)got.async_fd;
		result = fcntl(context->event_fd, F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
	}
	if (result < 0)
		direct_close(context);
	return result;
}

int direct_list_handles(struct dev_context *context, enum handle_kind kind, uint32_t *handles,
			size_t capacity)
{
	static const uint16_t objects[] = {
		[HANDLE_MW] = UVERBS_OBJECT_MW, [HANDLE_QP] = UVERBS_OBJECT_QP,
		[HANDLE_CQ] = UVERBS_OBJECT_CQ, [HANDLE_MR] = UVERBS_OBJECT_MR,
		[HANDLE_PD] = UVERBS_OBJECT_PD, [HANDLE_SRQ] = UVERBS_OBJECT_SRQ,
		[HANDLE_AH] = UVERBS_OBJECT_AH,
	};

	return uverbs_list_handles(context->fd, context->backend->driver_id, objects[kind], handles,
				   capacity);
}

int direct_attach(struct dev_client *client)
{
	client->fd = client->context->fd;
	return 0;
}

void direct_detach(struct dev_client *client)
{
	client->fd = -1;
}

int direct_next_event(struct dev_context *context, struct dev_event *event)
{
	struct ib_uverbs_async_event_desc kernel;
	ssize_t length = read(context->event_fd, &kernel, sizeof(kernel));

	if (length != sizeof(kernel))
		return length < 0 ? -errno : -EIO;
	*event = (struct dev_event){ (enum ibv_event_type)kernel.event_type, kernel.element };
	return 0;
}

int direct_alloc_pd(struct dev_context *context, struct dev_pd *pd)
{
	struct ib_uverbs_alloc_pd in = { 0 };
	struct ib_uverbs_alloc_pd_resp out = { 0 };
	/* mlx5 writes an answer of its own, whether or not there is room for one. */
	uint64_t ignored;
	int result = command(context, ALLOC_PD, UVERBS_IN(in), UVERBS_OUT(out),
			     UVERBS_DRIVER_OUT(ignored));

	pd->handle = out.pd_handle;
	if (result == 0)
		pd->generation = generation_next(context, pd->handle);
	return result;
}

int direct_dealloc_pd(struct dev_context *context, struct dev_pd *pd)
{
	struct ib_uverbs_dealloc_pd in = { .pd_handle = pd->handle };

	return destroy(context, pd, DEALLOC_PD, UVERBS_IN(in));
}

int direct_reg_mr(struct dev_context *context, const struct dev_pd *pd, void *start,
		  uint64_t length, uint64_t iova, uint32_t access, struct dev_mr *mr)
{
	struct ib_uverbs_reg_mr in = {
		.start = (uintptr_t)start,
		.length = length,
		.hca_va = iova,
		.pd_handle = pd->handle,
		.access_flags = access,
	};
	struct ib_uverbs_reg_mr_resp out = { 0 };
	int result = is_stale(context, pd)
			     ? -ENOENT
			     : command(context, REG_MR, UVERBS_IN(in), UVERBS_OUT(out));

	*mr = (struct dev_mr){ .handle = out.mr_handle, .lkey = out.lkey, .rkey = out.rkey };
	if (result == 0)
		mr->generation = generation_next(context, mr->handle);
	return result;
}

int direct_reg_dmabuf(struct dev_context *context, const struct dev_pd *pd,
		      const struct dev_dmabuf *range, uint32_t access, struct dev_mr *mr)
{
	const struct uverbs_attribute attributes[] = {
		UVERBS_NEW_HANDLE_IN(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, mr->handle),
		UVERBS_HANDLE(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, pd->handle),
		UVERBS_CONSTANT(UVERBS_ATTR_REG_DMABUF_MR_OFFSET, range->offset),
		UVERBS_CONSTANT(UVERBS_ATTR_REG_DMABUF_MR_LENGTH, range->length),
		UVERBS_CONSTANT(UVERBS_ATTR_REG_DMABUF_MR_IOVA, range->iova),
		UVERBS_WORD(UVERBS_ATTR_REG_DMABUF_MR_FD, (uint32_t)range->fd),
		UVERBS_WORD(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, access),
		UVERBS_RESULT(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, mr->lkey),
		UVERBS_RESULT(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, mr->rkey),
	};
	int result = is_stale(context, pd)
			     ? -ENOENT
			     : uverbs_call_method(context->fd, context->backend->driver_id,
						  UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR,
						  attributes, ARRAY_SIZE(attributes));

	if (result == 0)
		mr->generation = generation_next(context, mr->handle);
	return result;
}

int direct_move_mr(struct dev_context *context, struct dev_mr *mr, const struct dev_pd *pd)
{
	struct ib_uverbs_rereg_mr in = { .mr_handle = mr->handle,
					 .flags = IBV_REREG_MR_CHANGE_PD,
					 .pd_handle = pd->handle };
	struct ib_uverbs_rereg_mr_resp out = { 0 };
	int result = is_stale(context, mr) || is_stale(context, pd)
			     ? -ENOENT
			     : command(context, REREG_MR, UVERBS_IN(in), UVERBS_OUT(out));

	if (result < 0)
		return result;
	mr->lkey = out.lkey;
	mr->rkey = out.rkey;
	return 0;
}

int direct_dereg_mr(struct dev_context *context, struct dev_mr *mr)
{
	struct ib_uverbs_dereg_mr in = { .mr_handle = mr->handle };

	return destroy(context, mr, DEREG_MR, UVERBS_IN(in));
}

int direct_query_mr(struct dev_context *context, struct dev_own_mr *own)
{
	const struct uverbs_attribute attributes[] = {
		{ UVERBS_ATTR_QUERY_MR_HANDLE, 0, own->mr.handle, NULL },
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_LKEY, own->mr.lkey),
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_RKEY, own->mr.rkey),
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, own->length),
		UVERBS_RESULT(UVERBS_ATTR_QUERY_MR_RESP_IOVA, own->iova),
	};

	return uverbs_call_method(context->fd, context->backend->driver_id, UVERBS_OBJECT_MR,
				  UVERBS_METHOD_QUERY_MR, attributes, ARRAY_SIZE(attributes));
}

void direct_adopt_mr(struct dev_context *context, struct dev_mr *mr)
{
	mr->generation = generation_next(context, mr->handle);
}

int direct_alloc_mw(struct dev_context *context, struct dev_mw *mw)
{
	struct ib_uverbs_alloc_mw in = { .pd_handle = mw->pd->handle,
					 .mw_type = (uint8_t)mw->type };
	struct ib_uverbs_alloc_mw_resp out = { 0 };
	int result = is_stale(context, mw->pd)
			     ? -ENOENT
			     : command(context, ALLOC_MW, UVERBS_IN(in), UVERBS_OUT(out));

	mw->handle = out.mw_handle;
	mw->rkey = out.rkey;
	if (result == 0)
		mw->generation = generation_next(context, mw->handle);
	return result;
}

int direct_dealloc_mw(struct dev_context *context, struct dev_mw *mw)
{
	struct ib_uverbs_dealloc_mw in = { .mw_handle = mw->handle };

	return destroy(context, mw, DEALLOC_MW, UVERBS_IN(in));
}

int direct_create_channel(struct dev_client *client, struct dev_channel *channel)
{
	struct ib_uverbs_create_comp_channel in = { 0 };
	struct ib_uverbs_create_comp_channel_resp out = { 0 };
	int result = command(client->context, CREATE_COMP_CHANNEL, UVERBS_IN(in), UVERBS_OUT(out));

	if (result == 0)
		channel->fd = (int)out.fd;
	return result;
}

int direct_create_cq(struct dev_client *client, struct dev_cq *cq, const struct uverbs_call *driver)
{
	struct dev_channel own = { .fd = -1 };
	int result = cq->channel ? 0 : direct_create_channel(client, &own);

	if (result < 0)
		return result;

	CLEANUP(close_fd) int notify_fd = own.fd;
	/* The kernel refuses a client's fd unless it is a channel of this context. */
	struct ib_uverbs_create_cq in = {
		.user_handle = cq->id,
		.cqe = cq->entries,
		.comp_vector = cq->vector,
		.comp_channel = cq->channel ? cq->channel_fd : notify_fd,
	};
	struct ib_uverbs_create_cq_resp out = { 0 };

	result = command(client->context, CREATE_CQ, UVERBS_IN(in), UVERBS_OUT(out),
			 WITH_DRIVER(driver));
	if (result < 0)
		return result;
	cq->handle = out.cq_handle;
	cq->generation = generation_next(client->context, cq->handle);
	cq->entries = out.cqe;
	cq->notify_fd = take_fd(&notify_fd);
	return 0;
}

int direct_resize_cq(struct dev_client *client, struct dev_cq *cq, const struct uverbs_call *driver)
{
	struct ib_uverbs_resize_cq in = { .cq_handle = cq->handle, .cqe = cq->entries };
	struct ib_uverbs_resize_cq_resp out = { 0 };
	int result = is_stale(client->context, cq)
			     ? -ENOENT
			     : command(client->context, RESIZE_CQ, UVERBS_IN(in), UVERBS_OUT(out),
				       WITH_DRIVER(driver));

	if (result == 0)
		cq->entries = out.cqe;
	return result;
}

int direct_destroy_cq(struct dev_client *client, struct dev_cq *cq)
{
	struct ib_uverbs_destroy_cq in = { .cq_handle = cq->handle };
	struct ib_uverbs_destroy_cq_resp out;

	return destroy(client->context, cq, DESTROY_CQ, UVERBS_IN(in), UVERBS_OUT(out));
}
