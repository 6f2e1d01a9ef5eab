/* The rows of each listing. */
#pragma once

#include "daemon/base/registry.h"
#include "daemon/config/policy.h"
#include "daemon/requests/inspect/page.h"
#include "daemon/tenant/object.h"
#include "daemon/tenant/session.h"

#define PAGE_OBJECTS_MAX 256
/* Each of these may read two files in /proc. */
#define PAGE_CLIENTS_MAX 32

/* A region has a row for each device, and the page's bytes run out before twice its objects do. */
#define APPEND(page, listing, field, row)                                                          \
	do {                                                                                       \
		if (!(listing)->field)                                                             \
			(listing)->field =                                                         \
				page_allocate(page, 2 * PAGE_OBJECTS_MAX * sizeof(void *));        \
		(listing)->field[(listing)->n_##field++] = (row);                                  \
	} while (0)

/* Fills the columns that say whose an object is. */
#define SET_SESSION(page, row, owner)                                                              \
	do {                                                                                       \
		(row)->domain = page_text(page, (owner)->domain->name);                            \
		(row)->session = (owner)->id;                                                      \
		(row)->uid = (owner)->identity.credentials.uid;                                    \
		(row)->pid = (uint32_t)(owner)->identity.credentials.pid;                          \
		(row)->origin = page_text(page, (owner)->identity.origin);                         \
	} while (0)

struct listing_kind {
	const struct registry *objects;
	size_t objects_max; /* in a page */
	/* The name of the object's domain, or NULL to leave the object out. */
	const char *(*domain_of)(const void *object);
	/* Whether it belongs to, or is a use of, another object. It may be NULL. */
	bool (*relates_to)(const void *object, uint64_t id);
	/* Whether another domain has a part in it. It may be NULL. */
	bool (*is_shared_with)(const void *object, const char *domain);
	void (*add)(struct page *page, Rbk__Listing *listing, void *object);
};

extern const struct listing_kind ahs_listing, channels_listing, clients_listing, cm_ids_listing,
	domains_listing, errors_listing, holds_listing, listeners_listing, memory_listing,
	pds_listing, qps_listing, regions_listing, shares_listing, srqs_listing, windows_listing;

static inline const char *domain_of_object(const void *listed)
{
	const struct object *object = listed;

	return object_is_live(object) ? object->session->domain->name : NULL;
}

static inline bool is_of_session(const void *listed, uint64_t id)
{
	const struct object *object = listed;

	return object->session->id == id;
}

/* Gives RESOURCE_COUNT of them. */
Rbk__Usage **usage_to_wire(struct page *page, const uint64_t *used, const struct policy *policy);
