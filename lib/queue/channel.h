/* Completion channels that CQs share. Each event on the fd is a CQ's id. */
#pragma once

#include "lib/queue/queues.h"

struct channel {
	struct ibv_comp_channel verbs; /* its `refcnt` counts its CQs */
	struct object object;
	/* Under the session's lock. */
	unsigned int readers;  /* threads in rbk_channel_next() */
	bool has_stale_events; /* the relay's socket may hold events of CQs that are gone */
};

extern const struct object_type channel_type;

static inline struct channel *channel_of(struct ibv_comp_channel *channel)
{
	return container_of(channel, struct channel, verbs);
}

/*
 * For a CQ that the daemon has ended: it gets no more events, and this waits until those that were
 * taken are acknowledged. It needs the session's lock, and lets go of it meanwhile.
 */
int channel_leave(struct cq *cq, struct error *error);
/* Acknowledges one event that was taken. */
int channel_acknowledge(struct cq *cq, struct error *error);
