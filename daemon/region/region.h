/* A sealed memfd or a dma-buf, with an address, registered in its domain on one or more devices. */
#pragma once

#include "daemon/base/loop.h"
#include "daemon/memory/address.h"
#include "daemon/region/registration.h"

struct region {
	uint64_t id;
	struct domain *domain;
	uid_t uid; /* of its creator */
	uint32_t access;
	char *name; /* or NULL */
	struct memory memory;
	struct hole_detector *hole_detector; /* or NULL */
	struct address_block block;
	uint64_t generation;
	record_slot slot;
	bool has_memory; /* or had: its memfd can be lost in a restart */
	bool kept : 1;
	bool keep_pages : 1; /* when it ends, since clients may still be reading their mappings */
	bool unclean : 1;    /* its last holder ended without letting go */
	bool has_stuck_keys : 1; /* a device would not end one of its registrations */
	bool has_prepaid : 1;	 /* one of its registrations `is_prepaid` */
	bool is_pinning : 1;	 /* that is why it is busy */
	struct list waiters;	 /* until it is not busy, or until a registration has moved */
	/* Counts work on it. Until that is done, calls on it wait, and it does not end. */
	uint32_t busy;

	uint32_t hold_count;
	uint32_t owner_holds;  /* of those, its own domain's */
	uint32_t viewer_holds; /* of these, those that are in nobody's way */
	struct list holds;     /* those of its domain's dead sessions come first */
	struct hold *exclusive;
	struct list registrations;
	struct file *files;
	struct charge charge;
	struct serial_queue serial_queue; /* all work on its pages */
	union {
		struct {
			struct list shares;
			uint64_t linger_ms; /* that a kept one waits for a holder; 0 for ever */
			uint64_t linger_deadline_ms;
			struct event *linger_timer;
			uint64_t creator; /* the session, and its request */
			uint64_t origin;
		};
		/* Once it is ending. */
		struct {
			struct job job;
			struct completion_counter *pending;
		};
		struct retry freeing; /* once that job is done */
	};
};

/* The id and the block are 0, unless they are being restored. A dma-buf's block has only a start.
 * The name may be empty. */
struct region_plan {
	uint64_t id;
	uid_t uid;
	const char *name;
	const char *made_by; /* its origin, or NULL */
	struct memory memory;
	struct address_block block;
	uint32_t access;
};

extern struct registry regions;

static inline uint64_t region_address(const struct region *region)
{
	return region->block.start + region->memory.offset % region->memory.page_size;
}

/* The bytes in the pages that it touches. */
static inline uint64_t registration_span(const struct registration *registration)
{
	return memory_span(&registration->region->memory, registration->offset,
			   registration->length);
}

/* It returns STEP_REPEAT while the region is busy. */
static inline int region_await_idle(struct call *call, struct region *region)
{
	return region->busy ? call_wait(call, &region->waiters) : 0;
}

/* NULL, with `error` filled, if refused. */
struct region *region_new(struct domain *domain, const struct region_plan *plan,
			  struct error *error);
struct region *region_find(struct domain *domain, const char *name);
/* Its origin, for one that is listed. */
const char *region_made_by(const struct region *region);
/* After this it cannot be found, by id or by name. */
void region_unlist(struct region *region);
void region_free(struct region *region);

void region_save(struct region *region);
/* Saves it, and gives its memfd to the keeper. A failure counts only if the region is kept. */
int region_persist(struct region *region, struct error *error);
bool region_is_durable(const struct region *region);
/* Notes how a holder that could write has ended. */
void region_note_ending(struct region *region, bool clean);
bool region_restore(const struct restoring *restoring);
/* Makes kept regions of the memfds that have lost their entries. */
void regions_recover(void);
