#include "lib/session/fork.h"

#include "lib/extras/pool.h"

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
	pthread_mutex_lock(&caches_lock);
	pthread_mutex_lock(&mappings_lock);
	pthread_mutex_lock(&objects_lock);
}

static void unlock_all(void)
{
	pthread_mutex_unlock(&objects_lock);
	pthread_mutex_unlock(&mappings_lock);
	pthread_mutex_unlock(&caches_lock);
	for (struct rbk_session *session = sessions; session; session = session->next)
		pthread_mutex_unlock(&session->lock);
	pthread_mutex_unlock(&sessions_lock);
}

/* One may be a userfaultfd, whose copy would block the parent's munmap() once the daemon is dead.
 */
static void close_fds_of_calls(struct rbk_session *session)
{
	for (struct call *call = session->transport.pending; call; call = call->hh.next)
		wire_fds_close(&call->fds);
}

static void start_child(void)
{
	for (struct rbk_session *session = sessions; session; session = session->next)
		close_fds_of_calls(session);
	mappings_forget_releases();
	unlock_all();
}

__attribute__((constructor)) static void guard_fork(void)
{
	pthread_atfork(lock_all, unlock_all, start_child);
}
