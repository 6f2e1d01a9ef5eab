/*
 * The daemon's side of the shortcut: a client carries out its own RDMA writes and reads, with keys
 * that it has been granted. This grants them, ends them, and waits for copies that are under way.
 * proto/ring.h has the words that the two sides share.
 */
#pragma once

#include "daemon/device/relay/relay.h"

struct local_qp;

/* A context's. Its lock comes after the engine's, and is never held for long. */
struct shortcuts {
	pthread_mutex_t lock;
	struct list all;
	struct list ending; /* those with a key that a copy may still be using */
	unsigned int count;
};

/* For the main thread, once. If it fails, no key is granted. */
void shortcuts_start(void);
void shortcuts_init(struct shortcuts *shortcuts);
void shortcuts_free(struct shortcuts *shortcuts);

/* As struct backend describes them. */
int local_grant_key(struct dev_client *client, struct dev_qp *dev, struct dev_grant *grant);
void local_add_traffic(struct dev_context *dev, struct traffic *sum);

/* These two need the engine's lock. They end the grants of the QP and of its peer. */
void shortcut_note_change(struct local_qp *qp);
/* It may take the QP's ring, and leave NULL there. */
void shortcut_note_end(struct local_qp *qp);

/*
 * These two are for workers, without the engine's lock. They give -EBUSY if a client stays in a
 * copy, as one does that was stopped there.
 */
int shortcuts_end_key(struct shortcuts *shortcuts, uint32_t key);
/* Waits for copies to or from that QP, with grants that have ended. */
int shortcuts_await_qp(struct shortcuts *shortcuts, uint32_t qpn);
