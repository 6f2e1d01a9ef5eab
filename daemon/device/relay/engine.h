/* A device's relay thread. It gives its tasks turns while they have work, and else sleeps. */
#pragma once

#include <stdint.h>

#include "daemon/base/list.h"

struct device;
struct engine;
struct task;

/* Called on the relay thread, with the engine's lock. */
struct task_ops {
	/* Does a bounded amount of work, and returns whether there was any. */
	bool (*serve)(struct task *task);
	/* Arranges for a watch to fire at new work. The task is then served once more. */
	void (*prepare_sleep)(struct task *task);
	void (*awake)(struct task *task);
};

struct task {
	const struct task_ops *ops;
	struct engine *engine;
	struct list link;
	struct list timer_link;
	bool parked;
	bool worked;	      /* since the engine last looked */
	uint64_t deadline_ns; /* while on the list of timers */
};

/* It fires once for each time that the fd is written, and need not be read. */
struct watch {
	int fd;
	void (*fired)(struct watch *watch);
};

/* The first use starts the thread, and the last ends it. */
int engine_get(struct device *device, struct engine **engine);
void engine_put(struct engine *engine);

/* Waits for one turn at most. Returns the engine, for use with ENGINE_LOCKED. */
struct engine *engine_lock(struct engine *engine);
void engine_unlock(struct engine **locked);
#define ENGINE_LOCKED(which)                                                                       \
	CLEANUP(engine_unlock) struct engine *locked_engine = engine_lock(which)

/* The rest need the lock. */
int engine_watch(struct engine *engine, struct watch *watch);
void engine_unwatch(struct engine *engine, struct watch *watch);

/* It starts parked. */
void task_add(struct task *task, struct engine *engine, const struct task_ops *ops);
void task_remove(struct task *task);
void task_wake(struct task *task);
/* Wakes it at that time of the monotonic clock, or with 0 never. */
void task_set_timer(struct task *task, uint64_t deadline_ns);
