#include "daemon/device/relay/engine.h"

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "daemon/base/worker.h"
#include "daemon/device/device.h"

#define NS_PER_US 1000ULL
/* How often a busy thread looks for new work among the parked tasks. */
#define LOOK_AROUND_NS (20 * NS_PER_US)
/* A task with no work for between one and two of these is parked. */
#define SPIN_NS (100 * NS_PER_US)
/* Up to this many parked tasks are looked at one by one, which takes no system call. */
#define PARKED_PROBED_MAX 32
/* A busy thread still reads its watches this often, since device events come no other way. */
#define WATCHES_NS (10000 * NS_PER_US)
#define IDLE_TURNS_PER_CLOCK 64
#define EVENTS_MAX 64
#define GIVE_WAY_TRIES 64

struct engine {
	struct device *device;
	unsigned int users;
	pthread_t thread;
	int epoll_fd;
	struct watch alarm; /* an eventfd, by which other threads wake this one */
	atomic_uint contenders;

	pthread_mutex_t lock;
	struct list active;
	struct list parked;
	struct list timers;
	size_t parked_count;
	bool sleeping;
	bool stopping;
	uint64_t next_look_ns;
	uint64_t next_parking_ns;
	uint64_t next_watches_ns;
};

/* Guards each device's pointer to its engine, and the counts of users. */
static pthread_mutex_t engines_lock = PTHREAD_MUTEX_INITIALIZER;

struct engine *engine_lock(struct engine *engine)
{
	engine->contenders++;
	pthread_mutex_lock(&engine->lock);
	engine->contenders--;
	return engine;
}

void engine_unlock(struct engine **locked)
{
	struct engine *engine = *locked;
	bool wake = engine->sleeping && (engine->stopping || !list_empty(&engine->active));

	pthread_mutex_unlock(&engine->lock);
	if (wake)
		eventfd_write(engine->alarm.fd, 1);
}

int engine_watch(struct engine *engine, struct watch *watch)
{
	/* Edge-triggered, since reading an eventfd that a client shares could be made to block. */
	struct epoll_event event = { EPOLLIN | EPOLLET, { .ptr = watch } };

	return epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) < 0 ? -errno : 0;
}

void engine_unwatch(struct engine *engine, struct watch *watch)
{
	epoll_ctl(engine->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
}

static void park(struct task *task)
{
	list_remove(&task->link);
	list_append(&task->engine->parked, &task->link);
	task->engine->parked_count++;
	task->parked = true;
	task->ops->prepare_sleep(task);
}

void task_add(struct task *task, struct engine *engine, const struct task_ops *ops)
{
	*task = (struct task){ .ops = ops, .engine = engine };
	list_init(&task->link);
	list_init(&task->timer_link);
	park(task);
}

void task_remove(struct task *task)
{
	task->engine->parked_count -= task->parked;
	task->parked = false;
	list_remove(&task->link);
	list_remove(&task->timer_link);
}

void task_wake(struct task *task)
{
	if (!task->parked)
		return;
	task->parked = false;
	task->worked = true;
	task->engine->parked_count--;
	list_remove(&task->link);
	list_append(&task->engine->active, &task->link);
	task->ops->awake(task);
}

void task_set_timer(struct task *task, uint64_t deadline_ns)
{
	list_remove(&task->timer_link);
	task->deadline_ns = deadline_ns;
	if (deadline_ns)
		list_append(&task->engine->timers, &task->timer_link);
}

/* Returns the time of the next one, or 0. */
static uint64_t run_timers(struct engine *engine, uint64_t now)
{
	uint64_t next = 0;

	list_for_each(struct task, task, &engine->timers, timer_link) {
		if (task->deadline_ns <= now) {
			list_remove(&task->timer_link);
			task_wake(task);
		} else if (!next || task->deadline_ns < next) {
			next = task->deadline_ns;
		}
	}
	return next;
}

/* With the lock held, so that no watch can be freed between the kernel's report and its use. */
static void run_watches(struct engine *engine)
{
	struct epoll_event events[EVENTS_MAX];
	int count = epoll_wait(engine->epoll_fd, events, EVENTS_MAX, 0);

	for (int i = 0; i < count; i++) {
		struct watch *watch = events[i].data.ptr;

		if (watch->fired)
			watch->fired(watch);
	}
}

static void sleep_until_needed(struct engine *engine)
{
	struct pollfd any = { engine->epoll_fd, POLLIN, 0 };
	uint64_t now = monotonic_ns();
	uint64_t next = run_timers(engine, now);
	struct timespec delay = { (time_t)((next - now) / 1000000000),
				  (long)((next - now) % 1000000000) };

	if (!list_empty(&engine->active))
		return;
	engine->sleeping = true;
	pthread_mutex_unlock(&engine->lock);
	ppoll(&any, 1, next ? &delay : NULL, NULL);
	pthread_mutex_lock(&engine->lock);
	engine->sleeping = false;
	run_watches(engine);
}

/* Serving one task can wake others, so each is taken from the front afresh. */
static void probe_parked(struct engine *engine)
{
	for (size_t left = engine->parked_count; left && engine->parked_count; left--) {
		struct task *task = container_of(engine->parked.next, struct task, link);

		list_remove(&task->link);
		list_append(&engine->parked, &task->link);
		if (task->ops->serve(task))
			task_wake(task);
	}
}

static void park_idle(struct engine *engine)
{
	struct list tasks;

	list_take_all(&tasks, &engine->active);
	list_for_each(struct task, task, &tasks, link) {
		bool worked = task->worked;

		task->worked = false;
		list_remove(&task->link);
		list_append(&engine->active, &task->link);
		if (worked)
			continue;
		park(task);
		if (task->ops->serve(task))
			task_wake(task);
	}
}

/* A mutex is not fair: without this, a thread that wants it could wait for ever. */
static void give_way(struct engine *engine)
{
	pthread_mutex_unlock(&engine->lock);
	sched_yield();
	for (int tries = 0; engine->contenders && tries < GIVE_WAY_TRIES; tries++)
		sched_yield();
	pthread_mutex_lock(&engine->lock);
}

/* Returns whether it was time to look. */
static bool look_around(struct engine *engine)
{
	uint64_t now = monotonic_ns();

	if (now < engine->next_look_ns)
		return false;
	run_timers(engine, now);
	if (engine->parked_count <= PARKED_PROBED_MAX)
		probe_parked(engine);
	if (engine->parked_count > PARKED_PROBED_MAX || now >= engine->next_watches_ns) {
		run_watches(engine);
		engine->next_watches_ns = now + WATCHES_NS;
	}
	if (now >= engine->next_parking_ns) {
		park_idle(engine);
		engine->next_parking_ns = now + SPIN_NS;
	}
	engine->next_look_ns = now + LOOK_AROUND_NS;
	return true;
}

static bool take_turn(struct engine *engine)
{
	struct task *task = container_of(engine->active.next, struct task, link);

	list_remove(&task->link);
	list_append(&engine->active, &task->link);
	if (!task->ops->serve(task))
		return false;
	task->worked = true;
	return true;
}

static void *run(void *argument)
{
	struct engine *engine = argument;
	unsigned int idle_turns = 0;
	bool worked = false;

	pthread_mutex_lock(&engine->lock);
	while (!engine->stopping) {
		if (list_empty(&engine->active)) {
			sleep_until_needed(engine);
			continue;
		}

		bool busy = take_turn(engine);
		bool stalled = false;
		worked |= busy;
		if ((busy || ++idle_turns % IDLE_TURNS_PER_CLOCK == 0) && look_around(engine)) {
			/* Whoever it is waiting for may need this very processor. */
			stalled = !worked;
			worked = false;
		}
		if (stalled || atomic_load_explicit(&engine->contenders, memory_order_relaxed))
			give_way(engine);
	}
	pthread_mutex_unlock(&engine->lock);
	return NULL;
}

static void engine_free(struct engine *engine)
{
	close_fd(&engine->alarm.fd);
	close_fd(&engine->epoll_fd);
	pthread_mutex_destroy(&engine->lock);
	free(engine);
}

static int engine_start(struct device *device)
{
	struct engine *engine = calloc(1, sizeof(*engine));

	if (!engine)
		return -ENOMEM;
	engine->device = device;
	pthread_mutex_init(&engine->lock, NULL);
	list_init(&engine->active);
	list_init(&engine->parked);
	list_init(&engine->timers);
	engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	engine->alarm.fd = engine->epoll_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int result = engine->alarm.fd < 0 ? -errno : engine_watch(engine, &engine->alarm);
	if (result == 0 && thread_start(&engine->thread, "relay", run, engine) < 0)
		result = -ENOMEM;
	if (result < 0)
		engine_free(engine);
	else
		device->engine = engine;
	return result;
}

int engine_get(struct device *device, struct engine **engine)
{
	pthread_mutex_lock(&engines_lock);
	int result = device->engine ? 0 : engine_start(device);
	if (device->engine)
		device->engine->users++;
	*engine = device->engine;
	pthread_mutex_unlock(&engines_lock);
	return result;
}

void engine_put(struct engine *engine)
{
	if (!engine)
		return;
	pthread_mutex_lock(&engines_lock);
	bool last = --engine->users == 0;
	if (last)
		engine->device->engine = NULL;
	pthread_mutex_unlock(&engines_lock);
	if (!last)
		return;

	engine_lock(engine)->stopping = true;
	engine_unlock(&engine);
	pthread_join(engine->thread, NULL);
	engine_free(engine);
}
