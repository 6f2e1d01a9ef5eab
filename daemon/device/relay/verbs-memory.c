/* The provider's PDs, MRs and memory windows. */
#include "daemon/device/adapter.h"
#include "daemon/device/relay/verbs.h"
#include "daemon/device/rereg.h"

int verbs_alloc_pd(struct dev_context *dev, struct dev_pd *handle)
{
	errno = 0;

	struct ibv_pd *pd = ibv_alloc_pd(provider_context_from(dev)->verbs);
	if (!pd)
		return verbs_null_result();
	*handle = (struct dev_pd){ pd->handle, .state = pd };
	return 0;
}

int verbs_dealloc_pd(struct dev_context *dev, struct dev_pd *handle)
{
	return verbs_destroy(provider_context_from(dev), HANDLE_PD, handle->state);
}

static void unlist_mr(struct relay_context *context, struct relay_mr *mr)
{
	if (mr->is_listed) {
		ENGINE_LOCKED(context->engine);

		HASH_DEL(context->mrs, mr);
		mr->is_listed = false;
	}
}

int verbs_dereg_mr(struct dev_context *dev, struct dev_mr *handle)
{
	struct relay_context *context = dev->state;
	CLEANUP(free_pointer) struct relay_mr *mr = handle->state;

	unlist_mr(context, mr);

	int result = verbs_destroy(provider_context_from(dev), HANDLE_MR, mr->verbs);
	/* A post that siw has checked may yet read the mapping, and posts hold the lock. */
	if (provider_context_from(dev)->is_siw) {
		ENGINE_LOCKED(context->engine);
	}
	return result;
}

/* Only a bind and a read on iWARP look an MR up; the device checks every other use of a key. */
static int list_mr(struct provider_context *context, struct relay_mr *mr)
{
	if (!(mr->access & IBV_ACCESS_MW_BIND) && !context->is_iwarp)
		return 0;

	ENGINE_LOCKED(context->relay.engine);
	int result = relay_add_mr(&context->relay, mr);
	mr->is_listed = result == 0;
	return result;
}

int verbs_reg_mr(struct dev_context *dev, const struct dev_pd *pd, void *start, uint64_t length,
		 uint64_t iova, uint32_t access, struct dev_mr *handle)
{
	CLEANUP(free_pointer) struct relay_mr *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	errno = 0;
	fresh->verbs = ibv_reg_mr_iova2(pd->state, start, length, iova, access);
	if (!fresh->verbs)
		return verbs_null_result();
	fresh->pd = pd;
	fresh->lkey = fresh->verbs->lkey;
	fresh->start = start;
	fresh->iova = iova;
	fresh->length = length;
	fresh->access = (uint16_t)access;
	*handle = (struct dev_mr){ fresh->verbs->handle, fresh->lkey, fresh->verbs->rkey,
				   .state = fresh };
	fresh = NULL;

	int result = list_mr(provider_context_from(dev), handle->state);
	if (result < 0)
		verbs_dereg_mr(dev, handle);
	return result;
}

/* It allows no bind, and is not for iWARP, so nothing ever looks it up. */
int verbs_reg_dmabuf(struct dev_context *dev, const struct dev_pd *pd,
		     const struct dev_dmabuf *range, uint32_t access, struct dev_mr *handle)
{
	CLEANUP(free_pointer) struct relay_mr *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	errno = 0;
	fresh->verbs = ibv_reg_dmabuf_mr(pd->state, range->offset, range->length, range->iova,
					 range->fd, (int)access);
	if (!fresh->verbs)
		return verbs_null_result();
	*handle = (struct dev_mr){ fresh->verbs->handle, fresh->verbs->lkey, fresh->verbs->rkey,
				   .state = fresh };
	fresh = NULL;
	return 0;
}

int verbs_move_mr(struct dev_context *dev, struct dev_mr *handle, const struct dev_pd *pd)
{
	struct relay_mr *mr = handle->state;

	unlist_mr(dev->state, mr);

	int result = rereg_move(mr->verbs, pd->state);
	if (result < 0)
		return result;
	mr->pd = pd;
	mr->lkey = handle->lkey = mr->verbs->lkey;
	handle->rkey = mr->verbs->rkey;
	return list_mr(provider_context_from(dev), mr);
}

int verbs_dealloc_mw(struct dev_context *dev, struct dev_mw *handle)
{
	struct relay_context *context = dev->state;
	CLEANUP(free_pointer) struct relay_mw *mw = handle->state;

	if (hash_added(mw)) {
		ENGINE_LOCKED(context->engine);

		HASH_DEL(context->mws, mw);
	}
	return verbs_destroy(provider_context_from(dev), HANDLE_MW, mw->verbs);
}

static int list_mw(struct relay_context *context, struct relay_mw *mw)
{
	ENGINE_LOCKED(context->engine);

	return relay_add_mw(context, mw);
}

int verbs_alloc_mw(struct dev_context *dev, struct dev_mw *handle)
{
	CLEANUP(free_pointer) struct relay_mw *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	errno = 0;
	fresh->verbs = ibv_alloc_mw(handle->pd->state, handle->type);
	if (!fresh->verbs)
		return verbs_null_result();
	fresh->pd = handle->pd;
	fresh->index = fresh->verbs->rkey >> MW_KEY_BITS;
	*handle = (struct dev_mw){ handle->pd, handle->type, fresh->verbs->handle,
				   fresh->verbs->rkey, .state = fresh };
	fresh = NULL;

	int result = list_mw(dev->state, handle->state);
	if (result < 0)
		verbs_dealloc_mw(dev, handle);
	return result;
}
