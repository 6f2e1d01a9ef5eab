#include "lib/session/fork.h"

#include "lib/session/types.h"

static pthread_mutex_t sessions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct rbk_session *sessions;

void fork_watch(struct rbk_session *session)
{
	pthread_mutex_lock(&sessions_lock);
	DL_APPEND(sessions, session);
	pthread_mutex_unlock(&sessions_lock);
}

void fork_unwatch(struct rbk_session *session)
{
	pthread_mutex_lock(&sessions_lock);
	DL_DELETE(sessions, session);
	pthread_mutex_unlock(&sessions_lock);
}

/* In the order in which the library nests them. None is held while the daemon is waited for. */
static void lock_all(void)
{
	pthread_mutex_lock(&sessions_lock);
	for (struct rbk_session *session = sessions; session; session = session->next)
		pthread_mutex_lock(&session->lock);
	for (size_t i = 0; i < object_type_count; i++)
		if (object_types[i]->before_fork)
			object_types[i]->before_fork();
	objects_lock();
}

static void unlock_all(bool in_child)
{
	objects_unlock();
	for (size_t i = object_type_count; i--;)
		if (object_types[i]->after_fork)
			object_types[i]->after_fork(in_child);
	for (struct rbk_session *session = sessions; session; session = session->next)
		pthread_mutex_unlock(&session->lock);
	pthread_mutex_unlock(&sessions_lock);
}

static void resume_parent(void)
{
	unlock_all(false);
}

static void start_child(void)
{
	unlock_all(true);
}

__attribute__((constructor)) static void guard_fork(void)
{
	pthread_atfork(lock_all, resume_parent, start_child);
}
