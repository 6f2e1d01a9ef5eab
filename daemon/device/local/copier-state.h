/* What the copiers' threads share with copy-party.c, which gives them work under the engine's lock.
 */
#pragma once

#include "daemon/device/local/address-space.h"
#include "daemon/device/local/copier.h"

struct process {
	struct address_space space;
	struct copiers *copiers;
	struct engine *engine;
	struct watch unmaps;
	struct list link;  /* among the runnable */
	struct list queue; /* parties */
	bool is_busy;
	bool has_unmaps;
	unsigned int workers; /* that wait to enter; they go first */
};

enum copy_kind {
	COPY_NONE,
	COPY_READ,
	COPY_WRITE,
	COPY_ATOMIC,
};

struct copy {
	enum copy_kind kind;
	struct span_part place;
	struct copy_party *party; /* NULL if it has cancelled */
	struct copy_party *receiver;
	bool is_over;
	bool succeeded;
	struct ring_send atomic;
	const struct task_group *domain; /* of an atomic's word */
};

struct copier {
	pthread_t thread;
	struct copiers *copiers;
	struct engine *engine;
	struct list link;
	struct copier *next; /* among those in atomics */
	bool serves_queued;  /* a party that has had its wait */
	struct copy copy;
	_Alignas(uint64_t) char buffer[OWN_COPY_BYTES];
};

/* NULL in other threads. */
extern __thread struct copier *this_copier;

static inline struct process *process_of(struct address_space *space)
{
	return container_of(space, struct process, space);
}

static inline struct process *process_at(const struct span_part *part)
{
	return part->own ? process_of(part->own->space) : NULL;
}

/* If the process is free, calls whoever is next. */
void process_review(struct process *process);
/* Lets go of the engine's lock meanwhile. */
void copiers_await_change(struct copiers *copiers, struct engine *engine);
