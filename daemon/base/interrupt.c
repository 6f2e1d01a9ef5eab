#include "daemon/base/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define INTERRUPT_SIGNAL SIGURG
#define BRIEF_NS (10 * 1000 * 1000)

static void on_interrupt(int number)
{
}

void interrupts_allow(bool on)
{
	sigset_t interrupt;

	if (on)
		sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = on_interrupt },
			  NULL);
	sigemptyset(&interrupt);
	sigaddset(&interrupt, INTERRUPT_SIGNAL);
	pthread_sigmask(on ? SIG_UNBLOCK : SIG_BLOCK, &interrupt, NULL);
}

void thread_interrupt(pthread_t thread)
{
	pthread_kill(thread, INTERRUPT_SIGNAL);
}

ssize_t read_briefly(int fd, void *buffer, size_t size)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = INTERRUPT_SIGNAL,
				  ._sigev_un._tid = gettid() };
	/* It repeats, since a signal that comes just before the call does not end it. */
	struct itimerspec period = { { 0, BRIEF_NS }, { 0, BRIEF_NS } };
	timer_t timer;

	if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
		return -1;
	interrupts_allow(true);
	timer_settime(timer, 0, &period, NULL);

	ssize_t length = read(fd, buffer, size);
	int errnum = errno;
	timer_delete(timer);
	interrupts_allow(false);
	errno = errnum;
	return length;
}
