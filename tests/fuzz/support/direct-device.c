/*
 * A context is a memfd. Byte N holds the kind of the object with handle N, plus 1, and byte
 * HANDLES + N a QP's state, or the length of an MR that a client has made. It is a failure to use a
 * handle that is not there, or to leave one.
 */
#include "tests/fuzz/support/direct-device.h"

#include <sys/eventfd.h>

#include "tests/fuzz/support/files.h"
#include "tests/fuzz/support/fuzz.h"

#define HANDLES 32U

static uint8_t peek(const struct dev_context *context, uint32_t at)
{
	uint8_t byte = 0;

	require(pread(context->fd, &byte, 1, at) == 1);
	return byte;
}

static int poke(const struct dev_context *context, uint32_t at, unsigned int value)
{
	require(pwrite(context->fd, &(uint8_t){ (uint8_t)value }, 1, at) == 1);
	return 0;
}

static int make(struct dev_context *context, enum handle_kind kind, uint32_t *handle)
{
	for (*handle = 0; *handle < HANDLES; ++*handle)
		if (!peek(context, *handle))
			return poke(context, *handle, kind + 1);
	return -ENOSPC;
}

static uint32_t checked(struct dev_context *context, enum handle_kind kind, uint32_t handle)
{
	require(handle < HANDLES && peek(context, handle) == kind + 1);
	return handle;
}

static int list_handles(struct dev_context *context, enum handle_kind kind, uint32_t *handles,
			size_t capacity)
{
	uint8_t kinds[HANDLES];
	int count = 0;

	require(pread(context->fd, kinds, HANDLES, 0) == HANDLES);
	for (uint32_t handle = 0; handle < HANDLES; handle++)
		if (kinds[handle] == kind + 1)
			handles[count++] = handle;
	return count;
}

static int open_context(struct dev_context *context)
{
	context->fd = file_open(NULL);
	context->event_fd = eventfd(0, EFD_CLOEXEC);
	return 0;
}

static void close_context(struct dev_context *context)
{
	uint32_t left[HANDLES];

	for (enum handle_kind kind = 0; kind < HANDLE_KINDS; kind++)
		require(list_handles(context, kind, left, HANDLES) == 0);
	close_fd(&context->fd);
	close_fd(&context->event_fd);
}

static int attach(struct dev_client *client)
{
	client->fd = client->context->fd;
	return 0;
}

static void detach(struct dev_client *client)
{
}

static int next_event(struct dev_context *context, struct dev_event *event)
{
	return -EIO;
}

static int alloc_pd(struct dev_context *context, struct dev_pd *pd)
{
	return make(context, HANDLE_PD, &pd->handle);
}

static int dealloc_pd(struct dev_context *context, struct dev_pd *pd)
{
	return poke(context, checked(context, HANDLE_PD, pd->handle), 0);
}

static int move_mr(struct dev_context *context, struct dev_mr *mr, const struct dev_pd *pd)
{
	checked(context, HANDLE_PD, pd->handle);
	checked(context, HANDLE_MR, mr->handle);
	return 0;
}

static int reg_mr(struct dev_context *context, const struct dev_pd *pd, void *start,
		  uint64_t length, uint64_t iova, uint32_t access, struct dev_mr *mr)
{
	checked(context, HANDLE_PD, pd->handle);

	int result = make(context, HANDLE_MR, &mr->handle);

	mr->lkey = mr->rkey = mr->handle + 1;
	return result < 0 ? result : poke(context, HANDLES + mr->handle, 0);
}

static int query_mr(struct dev_context *context, struct dev_own_mr *own)
{
	if (own->mr.handle >= HANDLES || peek(context, own->mr.handle) != HANDLE_MR + 1)
		return -ENOENT;
	own->mr.lkey = own->mr.rkey = own->mr.handle + 1;
	own->length = peek(context, HANDLES + own->mr.handle);
	return 0;
}

static void adopt_mr(struct dev_context *context, struct dev_mr *mr)
{
	checked(context, HANDLE_MR, mr->handle);
}

static int dereg_mr(struct dev_context *context, struct dev_mr *mr)
{
	return poke(context, checked(context, HANDLE_MR, mr->handle), 0);
}

static int alloc_mw(struct dev_context *context, struct dev_mw *mw)
{
	return make(context, HANDLE_MW, &mw->handle);
}

static int dealloc_mw(struct dev_context *context, struct dev_mw *mw)
{
	return poke(context, checked(context, HANDLE_MW, mw->handle), 0);
}

static int create_cq(struct dev_client *client, struct dev_cq *cq)
{
	int result = make(client->context, HANDLE_CQ, &cq->handle);

	if (result == 0)
		cq->notify_fd = eventfd(0, EFD_CLOEXEC);
	return result;
}

static int destroy_cq(struct dev_client *client, struct dev_cq *cq)
{
	return poke(client->context, checked(client->context, HANDLE_CQ, cq->handle), 0);
}

static int create_qp(struct dev_client *client, struct dev_qp *qp)
{
	checked(client->context, HANDLE_PD, qp->pd->handle);

	int result = make(client->context, HANDLE_QP, &qp->handle);

	qp->qpn = qp->handle + 1;
	return result < 0 ? result : poke(client->context, HANDLES + qp->handle, IBV_QPS_RESET);
}

static int destroy_qp(struct dev_client *client, struct dev_qp *qp)
{
	return poke(client->context, checked(client->context, HANDLE_QP, qp->handle), 0);
}

static int modify_qp(struct dev_client *client, struct dev_qp *qp, const struct ibv_qp_attr *attr,
		     int mask)
{
	uint32_t at = HANDLES + checked(client->context, HANDLE_QP, qp->handle);

	return mask & IBV_QP_STATE ? poke(client->context, at, attr->qp_state) : 0;
}

static int query_qp_state(struct dev_client *client, struct dev_qp *qp, enum ibv_qp_state *state)
{
	uint32_t at = HANDLES + checked(client->context, HANDLE_QP, qp->handle);

	*state = peek(client->context, at) % (IBV_QPS_ERR + 1);
	return 0;
}

static int create_srq(struct dev_client *client, struct dev_srq *srq)
{
	return make(client->context, HANDLE_SRQ, &srq->handle);
}

static int destroy_srq(struct dev_client *client, struct dev_srq *srq)
{
	return poke(client->context, checked(client->context, HANDLE_SRQ, srq->handle), 0);
}

static int arm_srq(struct dev_client *client, struct dev_srq *srq, uint32_t limit)
{
	checked(client->context, HANDLE_SRQ, srq->handle);
	return 0;
}

static int query_srq_limit(struct dev_client *client, struct dev_srq *srq, uint32_t *limit)
{
	*limit = 0;
	return arm_srq(client, srq, 0);
}

static int create_ah(struct dev_client *client, struct dev_ah *ah)
{
	return make(client->context, HANDLE_AH, &ah->handle);
}

static int destroy_ah(struct dev_client *client, struct dev_ah *ah)
{
	return poke(client->context, checked(client->context, HANDLE_AH, ah->handle), 0);
}

static int change_group(struct dev_client *client, struct dev_qp *qp, const union ibv_gid *gid,
			uint16_t lid)
{
	checked(client->context, HANDLE_QP, qp->handle);
	return 0;
}

const struct backend direct_backend = {
	.name = "rxe",
	.datapath = RBK_DATAPATH_DIRECT,
	.features = RBK_FEATURE_SRQ | RBK_FEATURE_UC | RBK_FEATURE_UD | RBK_FEATURE_MULTICAST,
	.open = open_context,
	.close = close_context,
	.survives_restart = true,
	.list_handles = list_handles,
	.attach = attach,
	.detach = detach,
	.next_event = next_event,
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	.reg_mr = reg_mr,
	.move_mr = move_mr,
	.dereg_mr = dereg_mr,
	.query_mr = query_mr,
	.adopt_mr = adopt_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.modify_qp = modify_qp,
	.query_qp_state = query_qp_state,
	.create_srq = create_srq,
	.destroy_srq = destroy_srq,
	.arm_srq = arm_srq,
	.query_srq_limit = query_srq_limit,
	.create_ah = create_ah,
	.destroy_ah = destroy_ah,
	.attach_mcast = change_group,
	.detach_mcast = change_group,
};
