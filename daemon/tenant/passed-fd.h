/* An fd that a client sent. It is paid for, and closed on a worker since that can block. */
#pragma once

#include "daemon/base/worker.h"
#include "daemon/tenant/quota.h"

struct passed_fd {
	int fd; /* -1 until it is received, and once it is taken over */
	struct charge charge;
	struct job job;
};

/* Makes room for one before it is received. NULL if there is none; so may `domain` be. */
struct passed_fd *passed_fd_reserve(struct domain *domain);
/* NULL is allowed. */
void passed_fd_release(struct passed_fd *passed);
