/* A protection domain. A QP's peer reaches the registrations of that QP's PD, and no others. */
#pragma once

#include "daemon/base/hash.h"
#include "daemon/tenant/object.h"

/* A QP's place among those whose peers may reach a PD. */
struct pd_peer {
	struct list link;
	const _Atomic enum ibv_qp_state *qp_state; /* in ERR, the peer reaches nothing */
};

struct pd {
	uint64_t id;
	struct dev_pd dev;
	struct context *context;
	unsigned int references;
	int result;	       /* of allocating it */
	bool ready;	       /* the device has it */
	bool has_stuck_object; /* one that the device would not destroy */
	char *name;	       /* by which sessions share it, or NULL */
	UT_hash_handle hh;
	/* The program whose default PD it is, where that program's next run may take it over. */
	uint64_t program;
	struct list program_link;
	struct list sessions; /* their session_pds */
	struct list waiters;  /* until it is ready, and then until `leaving` is 0 */
	struct list peers;
	struct list unheld;   /* registrations that nobody holds */
	unsigned int leaving; /* such registrations that are on their way out */
	bool keeps_unheld;    /* the device would not let one go */
	unsigned int mw_count;
	record_slot slot;
	struct completion_counter *pending;
	struct job job;
};

/* The device has yet to make it. It has one reference. `id` is 0 unless it is being restored. */
struct pd *pd_new(struct context *context, uint64_t id);
/* On a worker. Gives a negative errno. */
int pd_allocate(struct pd *pd);
struct pd *pd_ref(struct pd *pd);
/* If that was the last reference, `pending` waits until it is gone. NULL is allowed. */
void pd_unref(struct pd *pd, struct completion_counter *pending);

/* It has no name yet. */
int pd_set_name(struct pd *pd, const char *name);
void pd_unname(struct pd *pd);
struct pd *pd_find_by_name(struct context *context, const char *name);
/* `is_default` tells that it is the default PD of a session of `program`. */
void pd_set_program(struct pd *pd, bool is_default, uint64_t program);

void pd_save(struct pd *pd);
bool pd_restore(const struct restoring *restoring);
/* A context in version 1 of the record has one PD, which gets the context's id. */
void pd_restore_only(struct context *context, struct handles *handles, uint32_t handle);
/* NULL if it is gone, or is not of the entry's context. */
struct pd *restored_pd(const struct restoring *restoring, uint64_t id);
/* Makes a PD in the entry's context, without a worker. NULL if it cannot. */
struct pd *pd_allocate_now(const struct restoring *restoring, uint64_t id);
/* Each restored PD has a reference until this. */
void pds_settle(void);
