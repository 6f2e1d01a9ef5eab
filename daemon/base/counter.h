/* Counts unfinished work, and calls back when the last of it ends. A NULL barrier is allowed. */
#pragma once

struct barrier {
	unsigned int pending;
	void (*reached)(struct barrier *barrier);
	int failure; /* the negative errno of any work that failed */
};

/* The caller has entered it, and must leave. */
static inline struct barrier barrier_open(void (*reached)(struct barrier *barrier))
{
	return (struct barrier){ .pending = 1, .reached = reached };
}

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

static inline void barrier_leave_with(struct barrier *barrier, int result)
{
	if (barrier && result < 0)
		barrier->failure = result;
	barrier_leave(barrier);
}
