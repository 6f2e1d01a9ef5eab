/* The one event loop. Its thread owns all of the daemon's state. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "daemon/base/list.h"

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

/*
 * For what cannot wait until the loop gets to a death. Once the socket's peer has closed it, or the
 * pidfd's process has exited, loop_next_hangup() gives `id`, once. It gives 0 if there is no more.
 */
int loop_note_hangup(int fd, bool is_pidfd, uint64_t id);
uint64_t loop_next_hangup(void);

/* Part of whatever has a step that must not be left undone. It starts as zeros. */
struct retry {
	struct list link;
	void (*run)(struct retry *retry);
};

/* Calls back once, within 100 ms. Unlike a timer it cannot fail. Asking twice is as asking once. */
void loop_retry(struct retry *retry, void (*run)(struct retry *retry));
void loop_retry_cancel(struct retry *retry);
bool loop_has_retries(void);
