/*
 * Destroying the provider's objects. Closing the context does not make up for one that would not
 * go: the provider's memory for it stays, and a ring that is still mapped keeps the whole context.
 */
#include "daemon/device/adapter.h"
#include "daemon/device/relay/verbs.h"

struct stuck_object {
	void *object;
	struct stuck_object *next;
};

struct stuck_group {
	union ibv_gid gid;
	uint16_t lid;
	struct stuck_group *next;
};

int verbs_detach(struct verbs_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int result = verbs_result(ibv_detach_mcast(qp->verbs, gid, lid));
	struct stuck_group *stuck = result < 0 ? malloc(sizeof(*stuck)) : NULL;

	if (stuck) {
		*stuck = (struct stuck_group){ *gid, lid, NULL };
		stuck->next = __atomic_exchange_n(&qp->stuck_groups, stuck, __ATOMIC_ACQ_REL);
	}
	return result;
}

static int destroy_qp(struct verbs_qp *qp)
{
	/* The kernel destroys no QP that is in a group. */
	for (struct stuck_group *stuck; (stuck = qp->stuck_groups); free(stuck)) {
		qp->stuck_groups = stuck->next;
		ibv_detach_mcast(qp->verbs, &stuck->gid, stuck->lid);
	}

	int result = qp->verbs ? verbs_result(ibv_destroy_qp(qp->verbs)) : 0;

	if (result < 0) {
		/* One that will not go must at least shut its peer out. */
		ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			      IBV_QP_STATE);
		return result;
	}
	qp->verbs = NULL;
	result = bounce_free(qp);
	if (result == 0 && qp->cq)
		result = verbs_result(ibv_destroy_cq(qp->cq));
	/* Events about a QP that would not go still point to it. */
	if (result == 0)
		free(qp);
	return result;
}

static int destroy_srq(struct verbs_srq *srq)
{
	int result = srq->verbs ? verbs_result(ibv_destroy_srq(srq->verbs)) : 0;

	if (result < 0)
		return result;
	srq->verbs = NULL;
	result = srq->cq ? verbs_result(ibv_destroy_cq(srq->cq)) : 0;
	if (result == 0)
		free(srq);
	return result;
}

static int destroy(enum handle_kind kind, void *object)
{
	switch (kind) {
	case HANDLE_MW:
		return verbs_result(ibv_dealloc_mw(object));
	case HANDLE_MR:
		return verbs_result(ibv_dereg_mr(object));
	case HANDLE_PD:
		return verbs_result(ibv_dealloc_pd(object));
	case HANDLE_AH:
		return verbs_result(ibv_destroy_ah(object));
	case HANDLE_SRQ:
		return destroy_srq(object);
	default:
		return destroy_qp(object);
	}
}

int verbs_destroy(struct provider_context *context, enum handle_kind kind, void *object)
{
	int result = destroy(kind, object);
	struct stuck_object *stuck = result < 0 ? malloc(sizeof(*stuck)) : NULL;

	if (stuck) {
		stuck->object = object;
		stuck->next = __atomic_exchange_n(&context->stuck[kind], stuck, __ATOMIC_ACQ_REL);
	}
	return result;
}

void verbs_destroy_stuck(struct provider_context *context)
{
	for (enum handle_kind kind = 0; kind < HANDLE_KINDS; kind++)
		for (struct stuck_object *stuck; (stuck = context->stuck[kind]); free(stuck)) {
			context->stuck[kind] = stuck->next;
			if (destroy(kind, stuck->object) < 0 &&
			    (kind == HANDLE_QP || kind == HANDLE_SRQ))
				free(stuck->object);
		}
}
