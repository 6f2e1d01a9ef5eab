#include "lib/region/mw.h"

#include <inttypes.h>

#include "lib/core/destroy.h"
#include "lib/core/restart.h"
#include "lib/region/region.h"

struct mw {
	struct ibv_mw verbs;
	struct object object;
	/* The ids of what its last bind holds, or 0. Posting sets them with no session lock. */
	_Atomic uint64_t region;
	_Atomic uint64_t qp;
};

struct allocation {
	struct ibv_pd *pd;
	enum ibv_mw_type type;
	struct ibv_mw *mw;
};

static void free_mw(struct object *object)
{
	struct mw *mw = container_of(object, struct mw, object);

	object_remove(object);
	pd_put(mw->verbs.pd);
	free(mw);
}

static int take_mw(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct allocation *allocation = call->data;
	struct mw *mw = calloc(1, sizeof(*mw));

	(void)fds;
	if (!mw)
		return error_no_memory(&call->error);
	mw->verbs = (struct ibv_mw){
		.context = allocation->pd->context,
		.pd = pd_get(pd_of(allocation->pd)),
		.rkey = reply->mw->rkey,
		.handle = reply->mw->handle,
		.type = allocation->type,
	};
	mw->object = (struct object){
		.handle = &mw->verbs,
		.kind = OBJECT_MW,
		.id = reply->mw->id,
		.session = call->session,
		.free = free_mw,
	};
	if (object_add(&mw->object, &call->error) < 0) {
		free_mw(&mw->object);
		return error_result(&call->error);
	}
	allocation->mw = &mw->verbs;
	return 0;
}

static int allocate(struct allocation *allocation, struct error *error)
{
	struct device *device = container_of(allocation->pd->context, struct device, context);
	ENTERED struct rbk_session *session = session_enter(device->session, OBJECT_SESSION, error);
	Rbk__AllocMw wire = RBK__ALLOC_MW__INIT;
	struct call call = {
		.session = session,
		.expect = RBK__REPLY__BODY_MW,
		.on_reply = take_mw,
		.data = allocation,
	};

	if (!session)
		return -error->errnum;
	if (allocation->type != IBV_MW_TYPE_1 && allocation->type != IBV_MW_TYPE_2)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "type", allocation->type,
				   IBV_MW_TYPE_2,
				   "there is no memory window of type %d; use type 1 or 2",
				   (int)allocation->type);
	wire.device = device->info.name;
	wire.pd = pd_of(allocation->pd)->object.id;
	wire.type = allocation->type;
	return transport_call(&call, REQUEST(ALLOC_MW, alloc_mw, &wire), error);
}

struct ibv_mw *mw_alloc(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct allocation allocation = { .pd = pd, .type = type };
	struct error error;

	api_result("ibv_alloc_mw", allocate(&allocation, &error), &error);
	return allocation.mw;
}

static int deallocate(struct ibv_mw *verbs, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(verbs, OBJECT_MW, error);

	if (!session)
		return -error->errnum;

	struct object *object = &container_of(verbs, struct mw, verbs)->object;
	int result = session_destroy(object, 0, error);
	if (object_is_gone(result, error))
		free_mw(object);
	return result;
}

int mw_dealloc(struct ibv_mw *mw)
{
	struct error error;

	return -api_result("ibv_dealloc_mw", deallocate(mw, &error), &error);
}

static int post_bind(struct ibv_qp *qp, struct ibv_mw *mw, const struct ibv_mw_bind *bind,
		     struct error *error)
{
	struct ibv_send_wr wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { .mw = mw,
			     .rkey = ibv_inc_rkey(mw->rkey),
			     .bind_info = bind->bind_info },
	};
	struct ibv_send_wr *bad;

	if (!qp)
		return api_null("qp", error);
	if (container_of(mw, struct mw, verbs)->object.dead)
		return restart_error(error, "mw", "memory window");
	if (qp->context != mw->context)
		return error_set(error, RBK_E_BAD_HANDLE, "qp",
				 "the QP and the memory window do not share a context; "
				 "make them in one session, on one device");
	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return error_set(error, RBK_E_BAD_WORK_REQUEST, "mw_access_flags",
				 "a memory window of type 1 cannot be zero-based; use type 2");
	if (ibv_post_send(qp, &wr, &bad)) {
		*error = *api_last_error();
		return error_result(error);
	}
	/* As in verbs, the program puts the old key back if the bind completes with an error. */
	mw->rkey = wr.bind_mw.rkey;
	return 0;
}

int mw_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct error error;

	return -api_result("ibv_bind_mw", post_bind(qp, mw, bind, &error), &error);
}

void mw_note_bind(const struct qp *qp, const struct ibv_send_wr *wr)
{
	struct mw *mw = container_of(wr->bind_mw.mw, struct mw, verbs);
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	if (info->length) {
		mw->region = region_of(info->mr)->object.id;
		mw->qp = mw->verbs.type == IBV_MW_TYPE_2 ? qp->object.id : 0;
	} else if (mw->verbs.type == IBV_MW_TYPE_1) {
		/* On type 2 the device fails such a bind, and the window stays as it was. */
		mw->region = 0;
	}
}

int mw_check_unbound(const struct object *held, struct error *error)
{
	bool is_qp = held->kind == OBJECT_QP;

	if (held->session->transport.lost)
		return 0;
	for (struct object *object = held->session->objects[OBJECT_MW]; object;
	     object = object->by_id.next) {
		const struct mw *mw = container_of(object, struct mw, object);

		if (!object->dead && (is_qp ? mw->qp : mw->region) == held->id)
			return error_set(error, RBK_E_IN_USE, is_qp ? "qp" : "mr",
					 "memory window %" PRIu64
					 " (type %d, handle %u) was bound %s; "
					 "call ibv_dealloc_mw() on it first",
					 object->id, (int)mw->verbs.type, mw->verbs.handle,
					 is_qp ? "through the QP" : "to the region");
	}
	return 0;
}
