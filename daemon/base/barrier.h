/* Counts unfinished work, and calls back when the last of it ends. A NULL barrier is allowed. */
#pragma once

struct barrier {
	unsigned int pending;
	void (*reached)(struct barrier *barrier);
};

static inline struct barrier *barrier_enter(struct barrier *barrier)
{
	if (barrier)
		barrier->pending++;
	return barrier;
}

static inline void barrier_leave(struct barrier *barrier)
{
	if (barrier && --barrier->pending == 0)
		barrier->reached(barrier);
}
