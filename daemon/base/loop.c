#include "daemon/base/loop.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "proto/util.h"

#define RETRY_NS 100000000

struct event_base *loop;

static struct list retries = LIST_INIT_STATIC(retries);
/* libevent may have to allocate to set one of its own timers. */
static int retry_fd = -1;
static struct event *retry_watch;
static int hangups_fd = -1;

void loop_retry_cancel(struct retry *retry)
{
	if (retry->run)
		list_remove(&retry->link);
	retry->run = NULL;
}

void loop_retry(struct retry *retry, void (*run)(struct retry *retry))
{
	if (retry->run)
		return;
	if (list_empty(&retries))
		timerfd_settime(retry_fd, 0, &(struct itimerspec){ .it_value.tv_nsec = RETRY_NS },
				NULL);
	retry->run = run;
	list_append(&retries, &retry->link);
}

bool loop_has_retries(void)
{
	return !list_empty(&retries);
}

static void on_retries_due(int fd, short what, void *unused)
{
	uint64_t expirations;
	struct list due;

	(void)!read(fd, &expirations, sizeof(expirations));
	list_take_all(&due, &retries);
	for (struct retry *retry; (retry = list_first(&due, struct retry, link));) {
		void (*run)(struct retry *) = retry->run;

		loop_retry_cancel(retry);
		run(retry);
	}
}

int loop_start(void)
{
	loop = event_base_new();
	if (!loop)
		return -ENOMEM;
	retry_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (retry_fd < 0 || (hangups_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return -errno;
	retry_watch = loop_watch(retry_fd, on_retries_due, NULL);
	return retry_watch ? 0 : -ENOMEM;
}

void loop_stop(void)
{
	list_for_each(struct retry, retry, &retries, link)
		loop_retry_cancel(retry);
	loop_cancel(&retry_watch);
	close_fd(&retry_fd);
	close_fd(&hangups_fd);
	if (loop)
		event_base_free(loop);
	loop = NULL;
}

struct event *loop_watch(int fd, event_callback_fn callback, void *argument)
{
	struct event *watch = event_new(loop, fd, EV_READ | EV_PERSIST, callback, argument);

	if (watch && event_add(watch, NULL) < 0)
		loop_cancel(&watch);
	return watch;
}

struct event *loop_timer(uint64_t delay_ms, event_callback_fn callback, void *argument)
{
	struct event *timer = evtimer_new(loop, callback, argument);

	if (timer && loop_timer_restart(timer, delay_ms) < 0)
		loop_cancel(&timer);
	return timer;
}

int loop_timer_restart(struct event *timer, uint64_t delay_ms)
{
	struct timeval delay = { (time_t)(delay_ms / 1000), (suseconds_t)(delay_ms % 1000 * 1000) };

	return event_add(timer, &delay) < 0 ? -ENOMEM : 0;
}

void loop_cancel(struct event **event)
{
	if (*event)
		event_free(*event);
	*event = NULL;
}

int loop_note_hangup(int fd, bool is_pidfd, uint64_t id)
{
	/* epoll reports a socket's hang-up without being asked to. */
	struct epoll_event event = { EPOLLONESHOT | (is_pidfd ? EPOLLIN : 0), { .u64 = id } };

	return epoll_ctl(hangups_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

uint64_t loop_next_hangup(void)
{
	struct epoll_event event;

	return epoll_wait(hangups_fd, &event, 1, 0) == 1 ? event.data.u64 : 0;
}
