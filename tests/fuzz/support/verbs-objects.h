/* What the calls of libibverbs and of librdmacm share in the target `verbs`. */
#pragma once

#include <infiniband/verbs.h>

#include "tests/fuzz/steps.pb-c.h"
#include "tests/fuzz/support/fuzz.h"

#define STEP(NAME) FUZZ__VERBS_STEP__STEP_##NAME
#define MEMORY_SIZE (16 * KIB)

/* They can be destroyed in this order. */
enum kind {
	MW,
	ID,
	QP,
	AH,
	SRQ,
	MR,
	CQ,
	CHANNEL,
	PD,
	CONTEXT,
	KINDS
};

struct made {
	void *handle;
	struct ibv_context *context;
	bool is_borrowed; /* it is librdmacm's to destroy */
	bool is_writable; /* of an MR */
	bool is_extended; /* of a CQ */
};

typedef void verbs_call(const Fuzz__Arguments *arguments);

/* All MRs lie in this. */
extern uint8_t memory[MEMORY_SIZE];

bool has_room(enum kind kind);
/* A NULL handle is a failure, which must have set errno. It gives NULL then. */
struct made *keep(enum kind kind, void *handle, struct ibv_context *context);
/* NULL if there is none. Numbers count back from the newest. */
void *pick(enum kind kind, uint32_t number);
struct made *pick_made(enum kind kind, uint32_t number);
size_t count_of(enum kind kind);
void forget(enum kind kind, const void *handle);

/* For a call that gives an errno, and for one that gives -1. */
bool gives_zero(int result);
bool succeeds(int result);

/* object-calls.c */

/* NULL if the step is another file's. */
verbs_call *object_call(Fuzz__VerbsStep__StepCase step);
struct ibv_qp_init_attr qp_attributes(const Fuzz__Arguments *arguments);
/* Numbers below 4 give multicast groups. */
union ibv_gid group_of(uint64_t number);

/* post-calls.c */

verbs_call *post_call(Fuzz__VerbsStep__StepCase step);
void posts_reset(void);

/* cm-calls.c */

verbs_call *cm_call(Fuzz__VerbsStep__StepCase step);
/* Makes what librdmacm keeps for as long as the process lives, and gives its PD. */
struct ibv_pd *cm_start(void);
/* False if the program would have to acknowledge an event first. */
bool cm_destroy(void *id);
