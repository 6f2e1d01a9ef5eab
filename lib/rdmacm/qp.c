/* An id's QP and SRQ, and the CQs that it makes for a QP that has none. */
#include <rdma/rdma_verbs.h>
#include <string.h>

#include "lib/rdmacm/id.h"

static int as_minus_one(int errnum)
{
	return errnum ? REFUSED(errnum) : 0;
}

EXPORT int rdma_init_qp_attr(struct rdma_cm_id *public, struct ibv_qp_attr *attr, int *mask)
{
	struct id *id = id_of(public);

	if (!id->cm || !attr)
		return REFUSED(EINVAL);
	if (rbk_cm_qp_attr(id->cm, attr->qp_state, attr, mask) < 0)
		return FAILED();
	if (id->ack_timeout && *mask & IBV_QP_TIMEOUT)
		attr->timeout = (uint8_t)MAX(id->ack_timeout, 0);
	return 0;
}

static int move(struct id *id, struct ibv_qp *qp, enum ibv_qp_state state,
		const struct rbk_cm_param *depths)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(&id->public, &attr, &mask) < 0)
		return -1;
	if (depths) {
		attr.max_dest_rd_atomic = depths->responder_depth;
		attr.max_rd_atomic = depths->initiator_depth;
	}
	return mask ? as_minus_one(ibv_modify_qp(qp, &attr, mask)) : 0;
}

static int move_to_rts(struct id *id, struct ibv_qp *qp, const struct rbk_cm_param *depths)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		if (move(id, qp, state, depths) < 0)
			return -1;
	return 0;
}

int id_ready_qp(struct id *id, const struct rbk_cm_param *depths)
{
	return id->public.qp ? move_to_rts(id, id->public.qp, depths) : 0;
}

int id_fail_qp(struct id *id)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	if (!id->public.qp || id_is_datagram(id))
		return 0;
	return as_minus_one(ibv_modify_qp(id->public.qp, &attr, IBV_QP_STATE));
}

/* Makes a CQ for a queue that has none yet. */
static int provide_cq(struct rdma_cm_id *id, uint32_t depth, struct ibv_cq **wanted,
		      struct ibv_cq **own, struct ibv_comp_channel **channel)
{
	if (*wanted)
		return !*own || *own == *wanted ? 0 : REFUSED(EINVAL);
	if (!*channel)
		*channel = ibv_create_comp_channel(id->verbs);
	if (*channel && !*own)
		*own = ibv_create_cq(id->verbs, (int)MAX(depth, 1), id, *channel, 0);
	*wanted = *own;
	return *own ? 0 : -1;
}

static void destroy_cqs(struct rdma_cm_id *id)
{
	int saved = errno;

	if (id->recv_cq)
		ibv_destroy_cq(id->recv_cq);
	if (id->send_cq && id->send_cq != id->recv_cq)
		ibv_destroy_cq(id->send_cq);
	if (id->recv_cq_channel)
		ibv_destroy_comp_channel(id->recv_cq_channel);
	if (id->send_cq_channel && id->send_cq_channel != id->recv_cq_channel)
		ibv_destroy_comp_channel(id->send_cq_channel);
	id->recv_cq = id->send_cq = NULL;
	id->recv_cq_channel = id->send_cq_channel = NULL;
	errno = saved;
}

/* A UD QP needs no peer, and is ready at once. */
static struct ibv_qp *create(struct id *id, struct ibv_qp_init_attr_ex *attr)
{
	struct rdma_cm_id *public = &id->public;

	if (provide_cq(public, attr->cap.max_send_wr, &attr->send_cq, &public->send_cq,
		       &public->send_cq_channel) < 0 ||
	    provide_cq(public, attr->cap.max_recv_wr, &attr->recv_cq, &public->recv_cq,
		       &public->recv_cq_channel) < 0)
		return NULL;

	struct ibv_qp *qp = ibv_create_qp_ex(public->verbs, attr);
	if (!qp || (id_is_datagram(id) ? move_to_rts(id, qp, NULL)
				       : move(id, qp, IBV_QPS_INIT, NULL)) == 0)
		return qp;

	int saved = errno;
	ibv_destroy_qp(qp);
	errno = saved;
	return NULL;
}

EXPORT int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
	if (!attr || !id->verbs || id->qp)
		return REFUSED(EINVAL);
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd)
		attr->pd = id->pd;
	attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	if (attr->pd->context != id->verbs)
		return REFUSED(EINVAL);
	if (!attr->srq)
		attr->srq = id->srq;
	id->qp = create(id_of(id), attr);
	if (!id->qp) {
		destroy_cqs(id);
		return -1;
	}
	id->pd = attr->pd;
	return 0;
}

/* Each extended structure begins with the plain one. */
EXPORT int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };
	size_t shared = offsetof(struct ibv_qp_init_attr_ex, comp_mask);

	if (!attr)
		return REFUSED(EINVAL);
	memcpy(&extended, attr, shared);
	if (rdma_create_qp_ex(id, &extended) < 0)
		return -1;
	memcpy(attr, &extended, shared);
	return 0;
}

EXPORT void rdma_destroy_qp(struct rdma_cm_id *id)
{
	if (id->qp)
		ibv_destroy_qp(id->qp);
	id->qp = NULL;
	destroy_cqs(id);
}

EXPORT int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	if (!attr || !id->verbs || id->srq)
		return REFUSED(EINVAL);
	id->srq = ibv_create_srq(pd ? pd : id->pd, attr);
	if (!id->srq)
		return -1;
	id->pd = id->srq->pd;
	return 0;
}

EXPORT int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
	if (!attr || !(attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE))
		return REFUSED(EINVAL);
	if (attr->srq_type != IBV_SRQT_BASIC)
		return UNSUPPORTED("the only type of SRQ is IBV_SRQT_BASIC");

	struct ibv_srq_init_attr plain = { attr->srq_context, attr->attr };
	int result = rdma_create_srq(id, attr->comp_mask & IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL,
				     &plain);
	attr->attr = plain.attr;
	return result;
}

EXPORT void rdma_destroy_srq(struct rdma_cm_id *id)
{
	if (id->srq)
		ibv_destroy_srq(id->srq);
	id->srq = NULL;
}
