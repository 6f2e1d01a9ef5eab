#include "daemon/inspect/listing.h"

#include <string.h>

#include "daemon/broker/audit.h"
#include "daemon/inspect/rows.h"

/*
 * With the page's own limits, this bounds how long one request keeps the loop from other clients.
 */
#define OBJECTS_SEEN_MAX 4096

static bool is_shown(const struct listing_kind *kind, const void *object, uint64_t id,
		     const char *only, uint64_t about)
{
	const char *domain = kind->domain_of(object);

	if (!domain || (*only && strcmp(domain, only) != 0 &&
			!(kind->is_shared_with && kind->is_shared_with(object, only))))
		return false;
	return !about || about == id || (kind->relates_to && kind->relates_to(object, about));
}

int handle_list(struct call *call)
{
	const Rbk__List *request = call->request->list;
	const struct listing_kind *kind = listing_kind(request->kind);
	Rbk__Listing listing = RBK__LISTING__INIT;
	CLEANUP(page_close) struct page page = { 0 };
	size_t shown = 0;

	if (!kind)
		return error_limit(&call->error, RBK_E_UNSUPPORTED, "kind", (uint32_t)request->kind,
				   0, "the daemon has no listing of kind %d", request->kind);
	if (page_open(&page) < 0)
		return error_no_memory(&call->error);

	page.domain = call->session->admin ? request->domain : call->session->domain->name;
	if (*request->domain && !audit_shows(call->session, request->domain)) {
		CALL_REPLY(call, -1, LISTING, listing, &listing);
		return 0;
	}
	listing.next = request->after;
	for (size_t seen = 0;
	     seen < OBJECTS_SEEN_MAX && shown < kind->objects_max && page_has_room(&page); seen++) {
		void *object = registry_next(kind->objects, &listing.next);

		if (!object) {
			listing.next = 0;
			break;
		}
		if (is_shown(kind, object, listing.next, page.domain, request->about)) {
			kind->add(&page, &listing, object);
			shown++;
		}
	}
	CALL_REPLY(call, -1, LISTING, listing, &listing);
	return 0;
}
