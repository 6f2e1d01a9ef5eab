/* One MR: a range of a region, pinned in one PD under one pair of keys. */
#pragma once

#include "daemon/memory/memory.h"
#include "daemon/region/pd.h"

struct region;

struct registration {
	struct list link; /* in its region, unless it is an alias or a window */
	union {
		struct {
			UT_hash_handle hh; /* in its context, by `hash_key` */
			uint64_t hash_key;
			uint64_t program; /* of its last holder */
			uint64_t session; /* that last held it, under this daemon */
			pid_t pid;	  /* of that session */
			unsigned int holds;
		};
		/* Once it is being destroyed. */
		struct {
			struct job job;
			struct completion_counter *pending;
			int result;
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
	record_slot slot;
	struct list unheld_link;
	/* While it moves, or ends unheld: the PD from which it can perhaps still be reached. */
	struct pd *former_pd;
	bool is_moving;
	bool holder_died;
	bool detects_holes;
	bool is_prepaid; /* with no hole detector, the one that the region's charge pays for */
	/* Pinning sets the rest. */
	bool pinned;
	bool counts_as_pin; /* in the hole detector */
	bool unmap_later;
	bool has_fixed_mapping; /* at `address`, in place of `mapping` */
	struct mapping mapping; /* kept only if the device reaches the pages through it */
	struct dev_mr mr;
	struct charge charge;
};

/* The address that it gives to the region's first byte. */
static inline uint64_t registration_base(const struct registration *registration)
{
	return registration->address - registration->offset;
}

int registration_check_device(const struct device *device, uint64_t length, uint32_t access,
			      struct error *error);
int registration_check_dmabuf(const struct device *device, struct error *error);
/* Checks it against the device and takes its charge. NULL, with `error` filled, if refused. */
struct registration *registration_new(struct region *region, struct pd *pd, uint64_t offset,
				      uint64_t length, uint32_t access, struct error *error);
/* After pinning, lets registration_find() see it. Else its descriptor would pass for stale. */
int registration_publish(struct registration *registration, struct error *error);
/* For a descriptor. Linux 6.1 gives the rkey 0 to all of rxe's MRs that have no remote rights. */
struct registration *registration_find(struct context *context, uint32_t rkey, uint64_t generation);
/* The one that the region's holds in that PD use, or NULL. */
struct registration *registration_in_pd(struct region *region, const struct pd *pd);
/* After a move. */
void registration_set_keys(struct registration *registration, const struct dev_mr *mr);
/* Between these two, an unheld one is on its way out of its PD, whose next connection waits. */
void registration_start_leaving(struct registration *registration);
void registration_finish_leaving(struct registration *registration, int result,
				 struct completion_counter *pending);
/* Once `pending` is done, its keys reach nothing. NULL is allowed. */
void registration_destroy(struct registration *registration, struct completion_counter *pending);
/* On a worker: the part of that which ends access, for a caller that cannot wait its turn. */
int registration_deregister(struct registration *registration);
/* These return `keys`. */
Rbk__Keys *mr_keys_to_wire(const struct dev_mr *mr, Rbk__Keys *keys);
Rbk__Keys *keys_to_wire(const struct registration *registration, Rbk__Keys *keys);

/* A region's registration has an entry of its own. An alias or a window is part of another. */
void registration_save(struct registration *registration);
bool registration_restore(const struct restoring *restoring);
/* Returns `state`. */
State__Registration *registration_to_record(const struct registration *registration,
					    State__Registration *state);
/* Takes over the kernel's MR, or else registers the memory again. NULL if it cannot. */
struct registration *registration_from_record(const struct restoring *restoring,
					      struct region *region, struct pd *pd,
					      const State__Registration *state);
/* While restoring, no worker may unpin a region. So this leaves it to the next. NULL is allowed. */
void registration_discard(struct registration *registration);
void registrations_destroy_discarded(void);
/* Tells the owner of a hold or a window that its keys have changed. `alias` may be NULL. */
void registration_tell_keys(const struct registration *registration,
			    const struct registration *alias, const struct object *object,
			    Rbk__Event__Kind kind);
