/* Completion channels, CQs, SRQs and QPs. */
#include "lib/verbs/async.h"
#include "lib/verbs/context.h"

#define PSN_MASK 0xffffff
#define QP_RIGHTS                                                                                  \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC)

/* Gives an errno. The object may be gone although the call has failed; see librdmabroker(3). */
static int retired(const char *call, struct retirement *retirement, int result)
{
	enum rbk_code code = result < 0 ? rbk_last_error()->code : RBK_OK;

	async_retired(retirement,
		      code == RBK_OK || code == RBK_E_SESSION_LOST || code == RBK_E_DEVICE_FAILURE);
	return result < 0 ? rbkv_failed(call) : 0;
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel = NULL;

	return AS_POINTER(rbk_channel_create(context_current(context), &channel), channel);
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return AS_ERRNO(rbk_channel_destroy(channel));
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *cq_context,
				    struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq *cq = NULL;

	context = context_current(context);

	struct rbk_cq_opts opts =
		RBK_INIT(rbk_cq_opts, .device = rbk_context_device(context),
			 .cq_context = cq_context, .channel = channel, .vector = (uint32_t)vector);
	return AS_POINTER(
		rbk_cq_create(rbk_context_session(context), (uint32_t)entries, &opts, &cq), cq);
}

EXPORT int ibv_resize_cq(struct ibv_cq *cq, int entries)
{
	return AS_ERRNO(rbk_cq_resize(cq, (uint32_t)entries));
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	int result = rbk_channel_next(channel, cq);

	/* These two are no failures, and would flood the log. */
	if (result == -EAGAIN || result == -EINTR)
		return -1;
	if (result == 0)
		*cq_context = (*cq)->cq_context;
	return AS_MINUS_ONE(result);
}

/* rbk_cq_destroy() waits for this count to reach that of the events taken. */
EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int count)
{
	pthread_mutex_lock(&cq->mutex);
	cq->comp_events_completed += count;
	pthread_cond_broadcast(&cq->cond);
	pthread_mutex_unlock(&cq->mutex);
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct retirement retirement = async_retire(cq);

	return retired(__func__, &retirement, rbk_cq_destroy(cq));
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct rbk_srq_opts opts =
		RBK_INIT(rbk_srq_opts, .pd = pd, .srq_context = init->srq_context,
			 .depth = init->attr.max_wr, .sge = init->attr.max_sge);
	struct ibv_srq_attr granted;
	struct ibv_srq *srq;

	/* To librdmabroker it would mean the default. */
	if (!opts.depth) {
		refuse(__func__, EINVAL, "`max_wr` is 0");
		return NULL;
	}
	if (AS_ERRNO(rbk_srq_create(rbk_context_session(pd ? pd->context : NULL), &opts, &srq)))
		return NULL;
	if (rbk_srq_query(srq, &granted) == 0) {
		init->attr.max_wr = granted.max_wr;
		init->attr.max_sge = granted.max_sge;
	}
	return srq;
}

EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	return AS_ERRNO(rbk_srq_modify(srq, attr, mask));
}

EXPORT int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	return AS_ERRNO(rbk_srq_query(srq, attr));
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct retirement retirement = async_retire(srq);

	return retired(__func__, &retirement, rbk_srq_destroy(srq));
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_qp_init_attr_ex extended = {
		.qp_context = init->qp_context,
		.send_cq = init->send_cq,
		.recv_cq = init->recv_cq,
		.srq = init->srq,
		.cap = init->cap,
		.qp_type = init->qp_type,
		.sq_sig_all = init->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp;

	if (AS_ERRNO(rbk_qp_create_ex(pd ? pd->context : NULL, &extended, &qp)))
		return NULL;
	init->cap = extended.cap;
	return qp;
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return rbk_qp_extended(qp);
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	/* The kernel and its drivers ignore bits that rbk_qp_modify() would refuse. */
	struct ibv_qp_attr trimmed = *attr;

	trimmed.rq_psn &= PSN_MASK;
	trimmed.sq_psn &= PSN_MASK;
	trimmed.qp_access_flags &= QP_RIGHTS;
	return AS_ERRNO(rbk_qp_modify(qp, &trimmed, mask, NULL));
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init)
{
	return AS_ERRNO(rbk_qp_attributes(qp, attr, init));
}

/* No order is promised. */
EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags)
{
	return 0;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct retirement retirement = async_retire(qp);

	return retired(__func__, &retirement, rbk_qp_destroy(qp));
}
