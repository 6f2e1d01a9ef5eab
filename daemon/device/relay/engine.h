/*
 * A device's relay thread. It gives its tasks turns while they have work, and else sleeps. Its time
 * goes to the groups in equal shares, however many tasks each has.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "daemon/base/list.h"

#define NS_PER_US 1000ULL

struct task;

struct engine {
	struct device *device;
	unsigned int users;
	pthread_t thread;
	int epoll_fd;
	int alarm_fd; /* an eventfd, by which other threads wake this one */
	atomic_uint contenders;

	pthread_mutex_t lock;
	struct list ready; /* groups */
	struct list parked;
	struct list timers;
	size_t parked_count;
	size_t active_count;
	size_t group_count; /* of those with tasks */
	unsigned int idle_turns;
	bool sleeping;
	bool stopping;
	uint64_t now_ns; /* as last read */
	uint64_t next_look_ns;
	uint64_t next_watches_ns;
	uint64_t next_timer_ns; /* none is due before this */
};

/* Called on the relay thread, with the engine's lock. */
struct task_ops {
	/* Does a bounded amount of work, and returns whether there was any. */
	bool (*serve)(struct task *task);
	/* Arranges for a watch to fire at new work. The task is then served once more. */
	void (*prepare_sleep)(struct task *task);
	void (*awake)(struct task *task);
};

/* The tasks and watches of one domain. */
struct task_group {
	struct engine *engine;
	struct list link;   /* in the engine, while either list has something */
	struct list active; /* tasks that are not parked */
	struct list fired;  /* watches */
	size_t task_count;
	size_t active_count;
	size_t idle_turns; /* in a row */
	int64_t credit_ns;
};

struct task {
	const struct task_ops *ops;
	struct task_group *group;
	struct list link;
	struct list timer_link;
	bool parked;
	bool is_warm;	      /* it was woken, or had work in its last turn */
	uint64_t worked_ns;   /* when it last had work */
	uint64_t deadline_ns; /* while on the list of timers */
};

/* It fires once for each time that the fd is written, and need not be read. */
struct watch {
	int fd;
	/* Does a bounded amount of work. If it returns true it is called again, as not `fresh`. */
	bool (*fired)(struct watch *watch);
	bool fresh;
	struct task_group *group;
	struct list link;
};

/* The first use starts the thread, and the last ends it. */
int engine_get(struct device *device, struct engine **engine);
void engine_put(struct engine *engine);

/* Waits for one turn at most. Returns the engine, for use with ENGINE_LOCKED. */
struct engine *engine_lock(struct engine *engine);
void engine_unlock(struct engine **locked);
#define ENGINE_LOCKED(which)                                                                       \
	CLEANUP(engine_unlock) struct engine *locked_engine = engine_lock(which)

void task_group_init(struct task_group *group, struct engine *engine);

/* The rest need the lock. */
int engine_watch(struct task_group *group, struct watch *watch);
/* From now on it fires only once after each call of this, when its fd can be written. */
void engine_await_room(struct watch *watch);
/* One that is not watched is allowed. */
void engine_unwatch(struct watch *watch);

static inline bool engine_is_shared(const struct engine *engine)
{
	return engine->group_count > 1;
}

/* It starts parked. */
void task_add(struct task *task, struct task_group *group, const struct task_ops *ops);
void task_remove(struct task *task);
void task_wake(struct task *task);
/* Wakes it at that time of the monotonic clock, or with 0 never. */
void task_set_timer(struct task *task, uint64_t deadline_ns);

/* What the thread, in engine.c, needs of tasks.c. */
int engine_add_to_epoll(struct engine *engine, int fd, struct watch *watch);
void engine_run_timers(struct engine *engine);
void engine_collect_watches(struct engine *engine);
void engine_probe_parked(struct engine *engine);
bool engine_take_turn(struct engine *engine);
