#include "daemon/server/replay.h"

#include "daemon/queue/connection.h"
#include "daemon/queue/listener.h"
#include "daemon/queue/qp-info.h"
#include "daemon/region/mw.h"
#include "daemon/region/window.h"

static struct hold *hold_made_by(const struct call *call)
{
	list_for_each(struct hold, hold, &call->session->holds, session_link)
		if (hold->origin == call->id)
			return hold;
	return NULL;
}

/* The client never heard of these, so making them again is as good as having made them once. */
static bool discard_unannounced(struct call *call, struct completion_counter *pending)
{
	struct session *session = call->session;
	unsigned int before = pending->count;

	list_for_each(struct hold, hold, &session->holds, session_link)
		list_for_each(struct window, window, &hold->windows, link)
			if (window->origin == call->id)
				window_destroy(window, pending);
	list_for_each(struct mw, mw, &session->mws, link)
		if (mw->origin == call->id)
			mw_destroy(mw, pending);
	list_for_each(struct qp, qp, &session->qps, link)
		if (qp->origin == call->id)
			qp_destroy(qp, pending);
	list_for_each(struct listener, listener, &session->listeners, link)
		if (listener->origin == call->id)
			listener_destroy(listener, pending);
	list_for_each(struct session_pd, own, &session->pds, session_link)
		if (own->origin == call->id && !own->users)
			session_pd_destroy(own, pending);
	return pending->count > before;
}

static struct qp *qp_moved_by(struct call *call, uint64_t id)
{
	struct qp *qp = registry_find(&qps, id);

	return qp && qp->session == call->session && qp_is_live(qp) && qp->last_move == call->id
		       ? qp
		       : NULL;
}

static bool answer_connection(struct call *call, uint64_t id)
{
	struct qp *qp = qp_moved_by(call, id);

	if (qp)
		connection_reply(call, connection_peer_data(qp->connection));
	return qp;
}

static bool answer_alias(struct call *call)
{
	struct hold *hold = registry_find(&holds, call->request->alias_region->hold);
	Rbk__Keys keys;

	if (!hold || hold->session != call->session || !hold->alias || !hash_added(hold->alias))
		return false;
	keys_to_wire(hold->alias, &keys);
	CALL_REPLY(call, -1, KEYS, keys, &keys);
	return true;
}

/* By now the name may be another region's. */
static bool answer_delete(struct call *call)
{
	const struct session *session = call->session;

	if (call->id < session->delete_request)
		error_set(&call->error, RBK_E_RESTARTED, NULL,
			  "the daemon restarted, and the region may or may not be deleted; look, "
			  "and ask again");
	return call->id < session->delete_request ||
	       (call->id == session->delete_request &&
		!registry_find(&regions, session->deleted_region));
}

/* Returns true if the old daemon had carried it out, and it is now answered. */
static bool answer_from_record(struct call *call)
{
	const Rbk__Request *request = call->request;
	struct hold *hold;
	struct qp *qp;

	switch (request->body_case) {
	case RBK__REQUEST__BODY_CREATE_REGION:
	case RBK__REQUEST__BODY_OPEN_REGION:
		if ((hold = hold_made_by(call)) && hold->slot)
			hold_reply(call, hold);
		return hold && hold->slot;
	case RBK__REQUEST__BODY_ALIAS_REGION:
		return answer_alias(call);
	case RBK__REQUEST__BODY_DELETE_REGION:
		return answer_delete(call);
	case RBK__REQUEST__BODY_RELEASE_REGION:
		return !registry_find(&holds, request->release_region->id);
	case RBK__REQUEST__BODY_DESTROY_PD:
		return !registry_find(&session_pds, request->destroy_pd->id);
	case RBK__REQUEST__BODY_DESTROY_QP:
		return !registry_find(&qps, request->destroy_qp->id);
	case RBK__REQUEST__BODY_REVOKE_WINDOW:
		return !registry_find(&windows, request->revoke_window->id);
	case RBK__REQUEST__BODY_CONNECT:
		return answer_connection(call, request->connect->qp);
	case RBK__REQUEST__BODY_ACCEPT:
		return answer_connection(call, request->accept->qp);
	case RBK__REQUEST__BODY_CONNECT_ENDPOINT:
		return qp_moved_by(call, request->connect_endpoint->qp);
	case RBK__REQUEST__BODY_PAIR_QPS:
		return qp_moved_by(call, request->pair_qps->a) &&
		       qp_moved_by(call, request->pair_qps->b);
	case RBK__REQUEST__BODY_MODIFY_QP:
		if ((qp = qp_moved_by(call, request->modify_qp->qp)))
			qp_reply_with_info(call, qp, IBV_QPS_UNKNOWN);
		return qp;
	default:
		return false;
	}
}

bool replay(struct call *call)
{
	if (answer_from_record(call))
		return true;
	discard_unannounced(call, &call->pending);
	return false;
}
