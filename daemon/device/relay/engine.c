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
/* A task with no work for this long is parked. */
#define SPIN_NS (150 * NS_PER_US)
/* What a group may use before the next has its go. It owes what a long turn takes beyond that. */
#define SLICE_NS ((int64_t)(20 * NS_PER_US))
/* A group is also charged for any time that the thread was preempted, so its debt has a limit. */
#define DEBT_MAX_NS (8 * SLICE_NS)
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
	int alarm_fd; /* an eventfd, by which other threads wake this one */
	atomic_uint contenders;

	pthread_mutex_t lock;
	struct list ready; /* groups */
	struct list parked;
	struct list timers;
	size_t parked_count;
	size_t group_count; /* of those with tasks */
	unsigned int idle_turns;
	bool sleeping;
	bool stopping;
	uint64_t now_ns; /* as last read */
	uint64_t next_look_ns;
	uint64_t next_watches_ns;
	uint64_t next_timer_ns; /* none is due before this */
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
	bool wake = engine->sleeping && (engine->stopping || !list_empty(&engine->ready));

	pthread_mutex_unlock(&engine->lock);
	if (wake)
		eventfd_write(engine->alarm_fd, 1);
}

void task_group_init(struct task_group *group, struct engine *engine)
{
	*group = (struct task_group){ .engine = engine };
	list_init(&group->link);
	list_init(&group->active);
	list_init(&group->fired);
}

/* Keeps the engine's list of groups true. */
static void review(struct task_group *group)
{
	if (list_empty(&group->active) && list_empty(&group->fired)) {
		list_remove(&group->link);
	} else if (list_empty(&group->link)) {
		group->credit_ns = SLICE_NS;
		group->idle_turns = 0;
		list_append(&group->engine->ready, &group->link);
	}
}

static int add_to_epoll(struct engine *engine, int fd, struct watch *watch)
{
	/* Edge-triggered, since reading an eventfd that a client shares could be made to block. */
	struct epoll_event event = { EPOLLIN | EPOLLET, { .ptr = watch } };

	return epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int engine_watch(struct task_group *group, struct watch *watch)
{
	watch->group = group;
	list_init(&watch->link);
	return add_to_epoll(group->engine, watch->fd, watch);
}

void engine_unwatch(struct watch *watch)
{
	if (!watch->group)
		return;
	epoll_ctl(watch->group->engine->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	list_remove(&watch->link);
	review(watch->group);
}

bool engine_is_shared(const struct engine *engine)
{
	return engine->group_count > 1;
}

static void park(struct task *task)
{
	list_append(&task->group->engine->parked, &task->link);
	task->group->engine->parked_count++;
	task->parked = true;
	task->ops->prepare_sleep(task);
}

static void unlink_task(struct task *task)
{
	if (task->parked)
		task->group->engine->parked_count--;
	else
		task->group->active_count--;
	list_remove(&task->link);
}

void task_add(struct task *task, struct task_group *group, const struct task_ops *ops)
{
	*task = (struct task){ .ops = ops, .group = group };
	list_init(&task->timer_link);
	if (group->task_count++ == 0)
		group->engine->group_count++;
	park(task);
}

void task_remove(struct task *task)
{
	unlink_task(task);
	task->parked = false;
	list_remove(&task->timer_link);
	if (--task->group->task_count == 0)
		task->group->engine->group_count--;
	review(task->group);
}

void task_wake(struct task *task)
{
	if (!task->parked)
		return;
	unlink_task(task);
	task->parked = false;
	task->is_warm = true;
	list_append(&task->group->active, &task->link);
	task->group->active_count++;
	review(task->group);
	task->ops->awake(task);
}

void task_set_timer(struct task *task, uint64_t deadline_ns)
{
	struct engine *engine = task->group->engine;

	list_remove(&task->timer_link);
	task->deadline_ns = deadline_ns;
	if (!deadline_ns)
		return;
	list_append(&engine->timers, &task->timer_link);
	engine->next_timer_ns = MIN(engine->next_timer_ns, deadline_ns);
}

static void run_timers(struct engine *engine)
{
	if (engine->now_ns < engine->next_timer_ns)
		return;
	engine->next_timer_ns = UINT64_MAX;
	list_for_each(struct task, task, &engine->timers, timer_link) {
		if (task->deadline_ns <= engine->now_ns) {
			list_remove(&task->timer_link);
			task_wake(task);
		} else {
			engine->next_timer_ns = MIN(engine->next_timer_ns, task->deadline_ns);
		}
	}
}

/* With the lock held, so that no watch can be freed between the kernel's report and its use. */
static void collect_watches(struct engine *engine)
{
	struct epoll_event events[EVENTS_MAX];
	int count = epoll_wait(engine->epoll_fd, events, EVENTS_MAX, 0);

	for (int i = 0; i < count; i++) {
		struct watch *watch = events[i].data.ptr;

		if (!watch)
			continue;
		watch->fresh = true;
		if (list_empty(&watch->link))
			list_append(&watch->group->fired, &watch->link);
		review(watch->group);
	}
}

static void sleep_until_needed(struct engine *engine)
{
	struct pollfd any = { engine->epoll_fd, POLLIN, 0 };

	engine->now_ns = monotonic_ns();
	run_timers(engine);
	if (!list_empty(&engine->ready))
		return;

	uint64_t left_ns = engine->next_timer_ns - engine->now_ns;
	struct timespec delay = { (time_t)(left_ns / 1000000000), (long)(left_ns % 1000000000) };
	bool has_timers = !list_empty(&engine->timers);

	engine->sleeping = true;
	pthread_mutex_unlock(&engine->lock);
	ppoll(&any, 1, has_timers ? &delay : NULL, NULL);
	pthread_mutex_lock(&engine->lock);
	engine->sleeping = false;
	engine->now_ns = monotonic_ns();
	collect_watches(engine);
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

/* A mutex is not fair: without this, a thread that wants it could wait for ever. */
static void give_way(struct engine *engine)
{
	pthread_mutex_unlock(&engine->lock);
	sched_yield();
	for (int tries = 0; engine->contenders && tries < GIVE_WAY_TRIES; tries++)
		sched_yield();
	pthread_mutex_lock(&engine->lock);
	engine->now_ns = monotonic_ns();
}

/* Returns whether it was time to look. */
static bool look_around(struct engine *engine)
{
	/* A probe serves tasks out of their group's turn. */
	bool probes = engine->parked_count <= PARKED_PROBED_MAX && !engine_is_shared(engine);

	if (engine->now_ns < engine->next_look_ns)
		return false;
	run_timers(engine);
	if (probes)
		probe_parked(engine);
	if (!probes || engine->now_ns >= engine->next_watches_ns) {
		collect_watches(engine);
		engine->next_watches_ns = engine->now_ns + WATCHES_NS;
	}
	engine->next_look_ns = engine->now_ns + LOOK_AROUND_NS;
	return true;
}

static bool run_watch(struct task_group *group)
{
	struct watch *watch = list_first(&group->fired, struct watch, link);

	if (!watch)
		return false;
	list_remove(&watch->link);
	if (watch->fired(watch))
		list_append(&group->fired, &watch->link);
	watch->fresh = false;
	return true;
}

/* Returns whether it did more than look. */
static bool run_task(struct task_group *group)
{
	struct task *task = list_first(&group->active, struct task, link);
	uint64_t now = group->engine->now_ns;

	if (!task)
		return false;
	list_remove(&task->link);
	list_append(&group->active, &task->link);

	bool worked = task->ops->serve(task);
	if (worked || task->is_warm)
		task->worked_ns = now;
	/* The turn itself may have been long, so the spin counts from the next. */
	task->is_warm = worked;
	if (now - task->worked_ns < SPIN_NS)
		return worked;
	unlink_task(task);
	park(task);
	if (task->ops->serve(task))
		task_wake(task);
	return true;
}

static void pass_on(struct task_group *group)
{
	list_remove(&group->link);
	list_append(&group->engine->ready, &group->link);
	group->credit_ns = MIN(group->credit_ns + SLICE_NS, SLICE_NS);
	group->idle_turns = 0;
}

/* Deficit round robin. Returns whether there was work; the clock is then up to date. */
static bool take_turn(struct engine *engine)
{
	struct task_group *group;

	while ((group = container_of(engine->ready.next, struct task_group, link))->credit_ns <= 0)
		pass_on(group);

	bool busy = run_watch(group);
	busy |= run_task(group);
	group->idle_turns = busy ? 0 : group->idle_turns + 1;
	if (busy || ++engine->idle_turns % IDLE_TURNS_PER_CLOCK == 0) {
		uint64_t before = engine->now_ns;

		engine->now_ns = monotonic_ns();
		group->credit_ns =
			MAX(group->credit_ns - (int64_t)(engine->now_ns - before), -DEBT_MAX_NS);
	}
	if (group->idle_turns && group->idle_turns >= group->active_count) {
		group->credit_ns = 0;
		pass_on(group);
	}
	review(group);
	return busy;
}

static void *run(void *argument)
{
	struct engine *engine = argument;
	bool worked = false;

	pthread_mutex_lock(&engine->lock);
	while (!engine->stopping) {
		if (list_empty(&engine->ready)) {
			sleep_until_needed(engine);
			continue;
		}

		bool stalled = false;
		worked |= take_turn(engine);
		if (look_around(engine)) {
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
	close_fd(&engine->alarm_fd);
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
	list_init(&engine->ready);
	list_init(&engine->parked);
	list_init(&engine->timers);
	engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	engine->alarm_fd = engine->epoll_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int result = engine->alarm_fd < 0 ? -errno : add_to_epoll(engine, engine->alarm_fd, NULL);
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
