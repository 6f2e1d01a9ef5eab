/*
 * Copying to and from clients' own memory. A page fault there can take any time, so copiers do it:
 * threads that let go of the engine's lock meanwhile. There is one for each process, and a process
 * has one copier in it at most, so a slow process holds up only the requests that need it.
 *
 * A QP that needs a process waits in its queue. A copier then serves the QP, which hands it a copy.
 * Afterwards the copier serves the QP again, which finds its keys anew and takes the result.
 */
#pragma once

#include <semaphore.h>

#include "daemon/device/relay/span.h"

struct address_space;
struct copier;

/* A device's. It starts as zeros. */
struct copiers {
	unsigned int surplus;
	sem_t work;	      /* posted for each entry of `runnable`, and each of `surplus` */
	struct list runnable; /* processes */
	struct list ended;    /* copiers, to be joined */
	struct list sleepers;
	struct copier *in_atomics; /* each between the read and the write of one */
};

/* A QP's part in copies. */
struct copy_party {
	struct task *task;
	struct list link;      /* in a process's queue */
	struct copier *copier; /* that is at work on its request */
	unsigned int incoming; /* copies that are writing to memory of its side */
	bool awaits_incoming;
};

enum copy_status {
	COPY_DONE,
	COPY_LATER,
	COPY_BAD_SOURCE,
	COPY_BAD_TARGET,
};

/* For workers, without the engine's lock. */
int process_open(struct copiers *copiers, struct relay_context *context, struct dev_process *dev);
void process_close(struct dev_process *dev);
struct address_space *process_space(const struct dev_process *dev);
/* Between these two the caller alone is in the process, and may use its address space. */
void space_enter(struct address_space *space);
void space_leave(struct address_space *space);
/* Waits until no copy is writing to the party's memory. The caller has ruled out new ones. */
void party_await_incoming(struct copy_party *party, struct copiers *copiers, struct engine *engine);

/* The rest need the lock. */
void party_init(struct copy_party *party, struct task *task);
/* Whether it is for a copier to go on with its request. */
static inline bool party_is_waiting(const struct copy_party *party)
{
	return party->copier || !list_empty(&party->link);
}

/* Its request has ended. A copy that is under way goes on, and nobody takes its result. */
void party_cancel(struct copy_party *party);
/* While this is true its buffers must not be given back. The task is woken afterwards. */
bool party_has_incoming(struct copy_party *party);

/*
 * Copies up to `*length` bytes at `offset` of both spans, and gives how many there. After
 * COPY_LATER the party's task is served again, and is to repeat the call.
 */
enum copy_status party_copy(struct copy_party *party, struct copy_party *receiver,
			    const struct span *to, const struct span *from, uint64_t offset,
			    uint64_t *length);
/* The same for the atomic operation of `entry`, on an aligned word. */
enum copy_status party_run_atomic(struct copiers *copiers, struct copy_party *party,
				  struct copy_party *receiver, const struct span *word,
				  const struct ring_send *entry, uint64_t *old);
