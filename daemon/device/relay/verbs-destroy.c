/*
 * Destroying the provider's objects. Closing the context does not make up for one that would not
 * go: the provider's memory for it stays, and a ring that is still mapped keeps the whole context.
 */
#include "daemon/device/adapter.h"
#include "daemon/device/relay/verbs.h"

static void note_stuck(struct provider_context *context, enum handle_kind kind, void *object,
		       const union ibv_gid *gid, uint16_t lid)
{
	size_t index = context->refusals++;

	if (index >= STUCK_MAX)
		return;

	struct stuck *stuck = &context->stuck[index];
	stuck->kind = kind;
	stuck->lid = lid;
	if (gid)
		stuck->gid = *gid;
	/* Last, since other workers look for their own. */
	stuck->object = object;
}

static size_t count_stuck(const struct provider_context *context)
{
	size_t refusals = context->refusals;

	return MIN(refusals, STUCK_MAX);
}

int verbs_detach(struct verbs_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int result = verbs_result(ibv_detach_mcast(qp->verbs, gid, lid));

	if (result < 0)
		note_stuck(provider_context_of(qp), HANDLE_KINDS, qp, gid, lid);
	return result;
}

/* The kernel destroys no QP that is in a group. */
static void leave_stuck_groups(struct verbs_qp *qp)
{
	struct provider_context *context = provider_context_of(qp);

	for (size_t i = 0; i < count_stuck(context); i++) {
		struct stuck *stuck = &context->stuck[i];

		if (stuck->object == qp && stuck->kind == HANDLE_KINDS) {
			stuck->object = NULL;
			ibv_detach_mcast(qp->verbs, &stuck->gid, stuck->lid);
		}
	}
}

static int destroy_qp(struct verbs_qp *qp)
{
	leave_stuck_groups(qp);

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
	case HANDLE_CQ:
		return verbs_result(ibv_destroy_cq(object));
	case HANDLE_SRQ:
		return destroy_srq(object);
	default:
		return destroy_qp(object);
	}
}

int verbs_destroy(struct provider_context *context, enum handle_kind kind, void *object)
{
	int result = destroy(kind, object);

	if (result < 0)
		note_stuck(context, kind, object, NULL, 0);
	return result;
}

void verbs_destroy_stuck(struct provider_context *context)
{
	for (enum handle_kind kind = 0; kind < HANDLE_KINDS; kind++)
		for (size_t i = 0; i < count_stuck(context); i++) {
			void *object = context->stuck[i].object;

			if (context->stuck[i].kind == kind && destroy(kind, object) < 0 &&
			    (kind == HANDLE_QP || kind == HANDLE_SRQ))
				free(object);
		}
}
