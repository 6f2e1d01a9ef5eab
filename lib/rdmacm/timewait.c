/*
 * RDMA_CM_EVENT_TIMEWAIT_EXIT, which some programs wait for before they free a connection. Others
 * never expect it, and get by because it comes late. So it comes about as late as the kernel's.
 */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>

#include "lib/rdmacm/id.h"

#define TIMEWAIT_MS 1000

struct timewait {
	uintptr_t serial;
	uint64_t end_ms;
	struct timewait *prev, *next;
};

static struct timewait *waits; /* in the order of their ends */
static pid_t served;	       /* the process in which a thread runs for them */

static struct timewait *take_first(void)
{
	lock();

	struct timewait *first = waits;
	if (first)
		DL_DELETE(waits, first);
	else
		served = 0;
	unlock();
	return first;
}

static void *serve(void *unused)
{
	for (struct timewait *wait; (wait = take_first()); free(wait)) {
		for (uint64_t now; (now = monotonic_ms()) < wait->end_ms;)
			poll(NULL, 0, (int)(wait->end_ms - now));
		channel_post_end(wait->serial, NULL);
	}
	return NULL;
}

/* The program's signals are for its own threads. */
static bool start_thread(void)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	bool started = pthread_create(&thread, NULL, serve, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (started)
		pthread_detach(thread);
	return started;
}

void id_note_end(struct id *id, enum end_step step)
{
	unsigned int other = step == END_CALLED ? END_REPORTED : END_CALLED;

	if (atomic_fetch_or(&id->end_steps, step) != other || id->is_synchronous ||
	    id->public.verbs->device->transport_type == IBV_TRANSPORT_IWARP)
		return;

	struct timewait *wait = malloc(sizeof(*wait));
	if (!wait)
		return;
	lock();
	*wait = (struct timewait){ .serial = id->serial, .end_ms = monotonic_ms() + TIMEWAIT_MS };
	DL_APPEND(waits, wait);
	if (served != getpid() && start_thread())
		served = getpid();
	unlock();
}
