#include "lib/region/mw.h"

#include <inttypes.h>

#include "lib/core/lifecycle.h"

struct mw {
	struct ibv_mw verbs;
	struct object object;
	/* The ids of what its last bind holds, or 0. Posting sets them with no session lock. */
	_Atomic uint64_t region;
	_Atomic uint64_t qp;
};

static int init_mw(void *self, const Rbk__Reply *reply, struct wire_fds *fds, struct error *error)
{
	struct mw *mw = self;

	mw->verbs.rkey = reply->mw->rkey;
	mw->verbs.handle = reply->mw->handle;
	return 0;
}

static void release_mw(void *self)
{
	pd_put(((struct mw *)self)->verbs.pd);
}

static void take_restart(void *self)
{
	struct mw *mw = self;

	mw->object.dead = device_is_relayed(pd_of(mw->verbs.pd)->device);
}

const struct object_type mw_type = {
	.argument = "mw",
	.noun = "memory window",
	.offset = offsetof(struct mw, object),
	.reply = RBK__REPLY__BODY_MW,
	.id_offset = offsetof(Rbk__Mw, id),
	.destroy_request = RBK__REQUEST__BODY_DEALLOC_MW,
	.gives_access = true,
	.init = init_mw,
	.release = release_mw,
	.on_restart = take_restart,
};

struct ibv_mw *mw_alloc(struct ibv_pd *verbs, enum ibv_mw_type type)
{
	struct pd *pd = pd_of(verbs);
	struct error error;
	ENTERED struct rbk_session *session =
		session_enter(pd->device->session, &session_type, &error);
	Rbk__AllocMw *wire = MESSAGE(AllocMw, alloc_mw, .device = pd->device->info.name,
				     .pd = pd->object.id, .type = type);
	struct mw *mw = session ? object_new(session, &mw_type, sizeof(*mw), &error) : NULL;

	if (mw) {
		mw->verbs = (struct ibv_mw){ .context = verbs->context,
					     .pd = pd_get(pd),
					     .type = type };
		if (object_create(&mw->object, REQUEST(ALLOC_MW, alloc_mw, wire), 0, &error) == 0)
			return &mw->verbs;
	}
	api_fail("ibv_alloc_mw", &error);
	return NULL;
}

int mw_dealloc(struct ibv_mw *mw)
{
	return -object_destroy_call("ibv_dealloc_mw", mw, &mw_type);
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
	const struct object *object = &container_of(mw, struct mw, verbs)->object;
	struct ibv_send_wr *bad;

	if (!qp)
		return api_null("qp", error);
	if (object->dead)
		return object_dead_error(object, "mw", error);
	if (qp->context != mw->context)
		return error_set(error, RBK_E_BAD_HANDLE, "qp",
				 "the QP and the memory window do not share a context; "
				 "make them in one session, on one device");
	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return error_set(error, RBK_E_BAD_WORK_REQUEST, "mw_access_flags",
				 "a memory window of type 1 cannot be zero-based; use type 2");
	if (ibv_post_send(qp, &wr, &bad))
		return api_last_failure(error);
	/* As in verbs, the program puts the old key back if the bind completes with an error. */
	mw->rkey = wr.bind_mw.rkey;
	return 0;
}

int mw_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct error error;

	return -api_result("ibv_bind_mw", post_bind(qp, mw, bind, &error), &error);
}

void mw_note_bind(uint64_t qp, const struct ibv_send_wr *wr)
{
	struct mw *mw = container_of(wr->bind_mw.mw, struct mw, verbs);
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	if (info->length) {
		mw->region = region_of(info->mr)->object.id;
		mw->qp = mw->verbs.type == IBV_MW_TYPE_2 ? qp : 0;
	} else if (mw->verbs.type == IBV_MW_TYPE_1) {
		/* On type 2 the device fails such a bind, and the window stays as it was. */
		mw->region = 0;
	}
}

int mw_check_unbound(const struct object *held, bool is_qp, struct error *error)
{
	if (session_is_lost(held->session))
		return 0;
	for (struct object *object = object_first(held->session, &mw_type); object;
	     object = object->by_id.next) {
		const struct mw *mw = object->self;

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
