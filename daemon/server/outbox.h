/* The messages that a client's socket had no room for, in order. */
#pragma once

#include "daemon/base/list.h"
#include "proto/wire.h"

/* Requests are not read while this has anything, so only events can make it grow far. */
#define OUTBOX_BYTES_MAX (4 * MIB)

struct outbox {
	struct list packets;
	size_t bytes;
	unsigned int fds;
};

void outbox_init(struct outbox *outbox);
void outbox_clear(struct outbox *outbox);

static inline bool outbox_empty(const struct outbox *outbox)
{
	return list_empty(&outbox->packets);
}

/* Sends the message, or queues it. `fds` stays the caller's. -ENOBUFS if the outbox is full. */
int outbox_send(struct outbox *outbox, int socket, const Rbk__Reply *reply,
		const struct wire_fds *fds);
/* Sends as much as the socket takes. */
int outbox_flush(struct outbox *outbox, int socket);
