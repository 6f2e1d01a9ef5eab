#include "daemon/server/replay.h"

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
	list_for_each(struct session_pd, own, &session->pds, session_link)
		if (own->origin == call->id && !own->users)
			session_pd_destroy(own, pending);
	return pending->count > before;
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
	case RBK__REQUEST__BODY_REVOKE_WINDOW:
		return !registry_find(&windows, request->revoke_window->id);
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
