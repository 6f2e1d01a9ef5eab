/* One MR: a range of a region, pinned in one PD under one pair of keys. */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/memory/fixed-mapping.h"
#include "daemon/memory/pin.h"
#include "daemon/region/pd.h"

struct region;

struct registration {
	struct list link; /* in its region, unless it is an alias or a window */
	union {
		struct {
			UT_hash_handle hh; /* in its context, by `hash_key` */
			uint64_t hash_key;
		};
		/* Once it is being destroyed. */
		struct {
			struct job job;
			struct completion_counter *pending;
			int result;
			struct early_end *early;
		};
	};
	struct region *region;
	struct context *context;
	struct pd *pd;
	uint64_t offset;
	uint64_t length;
	uint64_t address;
	uint64_t generation;
	uint32_t access;
	unsigned int holds;
	uint64_t program; /* of its last holder */
	uint64_t session; /* that last held it, under this daemon */
	struct list unheld_link;
	/* While it moves, or ends unheld: the PD from which it can perhaps still be reached. */
	struct pd *former_pd;
	struct pd_move *move;
	pid_t pid; /* of that session */
	record_slot slot;
	bool holder_died;
	bool unmap_later;
	bool pinned;
	struct pin pin;
	struct dev_mr mr;
	struct mapping mapping;	     /* kept only if the device reaches the pages through it */
	struct fixed_mapping *fixed; /* in its place, if the device needs it at `address` */
	struct charge charge;
};

/* Checks it against the device and takes its charge. NULL, with `error` filled, if refused. */
struct registration *registration_new(struct region *region, struct pd *pd, uint64_t offset,
				      uint64_t length, uint32_t access, struct error *error);
/* Before pinning a region that has no memfd yet: takes one from the reserve, if that can serve. */
void registration_prepare_new(struct registration *registration);
/* On a worker, in the region's serial queue. */
int registration_pin(struct registration *registration, struct progress *progress,
		     struct error *error);
/* After pinning, lets registration_find() see it. Else its descriptor would pass for stale. */
int registration_publish(struct registration *registration, struct error *error);
struct registration *registration_find(struct context *context, uint32_t rkey);
/* What a descriptor names. Linux 6.1 gives rxe's MRs without remote rights the rkey 0, all alike.
 */
struct registration *registration_find_described(struct context *context, uint32_t rkey,
						 uint64_t generation);
/* After a move. */
void registration_set_keys(struct registration *registration, const struct dev_mr *mr);
/* Between these two, an unheld one is on its way out of its PD, whose next connection waits. */
void registration_start_leaving(struct registration *registration);
void registration_finish_leaving(struct registration *registration, int result,
				 struct completion_counter *pending);
/* Once `pending` is done, its keys reach nothing. NULL is allowed. */
void registration_destroy(struct registration *registration, struct completion_counter *pending);
/* The same for a pinned one, but `pending` does not wait for other work on the region. */
void registration_destroy_at_once(struct registration *registration,
				  struct completion_counter *pending);

int registration_check_device(const struct device *device, uint64_t length, uint32_t access,
			      struct error *error);
void keys_to_wire(const struct registration *registration, Rbk__Keys *keys);
