#include "daemon/region/share.h"

#include <string.h>

#include "daemon/config/accounts.h"
#include "daemon/region/hold.h"
#include "daemon/region/save.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/region.h"
#include "daemon/tenant/audit.h"
#include "proto/text.h"

#define SHARES_MAX 32

struct share *share_find(const struct region *region, const char *domain)
{
	list_for_each(struct share, share, &region->shares, link)
		if (strcmp(share->domain, domain) == 0)
			return share;
	return NULL;
}

static bool is_for(const struct share *share, const struct domain *domain)
{
	if (share->guest || domain->uid == NO_UID)
		return share->guest == domain;
	return share->uid == NO_UID ? strcmp(share->user, domain->name) == 0
				    : share->uid == domain->uid;
}

struct share *share_for(const struct region *region, const struct domain *domain)
{
	list_for_each(struct share, share, &region->shares, link)
		if (is_for(share, domain))
			return share;
	return NULL;
}

/* The user may have had another name when it was made. */
static struct share *find_earlier(const struct region *region, const char *domain, uid_t uid)
{
	list_for_each(struct share, share, &region->shares, link)
		if (uid != NO_UID && share->uid == uid)
			return share;
	return share_find(region, domain);
}

struct share *share_new(struct region *region, const char *domain, uid_t uid, bool writable,
			struct error *error)
{
	if (list_length(&region->shares) >= SHARES_MAX && !find_earlier(region, domain, uid)) {
		error_limit(
			error, RBK_E_QUOTA, "shares", SHARES_MAX + 1, SHARES_MAX,
			"the region is already shared with its limit of %d domains; withdraw one",
			SHARES_MAX);
		return NULL;
	}

	struct share *share = calloc(1, sizeof(*share));
	if (!share) {
		error_no_memory(error);
		return NULL;
	}
	if (charge_take(&share->charge, region->domain, COST([RESOURCE_HOLDS] = 1), error) < 0) {
		free(share);
		return NULL;
	}
	share->region = region;
	share->writable = writable;
	copy_string(share->user, sizeof(share->user), domain);
	share->uid = uid;
	share->guest = uid == NO_UID ? domain_find(NO_UID, domain) : NULL;
	share->domain = share->guest ? domain_ref(share->guest)->name : share->user;
	list_append(&region->shares, &share->link);
	return share;
}

void share_withdraw(struct share *share, struct completion_counter *pending)
{
	struct region *region = share->region;
	struct error reason;

	error_set(&reason, RBK_E_REVOKED, NULL, "domain %s no longer shares the region",
		  region->domain->name);
	record_drop(&share->slot);
	list_for_each(struct hold, hold, &region->holds, region_link)
		if (hold_is_guest(hold) && is_for(share, hold->session->domain))
			hold_take_away(hold, &reason, pending);
	list_remove(&share->link);
	charge_refund(&share->charge);
	domain_unref(share->guest);
	free(share);
}

static int look_up_user(struct call *call)
{
	return user_by_name(call->scratch, call->request->share_region->domain, &call->error);
}

static void changed(struct call *call)
{
	struct region *region = call->object;

	if (region->was_refused && !call->pending.failure)
		call->pending.failure = -EBUSY;
	region_resume(region, &call->pending);
}

static int change(struct call *call, struct region *region, const char *domain, uid_t uid)
{
	Rbk__ShareRegion__Mode mode = call->request->share_region->mode;
	bool writable = mode == RBK__SHARE_REGION__MODE__WRITABLE;
	struct share *old = find_earlier(region, domain, uid);
	struct share *share = NULL;

	if (strcmp(domain, region->domain->name) == 0)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "domain",
				 "domain %s owns the region; its programs can open it as it is",
				 domain);
	if (mode == RBK__SHARE_REGION__MODE__WITHDRAWN && !old && !call->request->replay)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "domain",
				 "region \"%s\" is not shared with domain %s; `rdmabrokerctl show` "
				 "lists its shares",
				 region->name, domain);
	if (mode != RBK__SHARE_REGION__MODE__WITHDRAWN) {
		if (old && old->writable == writable && old->uid == uid)
			return 0;
		share = share_new(region, domain, uid, writable, &call->error);
		if (!share)
			return error_result(&call->error);
	}
	audit(call->session, region->domain, share ? "region-shared" : "region-unshared",
	      region->id, domain);
	region->busy = true;
	if (old)
		share_withdraw(old, &call->pending);
	if (share)
		save_share(share);
	call->object = region;
	/* The other domain may have let go of keys just before, which the device still has. */
	if (old)
		call_await_serial_queue(call, &region->serial_queue, changed);
	else
		region_resume(region, &call->pending);
	return 0;
}

static int handle_share_region(struct call *call)
{
	const Rbk__ShareRegion *request = call->request->share_region;
	const struct user *user = call->scratch;
	struct region *region = NULL;
	int result = name_check(request->domain, "domain", &call->error);

	if (result == 0)
		result = region_find_own(call, request->name, &region);
	if (result)
		return result;
	if ((uint32_t)request->mode > RBK__SHARE_REGION__MODE__WRITABLE)
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "mode",
				 "there is no such way to share; use read-only or writable");
	/* Its fd would give away the whole file, on terms that its owner sets and the daemon
	 * cannot. */
	if (region->memory.imported)
		return error_set(
			&call->error, RBK_E_UNSUPPORTED, "name",
			"region \"%s\" is an imported memfd; share one that the daemon allocated",
			region->name);
	if (user)
		return change(call, region, user->name, user->uid);
	/* A share can be withdrawn from a user who is gone. */
	if (domain_find(NO_UID, request->domain) ||
	    (request->mode == RBK__SHARE_REGION__MODE__WITHDRAWN &&
	     share_find(region, request->domain)))
		return change(call, region, request->domain, NO_UID);

	call->scratch = calloc(1, sizeof(*user));
	if (!call->scratch)
		return error_no_memory(&call->error);
	call_run(call, NULL, look_up_user, NULL);
	return STEP_REPEAT;
}

const struct handler share_region_handler = { .steps = { STEP(handle_share_region) } };
