/*
 * The fds that a client has been sent and has not read. The kernel counts them against the daemon's
 * open-file limit, even after the session has ended, so they are charged to the client's domain.
 */
#pragma once

#include "daemon/tenant/quota.h"

struct fds_in_flight {
	unsigned int fds;    /* at most this many, in the socket or the outbox */
	bool ends_in_notice; /* the last packet has no fds, and a client need never read it */
	struct charge charge;
};

/* Makes room for `more`. `queued` is how many are in the outbox. */
int fds_in_flight_afford(struct fds_in_flight *in_flight, int socket, unsigned int queued,
			 unsigned int more, struct domain *domain, struct error *error);
/* Gives back what has been read since. */
void fds_in_flight_review(struct fds_in_flight *in_flight, int socket, unsigned int queued);
/* Takes over the socket of a session that has ended, and closes it once nothing in it is unread. */
void fds_in_flight_close(struct fds_in_flight *in_flight, int *socket, struct domain *domain);
void fds_in_flight_stop(void);
