#include "tests/fuzz/support/simulation.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "daemon/base/worker.h"
#include "tests/fuzz/support/fuzz.h"

/* Each look at the clock takes this long, so that whatever spins for a time comes to an end. */
#define LOOK_NS 100000
#define START_NS 1000000000000ULL
#define THREADS_MAX (WORKERS_MAX + 16)

static struct thread {
	void *(*body)(void *);
	void *argument;
	bool is_relay;
	bool has_ended;
	/* A copier has state of its thread's own, so it gets a real one, which runs only in its
	 * turn. */
	bool is_copier;
	pthread_t real;
	sem_t turn;
	sem_t *awaited;
} threads[THREADS_MAX];

static _Thread_local struct thread *own_copier;
static sem_t turn_is_over;

static uint64_t now_ns = START_NS;
static uint64_t chance;
static jmp_buf asleep;
static bool has_woken;

void simulation_reset(void)
{
	now_ns = START_NS;
	chance = 0;
}

void simulation_pass_time(uint64_t ms)
{
	now_ns += ms * 1000000;
}

/* Not wrapped but replaced, since libevent must see it too. libFuzzer uses the time of day. */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	if (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_MONOTONIC_COARSE)
		return (int)syscall(SYS_clock_gettime, clock_id, tp);
	now_ns += LOOK_NS;
	*tp = (struct timespec){ (time_t)(now_ns / 1000000000), (long)(now_ns % 1000000000) };
	return 0;
}

__typeof__(getrandom) __wrap_getrandom;
__typeof__(setitimer) __real_setitimer, __wrap_setitimer;
__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;
__typeof__(pthread_setname_np) __wrap_pthread_setname_np;
__typeof__(sem_wait) __real_sem_wait, __wrap_sem_wait;
__typeof__(pthread_join) __real_pthread_join, __wrap_pthread_join;
__typeof__(pthread_cond_wait) __wrap_pthread_cond_wait;
__typeof__(ppoll) __wrap_ppoll;
__typeof__(sched_yield) __wrap_sched_yield;
__typeof__(usleep) __wrap_usleep;

ssize_t __wrap_getrandom(void *bytes, size_t length, unsigned int flags)
{
	chance++;
	memcpy(memset(bytes, 0, length), &chance, MIN(length, sizeof(chance)));
	return (ssize_t)length;
}

/* The daemon's short alarms would cancel the one by which libFuzzer finds hangs. */
int __wrap_setitimer(__itimer_which_t which, const struct itimerval *value, struct itimerval *old)
{
	return value->it_value.tv_sec ? __real_setitimer(which, value, old) : 0;
}

int __wrap_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*body)(void *),
			  void *argument)
{
	/* Only libFuzzer's own have no attributes. */
	if (!attributes)
		return __real_pthread_create(id, attributes, body, argument);
	for (*id = 0; threads[*id].body;)
		require(++*id < THREADS_MAX);
	threads[*id] = (struct thread){ .body = body, .argument = argument };
	return 0;
}

static void await(sem_t *semaphore)
{
	while (__real_sem_wait(semaphore) < 0)
		;
}

static void *run_copier(void *argument)
{
	own_copier = argument;
	await(&own_copier->turn);
	own_copier->body(own_copier->argument);
	own_copier->has_ended = true;
	sem_post(&turn_is_over);
	return NULL;
}

/* Returns whether any had something to do. */
static bool run_copiers(void)
{
	bool any = false;

	for (struct thread *thread = threads; thread < threads + THREADS_MAX; thread++) {
		int value = 1;

		if (!thread->is_copier || thread->has_ended ||
		    (thread->awaited && (sem_getvalue(thread->awaited, &value) < 0 || !value)))
			continue;
		sem_post(&thread->turn);
		await(&turn_is_over);
		any = true;
	}
	return any;
}

int __wrap_sem_wait(sem_t *semaphore)
{
	while (sem_trywait(semaphore) < 0) {
		if (!own_copier) {
			require(run_copiers());
			continue;
		}
		own_copier->awaited = semaphore;
		sem_post(&turn_is_over);
		await(&own_copier->turn);
	}
	return 0;
}

int __wrap_pthread_setname_np(pthread_t id, const char *name)
{
	threads[id].is_copier = strcmp(name, "copier") == 0;
	if (threads[id].is_copier)
		require(__real_pthread_create(&threads[id].real, NULL, run_copier, &threads[id]) ==
			0);
	threads[id].is_relay = strcmp(name, "relay") == 0;
	return 0;
}

/* It has been told to stop, or has an end of its own. */
int __wrap_pthread_join(pthread_t id, void **result)
{
	if (threads[id].is_copier)
		require(threads[id].has_ended && __real_pthread_join(threads[id].real, NULL) == 0);
	if (!threads[id].has_ended)
		threads[id].body(threads[id].argument);
	threads[id] = (struct thread){ 0 };
	return 0;
}

/* A worker has run out of jobs. */
int __wrap_pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *lock)
{
	pthread_mutex_unlock(lock);
	_longjmp(asleep, 1);
}

/* The relay has run out of work. It first wakes once, to read its doorbells. */
int __wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *delay,
		 const sigset_t *signals)
{
	if (has_woken)
		_longjmp(asleep, 1);
	has_woken = true;
	return 0;
}

int __wrap_sched_yield(void)
{
	return 0;
}

int __wrap_usleep(useconds_t microseconds)
{
	now_ns += microseconds * 1000ULL;
	return 0;
}

/* Both kinds keep all their state outside their stacks, so each can begin again from its start. */
static void run_until_asleep(struct thread *thread)
{
	has_woken = false;
	if (_setjmp(asleep))
		return;
	thread->body(thread->argument);
	thread->has_ended = true;
}

/* One does as well as many, unless it ends. */
void simulation_run_workers(void)
{
	for (struct thread *thread = threads; thread < threads + THREADS_MAX; thread++) {
		if (!thread->body || thread->is_relay || thread->is_copier || thread->has_ended)
			continue;
		run_until_asleep(thread);
		if (!thread->has_ended)
			return;
	}
}

void simulation_run_relay(void)
{
	do {
		for (struct thread *thread = threads; thread < threads + THREADS_MAX; thread++)
			if (thread->is_relay)
				run_until_asleep(thread);
	} while (run_copiers());
}
