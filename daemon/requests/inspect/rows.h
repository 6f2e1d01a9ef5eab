/* The rows of each listing. */
#pragma once

#include "daemon/base/registry.h"
#include "daemon/config/policy.h"
#include "daemon/requests/inspect/page.h"

#define PAGE_OBJECTS_MAX 256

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

/* NULL if there is no such kind. */
const struct listing_kind *listing_kind(Rbk__List__Kind kind);

/* Gives RESOURCE_COUNT of them. */
Rbk__Usage **usage_to_wire(struct page *page, const uint64_t *used, const struct policy *policy);
