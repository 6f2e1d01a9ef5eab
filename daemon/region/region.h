/* A sealed memfd with an address, registered in its domain on one or more devices. */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/base/loop.h"
#include "daemon/memory/address.h"
#include "daemon/memory/memory.h"
#include "daemon/region/registration.h"

struct region {
	uint64_t id;
	struct domain *domain;
	uid_t uid; /* of its creator */
	uint32_t access;
	char *name;
	struct memory memory;
	struct address_block block;
	uint64_t generation;
	record_slot slot;
	bool has_memory; /* or had: its memfd can be lost in a restart */
	bool kept : 1;
	bool keep_pages : 1;  /* when it ends, since clients may still be reading their mappings */
	bool unclean : 1;     /* its last holder ended without letting go */
	bool was_refused : 1; /* a device would not end one of its registrations */
	/* While a call is registering it, other calls on it wait. */
	bool busy : 1;
	struct list waiters;

	struct list holds;
	uint32_t hold_count;
	uint32_t guest_count;	 /* of those holds, other domains' */
	uint32_t onlooker_count; /* of the rest */
	struct hold *exclusive;
	struct list registrations;
	struct list shares;
	struct file *files;

	uint64_t linger_ms; /* that a kept one waits for a new holder; 0 for ever */
	uint64_t linger_deadline_ms;
	struct event *linger_timer;

	uint64_t creator; /* the session, and its request */
	uint64_t origin;
	struct charge charge;
	struct serial_queue serial_queue;
	union {
		UT_hash_handle hh; /* in its domain, by name, until it starts to end */
		struct {
			struct job job;
			struct completion_counter *pending;
		};
		struct retry freeing; /* once its last job is done */
	};
};

/* The id and the block are 0, unless they are being restored. The name may be empty. */
struct region_plan {
	uint64_t id;
	uid_t uid;
	const char *name;
	struct memory memory;
	struct address_block block;
	uint32_t access;
};

extern struct registry regions;

/* NULL, with `error` filled, if refused. */
struct region *region_new(struct domain *domain, const struct region_plan *plan,
			  struct error *error);
/* Records the region, and gives its memfd to the keeper. Only a kept one is refused for a failure.
 */
int region_persist(struct region *region, struct error *error);
/*
 * Ends the region if its domain neither holds nor keeps it. `pending` then waits until it is gone.
 */
void region_collect(struct region *region, struct completion_counter *pending);
/* After a restart: lets go of what nobody came back for. */
void region_settle(struct region *region);
/* Ends the kept regions, at shutdown. */
void regions_end_all(void);

struct region *region_find(struct domain *domain, const char *name);
void region_unname(struct region *region);
struct registration *region_registration(struct region *region, const struct pd *pd);
uint64_t region_address(const struct region *region);
bool region_is_durable(const struct region *region);
void region_stop_lingering(struct region *region);
/* Notes how a holder that could write has ended. */
void region_note_ending(struct region *region, bool clean);
/* Clears `busy`. The region may be gone when this returns. */
void region_resume(struct region *region, struct completion_counter *pending);
/* Leaves the region's charge with a context that would not let go of its pages. */
void region_leave_charge(struct region *region, struct context *context);
