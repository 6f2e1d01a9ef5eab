/* libevent's fallible calls, and the daemon's loop, which takes a test's orders between turns. */
#include <string.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "daemon/base/loop.h"
#include "daemon/base/worker.h"
#include "daemon/memory/reserve.h"
#include "daemon/record/store.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/session.h"
#include "tests/faults/injector.h"

/* The daemon's events get the middle one. The last runs only when none of those is ready. */
#define PRIORITIES 3

WRAP(event_base_new);
WRAP(event_base_dispatch);
WRAP(event_new);
WRAP(event_add);
WRAP(event_free);
WRAP(timerfd_settime);

static int orders_fd = -1;

__attribute__((constructor)) static void find_orders(void)
{
	const char *number = getenv(ORDERS_VARIABLE);

	if (!number)
		return;
	orders_fd = (int)strtol(number, NULL, 10);
	injector_start();

	struct order first;
	if (recv(orders_fd, &first, sizeof(first), MSG_DONTWAIT) == sizeof(first))
		injector_obey(&first);
}

struct event_base *wrapped_event_base_new(void)
{
	struct event_base *base = real_event_base_new();

	if (base && orders_fd >= 0)
		event_base_priority_init(base, PRIORITIES);
	return base;
}

static void on_order(int fd, short what, void *unused)
{
	struct report report = { 0 };
	struct order order;

	if (!workers_idle())
		return;
	if (recv(fd, &order, sizeof(order), 0) != sizeof(order)) {
		orders_fd = -1;
		return;
	}
	_Static_assert(sizeof(host_usage) <= sizeof(report.usage), "a report holds every resource");
	memcpy(report.usage, host_usage, sizeof(host_usage));
	report.retrying = loop_has_retries();
	report.sessions = sessions.count;
	report.stored_fds = store_used();
	report.reserve_pieces = reserve_count();
	blocks_report(&report);
	report.blocks -= refusals.count + (refusals.entries != NULL);
	report.fault = injector_obey(&order);
	send(fd, &report, sizeof(report), MSG_NOSIGNAL);
}

int wrapped_event_base_dispatch(struct event_base *base)
{
	if (orders_fd < 0)
		return real_event_base_dispatch(base);

	struct event *orders = real_event_new(base, orders_fd, EV_READ, on_order, NULL);
	int result;

	event_priority_set(orders, PRIORITIES - 1);
	do {
		if (orders_fd >= 0 && workers_idle())
			real_event_add(orders, NULL);
		result = event_base_loop(base, EVLOOP_ONCE);
	} while (result == 0 && !event_base_got_break(base));
	real_event_free(orders);
	return result;
}

struct event *wrapped_event_new(struct event_base *base, int fd, short what,
				event_callback_fn callback, void *argument)
{
	return STRIKES(event_new, CALL_ALLOCATES, ENOMEM)
		       ? NULL
		       : block_add(real_event_new(base, fd, what, callback, argument), CALLER);
}

void wrapped_event_free(struct event *event)
{
	block_remove(event);
	real_event_free(event);
}

/* It fails if libevent cannot grow its table of fds or its heap of timers, or epoll_ctl() fails. */
int wrapped_event_add(struct event *event, const struct timeval *delay)
{
	static const struct timeval none, brief = { .tv_usec = 1000 };

	if (STRIKES(event_add, CALL_ALLOCATES, ENOMEM))
		return -1;
	/* It looks each second whether a client that it has hung up on still has fds to read. */
	if (delay && delay->tv_sec == 1 && orders_fd >= 0)
		delay = &brief;
	else if (delay && !delay->tv_sec && injector_hurries())
		delay = &none;
	return real_event_add(event, delay);
}

/* It cannot fail. This spares each fault that the daemon makes good later most of the wait. */
int wrapped_timerfd_settime(int fd, int flags, const struct itimerspec *value,
			    struct itimerspec *old)
{
	static const struct itimerspec soon = { .it_value.tv_nsec = 1000000 };

	injector_note_retry();
	return real_timerfd_settime(fd, flags, orders_fd < 0 ? value : &soon, old);
}
