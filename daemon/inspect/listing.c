#include "daemon/inspect/listing.h"

#include <string.h>

#include "daemon/broker/qp-info.h"
#include "daemon/broker/region.h"
#include "daemon/inspect/page.h"

/* These bound how long one page keeps the loop from other clients. */
#define OBJECTS_SEEN_MAX 4096
#define ROWS_MAX 256
#define QUERIED_ROWS_MAX 32

struct listing_kind {
	const struct registry *objects;
	size_t objects_max;
	const struct domain *(*domain_of)(const void *object);
	/* Appends the object's rows, which may be none. */
	void (*add)(struct page *page, Rbk__Listing *listing, void *object);
};

#define APPEND(page, listing, field, row)                                                          \
	do {                                                                                       \
		if (!(listing)->field)                                                             \
			(listing)->field = page_allocate(page, 2 * ROWS_MAX * sizeof(void *));     \
		(listing)->field[(listing)->n_##field++] = (row);                                  \
	} while (0)

static const struct domain *domain_of_region(const void *object)
{
	return ((const struct region *)object)->domain;
}

static void add_region(struct page *page, Rbk__Listing *listing, void *object)
{
	struct region *region = object;

	list_for_each(struct registration, registration, &region->registrations, link) {
		Rbk__RegionInfo *row = page_message(page, &rbk__region_info__descriptor);

		row->id = region->id;
		row->name = page_text(page, region->name ? region->name : "");
		row->device = page_text(page, registration->context->dev.device->name);
		row->domain = page_text(page, registration->context->domain->name);
		row->uid = region->uid;
		row->address = registration->address;
		row->length = registration->length;
		row->access = registration->access;
		row->keys = page_allocate(page, sizeof(*row->keys));
		keys_to_wire(registration, row->keys);
		row->generation = region->generation;
		row->kept = region->kept;
		row->page_size = region->memory.page_size;
		row->holders = region->hold_count;
		APPEND(page, listing, regions, row);
	}
}

static const struct domain *domain_of_qp(const void *object)
{
	return ((const struct qp *)object)->session->domain;
}

static void add_qp(struct page *page, Rbk__Listing *listing, void *object)
{
	if (qp_is_live(object))
		APPEND(page, listing, qps,
		       qp_describe(object, page_allocate(page, sizeof(struct qp_info))));
}

static const struct listing_kind kinds[] = {
	[RBK__LIST__KIND__REGIONS] = { &regions, ROWS_MAX, domain_of_region, add_region },
	[RBK__LIST__KIND__QPS] = { &qps, QUERIED_ROWS_MAX, domain_of_qp, add_qp },
};

static bool is_shown(const struct session *viewer, const struct domain *domain, const char *only)
{
	return (viewer->admin || domain == viewer->domain) &&
	       (!*only || strcmp(domain->name, only) == 0);
}

int handle_list(struct call *call)
{
	const Rbk__List *request = call->request->list;
	Rbk__Listing listing = RBK__LISTING__INIT;
	CLEANUP(page_close) struct page page = { 0 };
	size_t shown = 0;

	if ((size_t)request->kind >= ARRAY_SIZE(kinds) || !kinds[request->kind].objects)
		return error_limit(&call->error, RBK_E_UNSUPPORTED, "kind", (uint32_t)request->kind,
				   0, "the daemon has no listing of kind %d", request->kind);
	if (page_open(&page) < 0)
		return error_no_memory(&call->error);

	const struct listing_kind *kind = &kinds[request->kind];
	listing.next = request->after;
	for (size_t seen = 0;
	     seen < OBJECTS_SEEN_MAX && shown < kind->objects_max && page_has_room(&page); seen++) {
		void *object = registry_next(kind->objects, &listing.next);

		if (!object) {
			listing.next = 0;
			break;
		}
		if (is_shown(call->session, kind->domain_of(object), request->domain)) {
			kind->add(&page, &listing, object);
			shown++;
		}
	}
	CALL_REPLY(call, -1, LISTING, listing, &listing);
	return 0;
}
