/*
 * Destroying the provider's objects. Closing the context does not make up for one that would not
 * go: the provider's memory for it stays, and a ring that is still mapped keeps the whole context.
 */
#include "daemon/device/adapter.h"
#include "daemon/device/relay/verbs.h"

#define LEAVE(context, chain, item)                                                                \
	do {                                                                                       \
		ENGINE_LOCKED((context)->relay.engine);                                            \
		(item)->hh.next = (context)->chain;                                                \
		(context)->chain = (item);                                                         \
	} while (0)

int verbs_discard_pd(struct provider_context *context, struct verbs_pd *pd)
{
	int result = verbs_result(ibv_dealloc_pd(pd->verbs));

	if (result < 0)
		pd->next = __atomic_exchange_n(&context->left_pds, pd, __ATOMIC_ACQ_REL);
	else
		free(pd);
	return result;
}

int verbs_discard_mr(struct provider_context *context, struct relay_mr *mr)
{
	int result = verbs_result(ibv_dereg_mr(mr->verbs));

	if (result < 0)
		LEAVE(context, left_mrs, mr);
	else
		free(mr);
	return result;
}

int verbs_discard_mw(struct provider_context *context, struct relay_mw *mw)
{
	int result = verbs_result(ibv_dealloc_mw(mw->verbs));

	if (result < 0)
		LEAVE(context, left_mws, mw);
	else
		free(mw);
	return result;
}

static int destroy_queues(struct verbs_qp *qp)
{
	int result = qp->verbs ? verbs_result(ibv_destroy_qp(qp->verbs)) : 0;

	if (result < 0) {
		/* One that will not go must at least shut its peer out. */
		ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			      IBV_QP_STATE);
		return result;
	}
	qp->verbs = NULL;
	result = bounce_free(qp);
	return result == 0 && qp->cq ? verbs_result(ibv_destroy_cq(qp->cq)) : result;
}

int verbs_discard_qp(struct provider_context *context, struct verbs_qp *qp)
{
	int result = destroy_queues(qp);

	/* Events about a QP that would not go still point to it. */
	if (result < 0)
		LEAVE(context, left_qps, qp);
	else
		free(qp);
	return result;
}

/* Windows go first, as they hold on to their QPs and MRs. */
void verbs_discard_leftovers(struct provider_context *context)
{
	for (struct relay_mw *mw; (mw = context->left_mws); free(mw)) {
		context->left_mws = mw->hh.next;
		ibv_dealloc_mw(mw->verbs);
	}
	for (struct verbs_qp *qp; (qp = context->left_qps); free(qp)) {
		context->left_qps = qp->hh.next;
		destroy_queues(qp);
	}
	for (struct relay_mr *mr; (mr = context->left_mrs); free(mr)) {
		context->left_mrs = mr->hh.next;
		ibv_dereg_mr(mr->verbs);
	}
	for (struct verbs_pd *pd; (pd = context->left_pds); free(pd)) {
		context->left_pds = pd->next;
		ibv_dealloc_pd(pd->verbs);
	}
}
