#include "daemon/device/direct/commands.h"

#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>

#include "daemon/device/direct/generations.h"

/* The kernel refuses to destroy an object while a client's command is using it. */
#define BUSY_RETRIES 200
#define BUSY_PAUSE_US 5000
/* A client can keep any number busy for good, so one vain wait rules out others for this long. */
#define NO_WAIT_MS 60000

#define command(context, name, ...)                                                                \
	uverbs_invoke((context)->fd, (context)->backend->driver_id,                                \
		      &(struct uverbs_call){ .command = IB_USER_VERBS_CMD_##name, __VA_ARGS__ })

#define is_stale(context, object)                                                                  \
	generation_is_past(context, (object)->handle, (object)->generation)

#define WITH_DRIVER(part)                                                                          \
	.driver_in = (part)->driver_in, .driver_in_size = (part)->driver_in_size,                  \
	.driver_out = (part)->driver_out, .driver_out_size = (part)->driver_out_size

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

static int destroy_with(struct dev_context *context, const struct uverbs_call *call)
{
	for (unsigned int tries = 0;; tries++) {
		int result = uverbs_invoke(context->fd, context->backend->driver_id, call);

		if (result != -EBUSY || !waits_if_busy(context, tries))
			return is_gone(context, result) ? 0 : result;
		usleep(BUSY_PAUSE_US);
	}
}

#define destroy(context, object, name, ...)                                                        \
	(is_stale(context, object)                                                                 \
		 ? 0                                                                               \
		 : destroy_with(context,                                                           \
				&(struct uverbs_call){ .command = IB_USER_VERBS_CMD_##name,        \
						       __VA_ARGS__ }))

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
		[HANDLE_PD] = UVERBS_OBJECT_PD,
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

int direct_create_cq(struct dev_client *client, struct dev_cq *cq, const struct uverbs_call *driver)
{
	struct ib_uverbs_create_comp_channel open_channel = { 0 };
	struct ib_uverbs_create_comp_channel_resp channel = { 0 };
	int result = command(client->context, CREATE_COMP_CHANNEL, UVERBS_IN(open_channel),
			     UVERBS_OUT(channel));

	if (result < 0)
		return result;

	CLEANUP(close_fd) int notify_fd = (int)channel.fd;
	struct ib_uverbs_create_cq in = {
		.user_handle = cq->id,
		.cqe = cq->entries,
		.comp_channel = notify_fd,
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

int direct_destroy_cq(struct dev_client *client, struct dev_cq *cq)
{
	struct ib_uverbs_destroy_cq in = { .cq_handle = cq->handle };
	struct ib_uverbs_destroy_cq_resp out;

	return destroy(client->context, cq, DESTROY_CQ, UVERBS_IN(in), UVERBS_OUT(out));
}

int direct_create_qp(struct dev_client *client, struct dev_qp *qp, const struct uverbs_call *driver)
{
	struct ib_uverbs_create_qp in = {
		.user_handle = qp->id,
		.pd_handle = qp->pd->handle,
		.send_cq_handle = qp->send_cq->handle,
		.recv_cq_handle = qp->recv_cq->handle,
		.max_send_wr = qp->cap.max_send_wr,
		.max_recv_wr = qp->cap.max_recv_wr,
		.max_send_sge = qp->cap.max_send_sge,
		.max_recv_sge = qp->cap.max_recv_sge,
		.max_inline_data = qp->cap.max_inline_data,
		.sq_sig_all = qp->signal_all,
		.qp_type = IBV_QPT_RC,
	};
	struct ib_uverbs_create_qp_resp out = { 0 };

	if (is_stale(client->context, qp->pd) || is_stale(client->context, qp->send_cq) ||
	    is_stale(client->context, qp->recv_cq))
		return -ENOENT;

	int result = command(client->context, CREATE_QP, UVERBS_IN(in), UVERBS_OUT(out),
			     WITH_DRIVER(driver));

	if (result < 0)
		return result;
	qp->handle = out.qp_handle;
	qp->generation = generation_next(client->context, qp->handle);
	qp->qpn = out.qpn;
	qp->cap = (struct ibv_qp_cap){ out.max_send_wr, out.max_recv_wr, out.max_send_sge,
				       out.max_recv_sge, out.max_inline_data };
	return 0;
}

int direct_destroy_qp(struct dev_client *client, struct dev_qp *qp)
{
	struct ib_uverbs_destroy_qp in = { .qp_handle = qp->handle };
	struct ib_uverbs_destroy_qp_resp out;

	return destroy(client->context, qp, DESTROY_QP, UVERBS_IN(in), UVERBS_OUT(out));
}

static struct ib_uverbs_qp_dest destination(const struct ibv_ah_attr *address)
{
	struct ib_uverbs_qp_dest dest = {
		.flow_label = address->grh.flow_label,
		.dlid = address->dlid,
		.sgid_index = address->grh.sgid_index,
		.hop_limit = address->grh.hop_limit,
		.traffic_class = address->grh.traffic_class,
		.sl = address->sl,
		.src_path_bits = address->src_path_bits,
		.static_rate = address->static_rate,
		.is_global = address->is_global,
		.port_num = address->port_num,
	};

	memcpy(dest.dgid, address->grh.dgid.raw, sizeof(dest.dgid));
	return dest;
}

int direct_modify_qp(struct dev_client *client, struct dev_qp *qp, const struct ibv_qp_attr *attr,
		     int mask)
{
	struct ib_uverbs_modify_qp in = {
		.dest = destination(&attr->ah_attr),
		.alt_dest = destination(&attr->alt_ah_attr),
		.qp_handle = qp->handle,
		.attr_mask = (uint32_t)mask,
		.qkey = attr->qkey,
		.rq_psn = attr->rq_psn,
		.sq_psn = attr->sq_psn,
		.dest_qp_num = attr->dest_qp_num,
		.qp_access_flags = attr->qp_access_flags,
		.pkey_index = attr->pkey_index,
		.alt_pkey_index = attr->alt_pkey_index,
		.qp_state = (uint8_t)attr->qp_state,
		.cur_qp_state = (uint8_t)attr->cur_qp_state,
		.path_mtu = (uint8_t)attr->path_mtu,
		.path_mig_state = (uint8_t)attr->path_mig_state,
		.en_sqd_async_notify = attr->en_sqd_async_notify,
		.max_rd_atomic = attr->max_rd_atomic,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
		.min_rnr_timer = attr->min_rnr_timer,
		.port_num = attr->port_num,
		.timeout = attr->timeout,
		.retry_cnt = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
		.alt_port_num = attr->alt_port_num,
		.alt_timeout = attr->alt_timeout,
	};

	if (is_stale(client->context, qp))
		return -ENOENT;
	return command(client->context, MODIFY_QP, UVERBS_IN(in));
}

int direct_query_qp_state(struct dev_client *client, struct dev_qp *qp, enum ibv_qp_state *state)
{
	struct ib_uverbs_query_qp in = { .qp_handle = qp->handle, .attr_mask = IBV_QP_STATE };
	struct ib_uverbs_query_qp_resp out = { 0 };

	if (is_stale(client->context, qp))
		return -ENOENT;

	int result = command(client->context, QUERY_QP, UVERBS_IN(in), UVERBS_OUT(out));

	if (result == 0)
		*state = (enum ibv_qp_state)MIN(out.qp_state, IBV_QPS_ERR);
	return result;
}
