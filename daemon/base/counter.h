/*
 * A completion counter counts unfinished work, and calls back when the last of it is done.
 * Functions that start work take one as `pending`, which may be NULL if nobody waits.
 */
#pragma once

struct completion_counter {
	void (*finished)(struct completion_counter *counter);
	unsigned int count;
	int failure; /* the negative errno of any work that failed */
};

/* It starts at 1, for the caller, who calls counter_done() when it has started all the work. */
static inline struct completion_counter counter_start(void (*finished)(struct completion_counter *))
{
	return (struct completion_counter){ .count = 1, .finished = finished };
}

static inline struct completion_counter *counter_add(struct completion_counter *counter)
{
	if (counter)
		counter->count++;
	return counter;
}

static inline void counter_done(struct completion_counter *counter)
{
	if (counter && --counter->count == 0)
		counter->finished(counter);
}

static inline void counter_done_with(struct completion_counter *counter, int result)
{
	if (counter && result < 0)
		counter->failure = result;
	counter_done(counter);
}
