#include "lib/verbs/state.h"

struct context *contexts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Thread_local int cancel_state;

static void start_child(void)
{
	/* Its waiters were the parent's threads. */
	pthread_cond_init(&changed, NULL);
	state_unlock();
}

/* Nothing of librdmabroker's is called with the lock, so the order of the handlers is free. */
static void guard_fork(void)
{
	pthread_atfork(state_lock, state_unlock, start_child);
}

void state_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, guard_fork);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
}

void state_unlock(void)
{
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
}

void state_wait(void)
{
	pthread_cond_wait(&changed, &lock);
}

void state_changed(void)
{
	pthread_cond_broadcast(&changed);
}

struct context *context_find(const struct ibv_context *verbs)
{
	struct context *context = contexts;

	while (context && context->verbs != verbs)
		context = context->next;
	return context;
}
