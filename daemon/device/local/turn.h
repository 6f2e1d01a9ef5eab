/* What a request does in one turn: it copies some bytes, or it waits. */
#pragma once

#include "daemon/device/local/local.h"
#include "daemon/device/relay/span.h"

/* A status that no completion has: the request is not finished, and goes on in a later turn. */
#define UNFINISHED ((enum ibv_wc_status)(-1))

struct turn {
	struct local_qp *qp;
	struct local_qp *peer;
	uint64_t bytes_left;
	bool worked;
	bool fetches; /* the request's bytes come from the peer */
	/* A request that gave UNFINISHED has met a client's own memory that is gone. */
	bool own_side_failed;
	bool peer_failed;
};

/* Gives UNFINISHED until `limit_ns` have passed since the wait began. UINT64_MAX is for ever. */
enum ibv_wc_status wait_for(struct local_qp *qp, enum local_wait what, uint64_t limit_ns,
			    enum ibv_wc_status giving_up);
void stop_waiting(struct local_qp *qp);
/* The waiter is on one list at a time. */
void join_waiters(struct list *waiters, struct local_qp *qp);
/* Wakes up to `count` of them, and returns whether there were any. */
bool wake_waiters(struct list *waiters, size_t count);

/* Copies on towards `length` bytes. Keys are resolved anew in each turn, so a revoke stops it. */
bool copy_on(struct turn *turn, const struct span *to, const struct span *from, uint64_t length);
