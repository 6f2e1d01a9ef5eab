/* What is counted for metrics, since the daemon started. The loop owns it all, but for `traffic`.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "proto/error.h"

#define TALLY_CODES 128	  /* above every enum rbk_code */
#define TALLY_STATUSES 32 /* above every enum ibv_wc_status and enum ibv_event_type */
#define FORMER_USERS_MAX 128

enum transfer {
	TRANSFER_SEND,
	TRANSFER_RECEIVE,
	TRANSFER_WRITE,
	TRANSFER_READ,
	TRANSFER_ATOMIC,
	TRANSFER_KINDS,
};

/* One thread at a time writes these, while the loop may read them. */
struct traffic {
	_Atomic uint64_t requests[TRANSFER_KINDS];
	_Atomic uint64_t bytes[TRANSFER_KINDS];
	_Atomic uint64_t failures[TALLY_STATUSES];
};

struct tally {
	uint64_t refusals[TALLY_CODES];
	uint64_t connection_errors[TALLY_CODES];
	uint64_t queue_errors[TALLY_STATUSES];
	struct traffic traffic; /* of contexts that have closed */
};

/*
 * A user's domain ends with the user's last program, often right after a refusal. Its counts wait
 * here, to be scraped and to go on when the user returns.
 */
struct former_user {
	uint64_t order; /* in which they left; 0 for a vacant place */
	uid_t uid;
	char name[RBK_NAME_MAX + 1];
	struct tally tally;
};

/* Of all domains that there are or have been. */
extern struct tally host_tally;
extern struct former_user former_users[FORMER_USERS_MAX];

/* With one writer, a plain load and store do, and cost the relay no locked instruction. */
static inline void traffic_count(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

void traffic_add(struct traffic *sum, const struct traffic *part);

/* These count for the host too. A refusal's `tally` is NULL before the client has a domain. */
void tally_refusal(struct tally *tally, uint32_t code);
void tally_connection_error(struct tally *tally, enum rbk_code code);
void tally_queue_error(struct tally *tally, unsigned int event_type);
void tally_closed_context(struct tally *tally, const struct traffic *traffic);

/* If there is no room, the user who left first is forgotten. */
void tally_put_aside(const struct tally *tally, uid_t uid, const char *name);
void tally_take_back(struct tally *tally, uid_t uid);
