/* Telling a call that lacked memory or fds, and may work later, from one that gave its answer. */
#pragma once

#include <errno.h>
#include <stdbool.h>

static inline bool is_shortage(int errnum)
{
	return errnum == ENOMEM || errnum == ENOBUFS || errnum == EMFILE || errnum == ENFILE;
}
