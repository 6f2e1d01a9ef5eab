/* Resizing a CQ. The daemon moves its completions to a new ring, and nobody polls meanwhile. */
#include "lib/core/lifecycle.h"
#include "lib/queue/datapath.h"

static int take_ring(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct cq *cq = call->data;
	const struct datapath *datapath = cq->device->datapath;

	if (reply->resized_cq->entries > INT_MAX)
		return reply_malformed(&call->error, "has a CQ of an impossible size");
	if (datapath->move_cq(cq, reply->resized_cq, datapath->has_ring_fds ? fds->fd[0] : -1,
			      &call->error) < 0)
		return error_result(&call->error);
	cq->verbs.cqe = (int)reply->resized_cq->entries;
	return 0;
}

static int resize(struct cq *cq, uint32_t entries, struct error *error)
{
	const struct datapath *datapath = cq->device->datapath;
	Rbk__ResizeCq *wire = MESSAGE(ResizeCq, resize_cq, .cq = cq->object.id, .entries = entries);

	if (!datapath->move_cq)
		return error_set(error, RBK_E_UNSUPPORTED, "cq",
				 "a CQ cannot be resized on the direct path of %s; make a new one",
				 cq->device->info.name);
	if (cq->object.dead)
		return object_dead_error(&cq->object, "cq", error);
	if (cq->resizing)
		return error_set(error, RBK_E_IN_USE, "cq",
				 "the CQ is being resized already; wait for that to end");
	if (entries && entries < (uint32_t)cq->verbs.cqe && datapath->count_owed &&
	    datapath->count_owed(cq) > entries)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "entries", entries, 0,
				   "the CQ holds or is about to get more than %u completions; "
				   "poll them first",
				   entries);

	cq->resizing = true;
	datapath->pause_cq(cq, true);

	int result =
		call_run(CALL(cq->object.session, RESIZED_CQ, .expect_fds = datapath->has_ring_fds,
			      .on_reply = take_ring, .data = cq, .slow = true),
			 REQUEST(RESIZE_CQ, resize_cq, wire), error);
	datapath->pause_cq(cq, false);
	cq->resizing = false;
	return result;
}

int rbk_cq_resize(struct ibv_cq *cq, uint32_t entries)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(cq, &cq_type, &error);

	if (!session || resize(cq_of(cq), entries, &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}
