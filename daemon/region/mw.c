#include "daemon/region/mw.h"

#include <string.h>

#include "daemon/region/save.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/ending.h"

static struct registry mws;

static void mw_free(struct mw *mw)
{
	registry_remove(&mws, mw->id);
	mw->pd->users--;
	mw->pd->pd->mw_count--;
	mw->pd->pd->has_stuck_object |= mw->result < 0;
	context_settle(mw->context, &mw->charge, mw->result, "memory window");
	free(mw);
}

struct mw *mw_new(struct session_pd *pd, uint64_t id, struct error *error)
{
	struct mw *mw = calloc(1, sizeof(*mw));

	if (!mw || registry_add(&mws, mw, &id) < 0) {
		free(mw);
		error_no_memory(error);
		return NULL;
	}
	mw->id = id;
	mw->session = pd->session;
	mw->pd = pd;
	mw->dev.pd = &pd->pd->dev;
	mw->context = pd->pd->context;
	pd->users++;
	pd->pd->mw_count++;
	list_init(&mw->link);
	if (charge_take(&mw->charge, mw->session->domain, COST([RESOURCE_WINDOWS] = 1), error) == 0)
		return mw;
	mw_free(mw);
	return NULL;
}

static void destroy_on_worker(struct job *job)
{
	struct mw *mw = container_of(job, struct mw, job);

	mw->result = mw->context->dev.backend->dealloc_mw(&mw->context->dev, &mw->dev);
}

static void destroyed(struct job *job)
{
	struct mw *mw = container_of(job, struct mw, job);
	struct session *session = mw->session;
	struct completion_counter *pending = mw->pending;
	int result = mw->result;

	mw_free(mw);
	counter_done_with(pending, result);
	counter_done(&session->teardown);
}

void mw_destroy(struct mw *mw, struct completion_counter *pending)
{
	record_drop(&mw->slot);
	list_remove(&mw->link);
	mw->pending = ending_begin(mw->session, mw->id, pending);
	counter_add(&mw->session->teardown);
	job_submit(&mw->job, &mw->context->domain->destroy_queue, NULL, destroy_on_worker,
		   destroyed);
}

static int handle_dealloc_mw(struct call *call)
{
	uint64_t id = call->request->dealloc_mw->id;
	struct mw *mw = registry_find(&mws, id);
	int result = ending_await(call, id);

	if (result)
		return result;
	if (!mw || mw->session != call->session || list_empty(&mw->link))
		return call_bad_handle(call, "memory window", id);
	mw_destroy(mw, &call->pending);
	return 0;
}

const struct handler dealloc_mw_handler = { .steps = { STEP(handle_dealloc_mw) } };

static int alloc_on_worker(struct call *call)
{
	struct mw *mw = call->object;
	struct dev_context *context = &mw->context->dev;
	int result = context->backend->alloc_mw(context, &mw->dev);

	return result < 0 ? device_error(&call->error, context->device, result,
					 "allocate a memory window")
			  : 0;
}

static void allocated(struct call *call)
{
	struct mw *mw = call->object;
	Rbk__Mw reply = RBK__MW__INIT;

	if (call_failed(call)) {
		mw_free(mw);
	} else if (session_check_alive(call->session, &call->error) < 0) {
		mw_destroy(mw, &call->pending);
	} else {
		list_append(&call->session->mws, &mw->link);
		save_mw(mw);
		reply.id = mw->id;
		reply.handle = mw->dev.handle;
		reply.rkey = mw->dev.rkey;
		CALL_REPLY(call, -1, MW, mw, &reply);
	}
}

static int check_type(const struct dev_context *context, uint32_t type, struct error *error)
{
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "type", type, IBV_MW_TYPE_2,
				   "there are no memory windows of type %u; use 1 or 2", type);
	/* The relay cannot screen invalidations, since a peer's go straight to the device. */
	if (type == IBV_MW_TYPE_2 && context->backend->datapath == RBK_DATAPATH_RELAY &&
	    context->device->invalidation_can_crash)
		return error_limit(error, RBK_E_UNSUPPORTED, "type", type, IBV_MW_TYPE_1,
				   "the relay gives no memory windows of type 2 on %s, because rxe "
				   "crashes the kernel when one that is not bound is invalidated; "
				   "use type 1, or rbk_window_create()",
				   context->device->name);
	return 0;
}

static int handle_alloc_mw(struct call *call)
{
	const Rbk__AllocMw *request = call->request->alloc_mw;
	struct session_pd *pd = NULL;
	int result = session_pd_obtain(call, request->pd, request->device, &pd);

	if (result == 0)
		result = session_check_access(call->session, IBV_ACCESS_MW_BIND, &call->error);
	if (result == 0)
		result = device_check_access(pd->session_device->context->dev.device,
					     IBV_ACCESS_MW_BIND, &call->error);
	if (result == 0)
		result = check_type(&pd->session_device->context->dev, request->type, &call->error);
	if (result == 0)
		result = session_pd_prepare(call, pd, NULL);
	if (result)
		return result;

	struct mw *mw = mw_new(pd, 0, &call->error);
	if (!mw)
		return error_result(&call->error);
	mw->dev.type = (enum ibv_mw_type)request->type;
	mw->origin = call->id;
	call->object = mw;
	call_run(call, NULL, alloc_on_worker, allocated);
	return 0;
}

const struct handler alloc_mw_handler = { .steps = { STEP(handle_alloc_mw) } };
