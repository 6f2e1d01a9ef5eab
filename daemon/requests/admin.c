#include "daemon/requests/admin.h"

#include "daemon/base/log.h"
#include "daemon/queue/qp.h"
#include "daemon/region/mw.h"
#include "daemon/region/own-mr.h"
#include "daemon/region/region-end.h"
#include "daemon/region/window.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/session-end.h"

static void record(struct call *call, const struct domain *domain, const char *done,
		   const char *kind, uint64_t id)
{
	log_info("uid %u %s %s %" PRIu64 " of domain %s", call->session->identity.credentials.uid,
		 done, kind, id, domain ? domain->name : "(none)");
	audit(call->session, domain, done, id, kind);
}

/*
 * A device will not deregister a region while a memory window is bound to it. Any session of its
 * PD can bind one, and the daemon does not see where, so all go. Returns whether there were any.
 */
static bool destroy_mws(struct region *region, struct completion_counter *pending)
{
	bool any = false;

	registry_for_each(struct mw, mw, &mws)
		if (object_is_live(&mw->object) && mw->object.session->domain == region->domain &&
		    registration_in_pd(region, mw->pd->pd)) {
			object_destroy(&mw->object, pending);
			any = true;
		}
	return any;
}

/* The same for an MR that is in one PD. */
static bool destroy_mws_in(const struct session_pd *pd, uint32_t access,
			   struct completion_counter *pending)
{
	bool any = false;

	registry_for_each(struct mw, mw, &mws)
		if (access & IBV_ACCESS_MW_BIND && object_is_live(&mw->object) &&
		    mw->pd->pd == pd->pd) {
			object_destroy(&mw->object, pending);
			any = true;
		}
	return any;
}

static int revoke_own_mr(struct call *call, struct own_mr *mr)
{
	/* Its client could still register the memory afterwards. */
	if (!mr->is_confirmed)
		return error_set(&call->error, RBK_E_IN_USE, "id",
				 "client %" PRIu64
				 " is still registering that memory; try again, or kick it",
				 mr->object.session->id);
	if (destroy_mws_in(mr->pd, mr->dev.access, &call->pending))
		return STEP_REPEAT;
	record(call, mr->object.session->domain, "revoked", "memory", mr->object.id);
	mr->revoked = true;
	object_destroy(&mr->object, &call->pending);
	return STEP_LAST;
}

static int revoke_region(struct call *call, struct region *region)
{
	struct error reason;

	if (region_await_idle(call, region) ||
	    (region->access & IBV_ACCESS_MW_BIND && destroy_mws(region, &call->pending)))
		return STEP_REPEAT;
	record(call, region->domain, "revoked", "region", region->id);
	error_set(&reason, RBK_E_REVOKED, NULL, "an administrator revoked the region");
	region->kept = false;
	region->keep_pages = true;
	/* Busy, so that it outlasts its last hold here. */
	region->busy++;
	list_for_each(struct hold, hold, &region->holds, region_link)
		hold_take_away(hold, &reason, &call->pending);
	region_resume(region, &call->pending);
	return STEP_LAST;
}

static int revoke_by_id(struct call *call)
{
	uint64_t id = call->request->revoke->id;
	struct region *region = registry_find(&regions, id);
	struct window *window = registry_find(&windows, id);
	struct qp *qp = registry_find(&qps, id);
	struct own_mr *mr = registry_find(&own_mrs, id);
	struct error reason;

	if (region)
		return revoke_region(call, region);
	if (mr && object_is_live(&mr->object))
		return revoke_own_mr(call, mr);
	if (window && object_is_live(&window->object)) {
		if (destroy_mws_in(window->pd, window->access, &call->pending))
			return STEP_REPEAT;
		record(call, window->object.session->domain, "revoked", "window", id);
		window->tell_client = true;
		window->revoked = true;
		object_destroy(&window->object, &call->pending);
		return STEP_LAST;
	}
	if (qp && object_is_live(&qp->object)) {
		record(call, qp->object.session->domain, "revoked", "QP", id);
		error_set(&reason, RBK_E_REVOKED, NULL, "an administrator revoked QP %u",
			  qp->dev.qpn);
		qp_take_away(qp, &reason, &call->pending);
		return STEP_LAST;
	}
	return error_limit(&call->error, RBK_E_BAD_HANDLE, "id", id, 0,
			   "no region, memory, window or QP has id %" PRIu64
			   "; take the id from a listing",
			   id);
}

const struct handler revoke_handler = { .steps = { STEP(revoke_by_id) }, .admin_only = true };

static int kick(struct call *call)
{
	uint64_t id = call->request->kick->id;
	struct session *session = registry_find(&sessions, id);
	struct error reason;

	if (!session || session == call->session)
		return error_limit(&call->error, RBK_E_BAD_HANDLE, "id", id, 0,
				   "no other client has id %" PRIu64
				   "; take the id from `rdmabrokerctl clients`",
				   id);
	record(call, session->domain, "kicked", "client", id);
	error_set(&reason, RBK_E_REVOKED, NULL, "an administrator ended the session");
	session_end_and_wait(call, session, &reason);
	return STEP_LAST;
}

const struct handler kick_handler = { .steps = { STEP(kick) }, .admin_only = true };

static void (*start_reload)(struct call *call);

void admin_start(void (*on_reload)(struct call *call))
{
	start_reload = on_reload;
}

static int reload(struct call *call)
{
	start_reload(call);
	return STEP_LAST;
}

const struct handler reload_handler = { .steps = { STEP(reload) }, .admin_only = true };
