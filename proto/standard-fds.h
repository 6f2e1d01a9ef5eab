/*
 * A new fd takes the lowest free number. If that is a closed standard stream's, the program's
 * output goes into a socket or a region. Moving the fd afterwards is too late for other threads.
 */
#pragma once

#include "proto/error.h"

/*
 * Fills each closed stream's number, for good, with a close-on-exec O_PATH fd of `placeholder`.
 * Reading, writing and polling it fail as they did before.
 */
int standard_fds_hold_with(const char *placeholder, struct error *error);

/* Call it before whatever makes an fd. */
static inline int standard_fds_hold(struct error *error)
{
	/* The fd of a directory would lead out of a later chroot(). */
	return standard_fds_hold_with("/dev/null", error);
}
