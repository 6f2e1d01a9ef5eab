/*
 * The fds that a client has been sent and has not read. The kernel counts them against the daemon's
 * open-file limit, even after the session has ended, so they are charged to the client's domain.
 */
#pragma once

#include "daemon/tenant/quota.h"

struct unread {
	unsigned int fds;    /* at most this many, in the socket or the outbox */
	bool ends_in_notice; /* the last packet has no fds, and a client need never read it */
	struct charge charge;
};

/* Makes room for `more`. `queued` is how many are in the outbox. */
int unread_afford(struct unread *unread, int socket, unsigned int queued, unsigned int more,
		  struct domain *domain, struct error *error);
/* Gives back what has been read since. */
void unread_review(struct unread *unread, int socket, unsigned int queued);
/* Takes over the socket of a session that has ended, and closes it once nothing in it is unread. */
void unread_close(struct unread *unread, int *socket, struct domain *domain);
void unread_stop(void);
