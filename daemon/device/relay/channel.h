/*
 * How the relay wakes a client: 8 bytes on a socket for each event of a CQ. A CQ's own socket may
 * overflow, as any unread event says the same. One that CQs share keeps a backlog of them.
 */
#pragma once

#include "daemon/device/relay/relay.h"

/* Makes such a socket, and gives -1 with errno on failure. The client is to get `ends[0]`. */
int relay_open_socket(int ends[2]);

int relay_create_channel(struct dev_client *client, struct dev_channel *dev);
void relay_destroy_channel(struct dev_client *client, struct dev_channel *dev);

/* These need the engine's lock. */
void relay_send_event(struct relay_cq *cq);
/* For a CQ that is about to be freed. */
static inline void relay_drop_event(struct relay_cq *cq)
{
	list_remove(&cq->backlog_link);
}
