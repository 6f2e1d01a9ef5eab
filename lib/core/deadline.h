/* Deadlines, in nanoseconds of the monotonic clock. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "proto/error.h"

#define DEADLINE_NEVER UINT64_MAX
#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL

static inline uint64_t deadline_after(int64_t timeout_ms)
{
	return timeout_ms < 0 ? DEADLINE_NEVER : monotonic_ns() + (uint64_t)timeout_ms * NS_PER_MS;
}

/* As poll() takes it. Rounded up, so that no wait ends early. */
static inline int deadline_left_ms(uint64_t deadline)
{
	if (deadline == DEADLINE_NEVER)
		return -1;

	uint64_t now = monotonic_ns();
	if (now >= deadline)
		return 0;
	return (int)MIN((deadline - now + NS_PER_MS - 1) / NS_PER_MS, INT_MAX);
}

static inline void deadline_cond_init(pthread_cond_t *cond)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(cond, &attributes);
	pthread_condattr_destroy(&attributes);
}

/* Returns false if the deadline passed. */
static inline bool deadline_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock,
				      uint64_t deadline)
{
	struct timespec until = { (time_t)(deadline / NS_PER_SECOND),
				  (long)(deadline % NS_PER_SECOND) };

	if (deadline == DEADLINE_NEVER)
		return pthread_cond_wait(cond, lock) == 0;
	return pthread_cond_timedwait(cond, lock, &until) == 0;
}

/* The failure of a call that waited for `what` in vain. */
static inline int deadline_error(struct error *error, int timeout_ms, const char *what)
{
	if (timeout_ms == 0)
		return error_set(error, RBK_E_NOT_READY, NULL, "no %s is waiting", what);
	return error_limit(error, RBK_E_TIMEOUT, "timeout_ms", (uint64_t)timeout_ms, 0,
			   "no %s came within %d ms", what, timeout_ms);
}
