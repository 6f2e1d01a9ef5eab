#include "daemon/device/relay/engine.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "daemon/base/worker.h"
#include "daemon/device/device.h"

/* How often a busy thread looks for new work among the parked tasks. */
#define LOOK_AROUND_NS (20 * NS_PER_US)
/* Up to this many parked tasks are looked at one by one, which takes no system call. */
#define PARKED_PROBED_MAX 32
/* A busy thread still reads its watches this often, since device events come no other way. */
#define WATCHES_NS (10000 * NS_PER_US)
#define GIVE_WAY_TRIES 64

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

static void sleep_until_needed(struct engine *engine)
{
	struct pollfd any = { engine->epoll_fd, POLLIN, 0 };

	engine->now_ns = monotonic_ns();
	engine_run_timers(engine);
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
	engine_collect_watches(engine);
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
	engine_run_timers(engine);
	if (probes)
		engine_probe_parked(engine);
	if (!probes || engine->now_ns >= engine->next_watches_ns) {
		engine_collect_watches(engine);
		engine->next_watches_ns = engine->now_ns + WATCHES_NS;
	}
	engine->next_look_ns = engine->now_ns + LOOK_AROUND_NS;
	return true;
}

static void *run(void *argument)
{
	struct engine *engine = argument;
	/* The device's threads may be waiting behind this one. */
	bool yields_each_round = engine->device->works_in_threads;
	size_t idle_turns = 0;
	bool worked = false;

	pthread_mutex_lock(&engine->lock);
	while (!engine->stopping) {
		if (list_empty(&engine->ready)) {
			sleep_until_needed(engine);
			continue;
		}

		bool busy = engine_take_turn(engine);
		idle_turns = busy ? 0 : idle_turns + 1;
		worked |= busy;

		bool stalled = yields_each_round && idle_turns > engine->active_count;
		if (look_around(engine)) {
			/* Whoever it is waiting for may need this very processor. */
			stalled |= !worked;
			worked = false;
		}
		if (stalled || atomic_load_explicit(&engine->contenders, memory_order_relaxed)) {
			give_way(engine);
			idle_turns = 0;
		}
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

	int result =
		engine->alarm_fd < 0 ? -errno : engine_add_to_epoll(engine, engine->alarm_fd, NULL);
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
