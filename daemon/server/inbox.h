/*
 * Reading from a client, without its fds holding up the loop. Dropping the last reference to a
 * socket can wait for its linger time, and closing a FUSE file waits for its server.
 */
#pragma once

#include "daemon/tenant/passed-fd.h"
#include "proto/wire.h"

struct arrival {
	const uint8_t *bytes; /* valid until the next read */
	size_t length;
	struct passed_fd *passed; /* or NULL; the caller releases it */
	bool fds_dropped;	  /* more came than were taken */
};

void inbox_start(void);
/* Takes at most one fd, if `payer` has room for it. Returns the length, as wire_receive() does. */
ssize_t inbox_read(int socket, struct domain *payer, struct arrival *arrival);
/* Shuts the socket down and drops what is unread, which may be the only hold on its other end. */
void inbox_discard(int socket);
/* Closes a socket in which fds may be waiting. */
void inbox_close(int *socket);
