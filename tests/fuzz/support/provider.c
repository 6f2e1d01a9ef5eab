#include "tests/fuzz/support/provider.h"

#include <infiniband/verbs.h>
#include <string.h>
#include <sys/eventfd.h>

#include "tests/fuzz/support/fuzz.h"

#define QPS_MAX 10
#define DEPTH_MAX 128
#define KEY_BITS 8
#define STACK_SIZE (512 * KIB)

/* The relay gives each QP and each SRQ a CQ of its own. */
struct cq {
	struct ibv_cq verbs;
	struct qp *qp;
	bool armed;
	bool has_event;
	int count;
	struct ibv_wc completions[DEPTH_MAX];
};

struct receives {
	uint32_t count;
	uint64_t ids[DEPTH_MAX];
};

struct srq {
	struct ibv_srq verbs;
	struct ibv_srq_attr attr;
	struct receives receives;
};

struct qp {
	struct ibv_qp verbs;
	struct ibv_qp_cap cap;
	uint32_t peer;
	/* Sends take room until a completion, of theirs or of a later one, has been polled. */
	uint32_t sends_posted;
	uint32_t sends_freed;
	struct receives receives;
};

static struct qp *qps[QPS_MAX];
static struct cq *cqs[QPS_MAX + 1];
static struct ibv_pd *window_owners[32]; /* by the index of their key */
static uint32_t last_key;
static unsigned int failure_period;
static unsigned int requests;

void provider_fail_every(unsigned int period)
{
	failure_period = period;
	requests = last_key = 0;
}

/* The vendor's error carries how many sends the completion frees. */
static void complete(struct qp *qp, uint64_t id, enum ibv_wc_status status, uint32_t frees)
{
	struct cq *cq =
		container_of(frees ? qp->verbs.send_cq : qp->verbs.recv_cq, struct cq, verbs);

	require(cq->count < cq->verbs.cqe);
	cq->completions[cq->count++] = (struct ibv_wc){
		.wr_id = id, .status = status, .vendor_err = frees, .qp_num = qp->verbs.qp_num
	};
	if (cq->armed)
		eventfd_write(cq->verbs.channel->fd, 1);
	cq->has_event |= cq->armed;
	cq->armed = false;
}

static struct receives *receives_of(struct qp *qp)
{
	return qp->verbs.srq ? &container_of(qp->verbs.srq, struct srq, verbs)->receives
			     : &qp->receives;
}

static void complete_receive(struct qp *qp, enum ibv_wc_status status)
{
	struct receives *receives = receives_of(qp);

	complete(qp, receives->ids[0], status, 0);
	memmove(receives->ids, receives->ids + 1, --receives->count * sizeof(*receives->ids));
}

static void enter_error_state(struct qp *qp)
{
	qp->verbs.state = IBV_QPS_ERR;
	while (qp->receives.count)
		complete_receive(qp, IBV_WC_WR_FLUSH_ERR);
}

static void check_inline(const struct qp *qp, const struct ibv_send_wr *wr)
{
	uintptr_t stack = (uintptr_t)__builtin_frame_address(0);
	uint8_t copy[KIB];

	require(wr->opcode != IBV_WR_RDMA_READ && wr->opcode != IBV_WR_ATOMIC_CMP_AND_SWP &&
		wr->opcode != IBV_WR_ATOMIC_FETCH_AND_ADD && wr->num_sge <= 1);
	if (!wr->num_sge)
		return;
	require(wr->sg_list->length <= qp->cap.max_inline_data);
	require(wr->sg_list->addr - stack < STACK_SIZE);
	memcpy(copy, (void *)(uintptr_t)wr->sg_list->addr, wr->sg_list->length);
}

static void check_send(const struct qp *qp, const struct ibv_send_wr *wr)
{
	uint32_t window = wr->invalidate_rkey >> KEY_BITS;

	require(qp->verbs.state >= IBV_QPS_RTS && wr->opcode <= IBV_WR_SEND_WITH_INV);
	require((uint32_t)wr->num_sge <= qp->cap.max_send_sge);
	require(qp->sends_posted - qp->sends_freed < qp->cap.max_send_wr);
	if (wr->send_flags & IBV_SEND_INLINE)
		check_inline(qp, wr);
	if (qp->verbs.qp_type == IBV_QPT_UD)
		require((wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM) &&
			wr->wr.ud.ah->pd == qp->verbs.pd);
	if (wr->opcode == IBV_WR_BIND_MW)
		require(wr->bind_mw.mw->pd == qp->verbs.pd &&
			wr->bind_mw.bind_info.mr->pd == qp->verbs.pd &&
			wr->bind_mw.rkey >> KEY_BITS == wr->bind_mw.mw->handle);
	if (wr->opcode == IBV_WR_LOCAL_INV)
		require(window < ARRAY_SIZE(window_owners) &&
			window_owners[window] == qp->verbs.pd);
}

/* 1 to refuse the request, 2 to fail it later, and else 0. */
static unsigned int next_fate(void)
{
	return failure_period && ++requests % failure_period == 0
		       ? 1 + requests / failure_period % 2
		       : 0;
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = container_of(verbs, struct qp, verbs);

	for (; (*bad = wr); wr = wr->next) {
		uint32_t peer_qpn = verbs->qp_type == IBV_QPT_UD ? wr->wr.ud.remote_qpn : qp->peer;
		struct qp *peer = qps[peer_qpn % QPS_MAX];
		unsigned int fate = next_fate();

		check_send(qp, wr);
		if (fate == 1)
			return EINVAL;
		qp->sends_posted++;
		if (fate || verbs->state == IBV_QPS_ERR) {
			complete(qp, wr->wr_id, fate ? IBV_WC_REM_OP_ERR : IBV_WC_WR_FLUSH_ERR,
				 qp->sends_posted);
			enter_error_state(qp);
			continue;
		}
		if (wr->opcode == IBV_WR_SEND && peer && receives_of(peer)->count)
			complete_receive(peer, IBV_WC_SUCCESS);
		if (wr->send_flags & IBV_SEND_SIGNALED)
			complete(qp, wr->wr_id, IBV_WC_SUCCESS, qp->sends_posted);
	}
	return 0;
}

static int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = container_of(verbs, struct qp, verbs);

	require(!wr->next && (uint32_t)wr->num_sge <= qp->cap.max_recv_sge);
	require(!verbs->srq && qp->receives.count < qp->cap.max_recv_wr);
	if (next_fate() == 1)
		return EINVAL;
	qp->receives.ids[qp->receives.count++] = wr->wr_id;
	if (verbs->state == IBV_QPS_ERR)
		enter_error_state(qp);
	return 0;
}

static int post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = container_of(verbs, struct srq, verbs);

	require(!wr->next && (uint32_t)wr->num_sge <= srq->attr.max_sge);
	require(srq->receives.count < srq->attr.max_wr);
	if (next_fate() == 1)
		return EINVAL;
	srq->receives.ids[srq->receives.count++] = wr->wr_id;
	return 0;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr wr = { .wr_id = bind->wr_id,
				  .opcode = IBV_WR_BIND_MW,
				  .send_flags = bind->send_flags,
				  .bind_mw = { mw, mw->rkey, bind->bind_info } };

	return post_send(qp, &wr, &(struct ibv_send_wr *){ NULL });
}

static int poll_cq(struct ibv_cq *verbs, int capacity, struct ibv_wc *wc)
{
	struct cq *cq = container_of(verbs, struct cq, verbs);
	int count = MIN(capacity, cq->count);

	for (int i = 0; i < count; i++) {
		wc[i] = cq->completions[i];
		if (cq->qp)
			cq->qp->sends_freed = MAX(cq->qp->sends_freed, wc[i].vendor_err);
	}
	cq->count -= count;
	memmove(cq->completions, cq->completions + count, (size_t)cq->count * sizeof(*wc));
	return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	container_of(cq, struct cq, verbs)->armed = true;
	return 0;
}

#define NEW(type, ...) memcpy(malloc(sizeof(type)), &(type){ __VA_ARGS__ }, sizeof(type))

static int end(void *object)
{
	free(object);
	return 0;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	window_owners[++last_key] = pd;
	return NEW(struct ibv_mw, pd->context, pd, last_key << KEY_BITS, last_key, type);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	window_owners[mw->handle] = NULL;
	return end(mw);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return NEW(struct ibv_context, .async_fd = eventfd(0, EFD_CLOEXEC),
		   .ops = { .alloc_mw = alloc_mw,
			    .bind_mw = bind_mw,
			    .dealloc_mw = dealloc_mw,
			    .poll_cq = poll_cq,
			    .req_notify_cq = req_notify_cq,
			    .post_send = post_send,
			    .post_srq_recv = post_srq_recv,
			    .post_recv = post_recv });
}

int ibv_close_device(struct ibv_context *context)
{
	close(context->async_fd);
	return end(context);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	return NEW(struct ibv_pd, .context = context);
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return end(pd);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	return NEW(struct ibv_comp_channel, .fd = eventfd(0, EFD_CLOEXEC));
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	close(channel->fd);
	return end(channel);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	return NEW(struct ibv_mr, .pd = pd, .lkey = ++last_key << KEY_BITS);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	errno = EOPNOTSUPP;
	return NULL;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return end(mr);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	uint32_t handle = 0;

	require(cqe <= DEPTH_MAX);
	while (cqs[handle])
		handle++;
	cqs[handle] = NEW(struct cq, .verbs = { context, channel, cq_context, handle, cqe });
	return &cqs[handle]->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	cqs[cq->handle] = NULL;
	return end(cq);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++) {
		struct cq *own = cqs[i];

		if (!own || own->verbs.channel != channel || !own->has_event)
			continue;
		own->has_event = false;
		*cq = &own->verbs;
		*cq_context = own->verbs.cq_context;
		return 0;
	}
	return -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_cq *cq = qp_init_attr->send_cq;
	uint32_t number = 0;

	while (qps[number])
		number++;
	qps[number] = NEW(struct qp, .cap = qp_init_attr->cap,
			  .verbs = { pd->context, .pd = pd, .send_cq = cq,
				     .recv_cq = qp_init_attr->recv_cq, .srq = qp_init_attr->srq,
				     .qp_type = qp_init_attr->qp_type, .qp_num = number });
	container_of(cq, struct cq, verbs)->qp = qps[number];
	return &qps[number]->verbs;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	qps[qp->qp_num] = NULL;
	return end(qp);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct qp *own = container_of(qp, struct qp, verbs);

	if (qp->state == IBV_QPS_ERR && attr->qp_state != IBV_QPS_ERR &&
	    attr->qp_state != IBV_QPS_RESET)
		return EINVAL;
	if (attr_mask & IBV_QP_DEST_QPN)
		own->peer = attr->dest_qp_num;
	qp->state = attr->qp_state;
	if (qp->state == IBV_QPS_ERR)
		enter_error_state(own);
	if (qp->state == IBV_QPS_RESET) {
		own->sends_freed = own->sends_posted;
		own->receives.count = 0;
	}
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	attr->qp_state = qp->state;
	return 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	return NEW(struct srq, .verbs = { pd->context, .pd = pd }, .attr = srq_init_attr->attr);
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	require(srq_attr->srq_limit <= container_of(srq, struct srq, verbs)->attr.max_wr);
	return 0;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return end(srq);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return NEW(struct ibv_ah, pd->context, pd);
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return end(ah);
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return 0;
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return 0;
}
