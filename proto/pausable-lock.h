/*
 * The lock of a CQ's ring. It can be paused for as long as a request to the daemon takes, with the
 * spin lock itself left free for those who must not wait for that.
 */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

/* `paused` is guarded by the lock. */
static inline void lock_when_resumed(pthread_spinlock_t *lock, const bool *paused)
{
	pthread_spin_lock(lock);
	while (__builtin_expect(*paused, 0)) {
		pthread_spin_unlock(lock);
		sched_yield();
		pthread_spin_lock(lock);
	}
}

static inline void set_paused(pthread_spinlock_t *lock, bool *paused, bool value)
{
	pthread_spin_lock(lock);
	*paused = value;
	pthread_spin_unlock(lock);
}
