/* A sealed memfd with an address, registered in its domain on one or more devices. */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/broker/address.h"
#include "daemon/broker/memory.h"
#include "daemon/broker/registration.h"

struct region {
	uint64_t id;
	struct domain *domain;
	uid_t uid; /* of its creator */
	char *name;
	UT_hash_handle hh;
	struct memory memory;
	struct address_block block;
	uint32_t access;
	uint64_t generation;
	bool kept;
	bool keep_pages; /* when it ends, since clients may still be reading their mappings */
	/* While a call is registering it, other calls on it wait. */
	bool busy;
	struct list waiters;
	struct list holds;
	uint32_t hold_count;
	struct list registrations;
	struct charge charge;
	struct strand strand;
	struct barrier *barrier;
	struct job job;
};

extern struct registry regions;

/* It has no memfd yet. `name` may be empty. NULL, with `error` filled, if refused. */
struct region *region_new(struct session *creator, const char *name, const struct memory *memory,
			  uint32_t access, struct error *error);
/* Ends the region if it is neither held nor kept. `barrier` then waits until it is gone. */
void region_collect(struct region *region, struct barrier *barrier);
/* Ends the kept regions, at shutdown. */
void regions_end_all(void);

struct region *region_find(struct domain *domain, const char *name);
struct registration *region_registration(struct region *region, const struct context *context);
uint64_t region_address(const struct region *region);
/* Clears `busy`. The region may be gone when this returns. */
void region_resume(struct region *region, struct barrier *barrier);
/* Leaves the region's charge with a context that would not let go of its pages. */
void region_strand_charge(struct region *region, struct context *context);
