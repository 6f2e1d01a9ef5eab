#include "daemon/region/share.h"

#include <string.h>

#include "daemon/region/hold.h"
#include "daemon/tenant/named-domains.h"
#include "proto/text.h"

#define SHARES_MAX 32

struct share *share_find(const struct region *region, const char *domain, uid_t uid)
{
	struct share *by_name = NULL;

	list_for_each(struct share, share, &region->shares, link) {
		/* The user may have had another name when it was made. */
		if (uid != NO_UID && share->uid == uid)
			return share;
		if (!by_name && strcmp(share->domain, domain) == 0)
			by_name = share;
	}
	return by_name;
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

struct share *share_new(struct region *region, const char *domain, uid_t uid, bool writable,
			struct error *error)
{
	if (list_length(&region->shares) >= SHARES_MAX && !share_find(region, domain, uid)) {
		error_limit(
			error, RBK_E_QUOTA, "shares", SHARES_MAX + 1, SHARES_MAX,
			"the region is already shared with its limit of %d domains; withdraw one",
			SHARES_MAX);
		return NULL;
	}

	struct share *share =
		NEW_CHARGED(struct share, region->domain, COST([RESOURCE_HOLDS] = 1), error);
	if (!share)
		return NULL;
	share->region = region;
	share->writable = writable;
	copy_string(share->user, sizeof(share->user), domain);
	share->uid = uid;
	share->guest = uid == NO_UID ? domain_find(NO_UID, domain) : NULL;
	share->domain = share->guest ? domain_ref(share->guest)->name : share->user;
	list_append(&region->shares, &share->link);
	return share;
}

void share_free(struct share *share)
{
	record_drop(&share->slot);
	list_remove(&share->link);
	charge_refund(&share->charge);
	domain_unref(share->guest);
	free(share);
}

void share_withdraw(struct share *share, struct completion_counter *pending)
{
	struct region *region = share->region;
	struct error reason;

	error_set(&reason, RBK_E_REVOKED, NULL, "domain %s no longer shares the region",
		  region->domain->name);
	record_drop(&share->slot);
	list_for_each(struct hold, hold, &region->holds, region_link)
		if (hold_is_guest(hold) && is_for(share, hold->object.session->domain))
			hold_take_away(hold, &reason, pending);
	share_free(share);
}

void share_save(struct share *share)
{
	State__Share state = STATE__SHARE__INIT;

	state.region = share->region->id;
	state.domain = share->domain;
	state.uid_plus_one = share->uid + 1;
	if (share->guest)
		state.definition = definition_number(&share->guest->definition);
	state.writable = share->writable;
	record_save(&share->slot, &ENTRY(SHARE, share, &state, .id = state.region));
}

bool share_restore(const struct restoring *restoring)
{
	const State__Share *state = restoring->entry->share;
	struct region *region = registry_find(&regions, state->region);
	uid_t uid = state->uid_plus_one - 1;
	const char *guest = named_domain_of_share(state);
	struct error unused;
	struct share *share = region && region->name && guest
				      ? share_new(region, guest, uid, state->writable, &unused)
				      : NULL;

	if (share)
		share->slot = take_slot(restoring);
	if (share && share->guest && !state->definition)
		share_save(share);
	return share;
}
