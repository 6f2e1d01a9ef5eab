/* An engine's tasks, watches and timers, and whose turn it is. */
#include <sys/epoll.h>

#include "daemon/device/relay/engine.h"

/* A task with no work for this long is parked. */
#define SPIN_NS (150 * NS_PER_US)
/* What a group may use before the next has its go. It owes what a long turn takes beyond that. */
#define SLICE_NS ((int64_t)(20 * NS_PER_US))
/* A group is also charged for any time that the thread was preempted, so its debt has a limit. */
#define DEBT_MAX_NS (8 * SLICE_NS)
#define IDLE_TURNS_PER_CLOCK 64
#define EVENTS_MAX 64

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

int engine_add_to_epoll(struct engine *engine, int fd, struct watch *watch)
{
	/* Edge-triggered, since reading an eventfd that a client shares could be made to block. */
	struct epoll_event event = { EPOLLIN | EPOLLET, { .ptr = watch } };

	return epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int engine_watch(struct task_group *group, struct watch *watch)
{
	watch->group = group;
	list_init(&watch->link);
	return engine_add_to_epoll(group->engine, watch->fd, watch);
}

/* Changing a watch needs no memory, and cannot fail. */
void engine_await_room(struct watch *watch)
{
	struct epoll_event event = { EPOLLOUT | EPOLLONESHOT, { .ptr = watch } };

	epoll_ctl(watch->group->engine->epoll_fd, EPOLL_CTL_MOD, watch->fd, &event);
}

void engine_unwatch(struct watch *watch)
{
	if (!watch->group)
		return;
	epoll_ctl(watch->group->engine->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	list_remove(&watch->link);
	review(watch->group);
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
	if (task->parked) {
		task->group->engine->parked_count--;
	} else {
		task->group->active_count--;
		task->group->engine->active_count--;
	}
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
	task->group->engine->active_count++;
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

void engine_run_timers(struct engine *engine)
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
void engine_collect_watches(struct engine *engine)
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

/* Serving one task can wake others, so each is taken from the front afresh. */
void engine_probe_parked(struct engine *engine)
{
	for (size_t left = engine->parked_count; left && engine->parked_count; left--) {
		struct task *task = container_of(engine->parked.next, struct task, link);

		list_remove(&task->link);
		list_append(&engine->parked, &task->link);
		if (task->ops->serve(task))
			task_wake(task);
	}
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
bool engine_take_turn(struct engine *engine)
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
