#include "daemon/base/loop.h"

#include <errno.h>

struct event_base *loop;

int loop_start(void)
{
	loop = event_base_new();
	return loop ? 0 : -ENOMEM;
}

void loop_stop(void)
{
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
