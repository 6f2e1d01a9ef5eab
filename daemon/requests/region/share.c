/* Sharing a region with another domain, and withdrawing that. */
#include "daemon/region/share.h"

#include <string.h>

#include "daemon/config/accounts.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/region/region.h"
#include "daemon/tenant/audit.h"
#include "proto/text.h"

static int find_region(struct call *call)
{
	const char *name = call->request->share_region->name;
	struct region *region = call->object = region_find_own(call, name);

	if (!region)
		return error_result(&call->error);
	/* Its fd would give away the whole file, on terms that the daemon does not set. */
	if (region->memory.imported && !region->memory.is_dmabuf)
		return error_set(
			&call->error, RBK_E_UNSUPPORTED, "name",
			"region \"%s\" is an imported memfd; share one that the daemon allocated",
			name);
	return region_await_idle(call, region);
}

static int check(struct call *call)
{
	const Rbk__ShareRegion *request = call->request->share_region;
	struct user *guest = call->state;

	if (name_check(request->domain, "domain", &call->error) < 0)
		return error_result(&call->error);
	if ((uint32_t)request->mode > RBK__SHARE_REGION__MODE__WRITABLE)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "mode",
				 "there is no such way to share; use read-only or writable");
	guest->uid = NO_UID;
	copy_string(guest->name, sizeof(guest->name), request->domain);
	/* A named domain needs no look-up, and a share can be withdrawn from a user who is gone. */
	if (domain_find(NO_UID, guest->name) ||
	    (request->mode == RBK__SHARE_REGION__MODE__WITHDRAWN &&
	     share_find(call->object, guest->name, NO_UID)))
		return STEP_SKIP;
	return STEP_NEXT;
}

static int look_up_user(struct call *call)
{
	return user_by_name(call->state, call->request->share_region->domain, &call->error);
}

static void do_nothing(struct job *job)
{
}

static void old_keys_are_gone(struct job *job)
{
	struct call *call = container_of(job, struct call, job);
	struct region *region = call->object;
	int result = region->has_stuck_keys && !call->pending.failure ? -EBUSY : 0;

	region_resume(region, &call->pending);
	counter_done_with(&call->pending, result);
}

static void withdraw(struct call *call, struct share *share)
{
	struct region *region = share->region;

	region->busy++;
	share_withdraw(share, &call->pending);
	/* The guest may have released keys just before, so wait for all work on the region. */
	counter_add(&call->pending);
	job_submit(&call->job, &region->domain->destroy_queue, &region->serial_queue, do_nothing,
		   old_keys_are_gone);
}

static bool has_been_destroyed(const struct user *guest)
{
	const struct domain *domain = domain_find(NO_UID, guest->name);

	return guest->uid == NO_UID && (!domain || domain->definition.ending);
}

static int change(struct call *call)
{
	Rbk__ShareRegion__Mode mode = call->request->share_region->mode;
	bool writable = mode == RBK__SHARE_REGION__MODE__WRITABLE;
	const struct user *guest = call->state;
	struct region *region = call->object;
	struct share *old = share_find(region, guest->name, guest->uid);
	struct share *share = NULL;

	if (strcmp(guest->name, region->domain->name) == 0)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "domain",
				 "domain %s owns the region; its programs can open it as it is",
				 guest->name);
	if (mode == RBK__SHARE_REGION__MODE__WITHDRAWN && !old && !call->is_replay)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "domain",
				 "region \"%s\" is not shared with domain %s; `rdmabrokerctl show` "
				 "lists its shares",
				 region->name, guest->name);
	if (mode != RBK__SHARE_REGION__MODE__WITHDRAWN) {
		if (has_been_destroyed(guest))
			return error_set(&call->error, RBK_E_NO_SUCH_DOMAIN, "domain",
					 "domain %s has been destroyed", guest->name);
		if (old && old->writable == writable && old->uid == guest->uid)
			return STEP_LAST;
		share = share_new(region, guest->name, guest->uid, writable, &call->error);
		if (!share)
			return error_result(&call->error);
	}
	audit(call->session, region->domain, share ? "region-shared" : "region-unshared",
	      region->id, guest->name);
	if (old)
		withdraw(call, old);
	if (share)
		share_save(share);
	return STEP_LAST;
}

/* The region may end during the look-up, so it is found again. */
const struct handler share_region_handler = {
	.steps = { STEP(find_region), STEP(check), WORKER_STEP(look_up_user, NULL),
		   STEP(find_region), STEP(change) },
	.state_size = sizeof(struct user),
};
