/*
 * The shortcut of `local`: the posting thread carries out an RDMA write or read itself, if the
 * daemon has granted its keys. Whatever is unusual takes the relay, which alone fails a request.
 */
#pragma once

#include "lib/queue/relay.h"

/* One call of ibv_post_send(). It starts as zeros, but for `qp`. */
struct shortcut_post {
	struct relay_qp *qp;
	bool used_ring;
	bool missed; /* a key had no grant */
	/* What to ask for, unless `key` is 0. */
	uint32_t key;
	bool is_remote;
};

enum shortcut_result {
	SHORTCUT_NOT_TAKEN,
	SHORTCUT_COMPLETED,
	SHORTCUT_COPIED, /* the relay must still complete it, as RING_SEND_DONE */
};

/* For a checked request that has room in the send queue, under that queue's lock. */
enum shortcut_result shortcut_try(struct shortcut_post *post, const struct ibv_send_wr *wr,
				  uint32_t length);
/* After a miss, without that lock. It takes in the daemon's answer or asks, and never waits. */
void shortcut_follow_miss(const struct shortcut_post *post);
void shortcut_detach(struct relay_qp *qp);
