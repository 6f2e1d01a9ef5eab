/* The rows of regions, shares, windows, own MRs, holds and PDs. */
#include <string.h>

#include "daemon/region/own-mr.h"
#include "daemon/region/share.h"
#include "daemon/region/window.h"
#include "daemon/requests/inspect/rows.h"

static const char *domain_of_region(const void *object)
{
	return ((const struct region *)object)->domain->name;
}

/* `registration` is NULL for a kept region whose device has gone. */
static void add_registration(struct page *page, Rbk__Listing *listing, const struct region *region,
			     const struct registration *registration)
{
	const struct domain *user = registration ? registration->context->domain : region->domain;
	uint64_t now = monotonic_ms();

	if (*page->domain && strcmp(page->domain, user->name) != 0)
		return;

	Rbk__RegionInfo *row = page_message(page, &rbk__region_info__descriptor);
	row->id = region->id;
	row->name = page_text(page, region->name ? region->name : "");
	row->domain = page_text(page, user->name);
	row->owner = page_text(page, region->domain->name);
	row->uid = region->uid;
	row->origin = page_text(page, region_made_by(region));
	row->address = region_address(region);
	row->length = region->memory.length;
	row->access = registration ? registration->access : region->access;
	row->keys = page_message(page, &rbk__keys__descriptor);
	if (registration) {
		row->device = page_text(page, registration->context->dev.device->name);
		keys_to_wire(registration, row->keys);
		row->pd = registration->holds ? registration->pd->id : 0;
	}
	row->generation = registration ? registration->generation : region->generation;
	row->durable = region_is_durable(region);
	row->unclean = region->unclean;
	row->exclusive = region->exclusive != NULL;
	row->linger_ms = region->linger_ms;
	if (region->linger_deadline_ms)
		row->expires_in_ms = MAX(region->linger_deadline_ms, now + 1) - now;
	row->kept = region->kept;
	row->dmabuf = region->memory.is_dmabuf;
	row->page_size = region->memory.page_size;
	row->holders = region->hold_count;
	APPEND(page, listing, regions, row);
}

static void add_region(struct page *page, Rbk__Listing *listing, void *object)
{
	struct region *region = object;

	if (list_empty(&region->registrations) && !region->busy)
		add_registration(page, listing, region, NULL);
	list_for_each(struct registration, registration, &region->registrations, link)
		if (page_has_spare(page))
			add_registration(page, listing, region, registration);
}

static bool region_is_shared_with(const void *object, const char *domain)
{
	return share_find(object, domain, NO_UID) != NULL;
}

const struct listing_kind regions_listing = {
	.objects = &regions,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_region,
	.is_shared_with = region_is_shared_with,
	.add = add_region,
};

static const char *domain_of_shared_region(const void *object)
{
	return list_empty(&((const struct region *)object)->shares) ? NULL
								    : domain_of_region(object);
}

static void add_shares(struct page *page, Rbk__Listing *listing, void *object)
{
	struct region *region = object;

	list_for_each(struct share, share, &region->shares, link) {
		if (*page->domain && strcmp(page->domain, region->domain->name) != 0 &&
		    strcmp(page->domain, share->domain) != 0)
			continue;

		Rbk__ShareInfo *row = page_message(page, &rbk__share_info__descriptor);
		row->region = region->id;
		row->region_name = page_text(page, region->name ? region->name : "");
		row->owner = page_text(page, region->domain->name);
		row->domain = page_text(page, share->domain);
		row->writable = share->writable;
		APPEND(page, listing, shares, row);
	}
}

const struct listing_kind shares_listing = {
	.objects = &regions,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_shared_region,
	.is_shared_with = region_is_shared_with,
	.add = add_shares,
};

static bool window_relates_to(const void *object, uint64_t id)
{
	const struct window *window = object;

	return window->object.session->id == id || window->hold->region->id == id ||
	       window->pd->pd->id == id;
}

static void add_window(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct window *window = object;
	const struct registration *registration = window->registration;
	Rbk__WindowInfo *row = page_message(page, &rbk__window_info__descriptor);
	uint64_t now = monotonic_ms();

	row->id = window->object.id;
	row->region = registration->region->id;
	row->region_name =
		page_text(page, registration->region->name ? registration->region->name : "");
	row->device = page_text(page, registration->context->dev.device->name);
	SET_SESSION(page, row, window->object.session);
	row->address = registration->address;
	row->offset = registration->offset;
	row->length = registration->length;
	row->access = window->access;
	row->pd = registration->pd->id;
	row->rkey = registration->mr.rkey;
	if (window->deadline_ms)
		row->expires_in_ms = MAX(window->deadline_ms, now + 1) - now;
	APPEND(page, listing, windows, row);
}

const struct listing_kind windows_listing = {
	.objects = &windows,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_object,
	.relates_to = window_relates_to,
	.add = add_window,
};

static bool own_mr_relates_to(const void *object, uint64_t id)
{
	const struct own_mr *mr = object;

	return mr->object.session->id == id || mr->pd->pd->id == id;
}

static void add_own_mr(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct own_mr *mr = object;
	Rbk__MemoryInfo *row = page_message(page, &rbk__memory_info__descriptor);

	row->id = mr->object.id;
	row->device = page_text(page, object_context(&mr->object)->dev.device->name);
	SET_SESSION(page, row, mr->object.session);
	row->address = mr->dev.address;
	row->length = mr->dev.length;
	row->iova = mr->dev.iova;
	row->access = mr->dev.access;
	row->rkey = mr->dev.mr.rkey;
	row->pd = mr->pd->pd->id;
	APPEND(page, listing, memory, row);
}

const struct listing_kind memory_listing = {
	.objects = &own_mrs,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_object,
	.relates_to = own_mr_relates_to,
	.add = add_own_mr,
};

static const char *domain_of_hold(const void *object)
{
	const struct hold *hold = object;

	return hold->object.state == OBJECT_ENDING ? NULL : hold->object.session->domain->name;
}

static bool hold_relates_to(const void *object, uint64_t id)
{
	const struct hold *hold = object;

	return hold->object.session->id == id || hold->region->id == id ||
	       (hold->pd && hold->pd->pd->id == id);
}

static void add_hold(struct page *page, Rbk__Listing *listing, void *object)
{
	struct hold *hold = object;
	const struct identity *who = identity_describe(&hold->object.session->identity);
	Rbk__HoldInfo *row = page_message(page, &rbk__hold_info__descriptor);

	row->id = hold->object.id;
	row->region = hold->region->id;
	row->region_name = page_text(page, hold->region->name ? hold->region->name : "");
	if (hold->pd) {
		row->device = page_text(page, hold->pd->pd->context->dev.device->name);
		row->pd = hold->pd->pd->id;
	}
	/* Until then a worker is writing its keys. */
	if (hold->registration && !list_empty(&hold->registration->link))
		row->rkey = hold->registration->mr.rkey;
	SET_SESSION(page, row, hold->object.session);
	row->command = page_text(page, who->command);
	if (hold->alias && !hold->region->busy) {
		row->alias_address = hold->alias->address;
		row->alias_rkey = hold->alias->mr.rkey;
	}
	APPEND(page, listing, holds, row);
}

const struct listing_kind holds_listing = {
	.objects = &holds,
	.objects_max = PAGE_CLIENTS_MAX,
	.domain_of = domain_of_hold,
	.relates_to = hold_relates_to,
	.add = add_hold,
};

static const char *domain_of_pd(const void *object)
{
	const struct session_pd *pd = object;

	return pd->pd && pd->pd->ready ? pd->object.session->domain->name : NULL;
}

static bool pd_relates_to(const void *object, uint64_t id)
{
	const struct session_pd *pd = object;

	return pd->object.session->id == id || pd->pd->id == id;
}

static void add_pd(struct page *page, Rbk__Listing *listing, void *object)
{
	const struct session_pd *pd = object;
	Rbk__PdInfo *row = page_message(page, &rbk__pd_info__descriptor);

	row->id = pd->pd->id;
	row->name = page_text(page, pd->name);
	row->device = page_text(page, pd->pd->context->dev.device->name);
	SET_SESSION(page, row, pd->object.session);
	row->is_default = session_pd_is_default(pd);
	row->objects = pd->users;
	row->handle = pd->pd->dev.handle;
	APPEND(page, listing, pds, row);
}

const struct listing_kind pds_listing = {
	.objects = &session_pds,
	.objects_max = PAGE_OBJECTS_MAX,
	.domain_of = domain_of_pd,
	.relates_to = pd_relates_to,
	.add = add_pd,
};
