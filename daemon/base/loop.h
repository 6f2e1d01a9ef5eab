/* The one event loop. Its thread owns all of the daemon's state. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

extern struct event_base *loop;

int loop_start(void);
void loop_stop(void);

/* Calls back for as long as `fd` is readable. NULL if out of memory. */
struct event *loop_watch(int fd, event_callback_fn callback, void *argument);
/* Calls back once. NULL if out of memory. */
struct event *loop_timer(uint64_t delay_ms, event_callback_fn callback, void *argument);
int loop_timer_restart(struct event *timer, uint64_t delay_ms);
/* Frees a watch or a timer, if there is one. */
void loop_cancel(struct event **event);
