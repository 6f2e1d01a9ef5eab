/*
 * A daemon on `local` for one command. Its parent is a guard process in a session of its own, which
 * ends the daemon and the keeper and removes their folder once this process has gone, in any way.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

struct private_daemon {
	char dir[PATH_MAX];
	pid_t guard;
	int lifeline; /* the guard cleans up when this is closed */
};

/* Returns an exit status, and 0 once the daemon answers. */
int private_daemon_start(struct private_daemon *daemon);
/* Returns when nothing of it is left. */
void private_daemon_stop(struct private_daemon *daemon);
