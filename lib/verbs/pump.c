#include "lib/verbs/pump.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "lib/verbs/async.h"

#define BACK_OFF_MS 1

static bool concerns(const struct rbk_event *event, const struct context *context)
{
	if (async_object(event->async))
		return async_context(event->async) == context->verbs;
	return !event->device || strcmp(event->device, context->device) == 0;
}

static void deliver(struct pump *pump, const struct rbk_event *event)
{
	for (struct context *context = contexts; context; context = context->next)
		if (context->pump == pump && concerns(event, context))
			async_push(context, event->async);
}

/* To a verbs program, a lost session is a device that has failed. */
static void deliver_loss(struct pump *pump)
{
	struct ibv_async_event fatal = { .event_type = IBV_EVENT_DEVICE_FATAL };

	pump->is_lost = true;
	deliver(pump, &(struct rbk_event){ .async = &fatal });
}

/* Gives false if there was none. */
static bool move_event(struct pump *pump)
{
	struct rbk_event *event = NULL;

	state_lock();
	while (pump->pauses)
		state_wait();
	pump->is_busy = true;
	state_unlock();

	int result = (pump->on_event ? rbk_event_next : rbk_async_next)(pump->session, 0, &event);

	state_lock();
	if (result < 0 ? rbk_last_error()->code == RBK_E_SESSION_LOST
		       : event->type == RBK_EVENT_SESSION_LOST)
		deliver_loss(pump);
	else if (result == 0 && event->async)
		deliver(pump, event);
	pump->is_busy = false;
	state_changed();
	state_unlock();
	if (result < 0)
		return false;
	if (event->error)
		log_line("%s [%s]", event->error->message, event->error->name);
	if (pump->on_event)
		pump->on_event(event);
	rbk_event_free(event);
	return true;
}

static void *run(void *argument)
{
	struct pump *pump = argument;
	struct pollfd fds[] = { { pump->stop_fd, POLLIN, 0 }, { pump->event_fd, POLLIN, 0 } };

	/* A program that closes all fds takes these away too. */
	while (!pump->is_lost && !fds[0].revents && !(fds[1].revents & POLLNVAL)) {
		poll(fds, ARRAY_SIZE(fds), -1);
		while (!pump->is_lost && move_event(pump))
			;
		/* What is there is a reply, which the thread that waits for it has yet to read. */
		if (poll(&fds[1], 1, 0) > 0)
			poll(&fds[0], 1, BACK_OFF_MS);
	}
	return NULL;
}

/* The program's signals are for its own threads. */
static int start_thread(struct pump *pump)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int result = pthread_create(&pump->thread, NULL, run, pump);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

static void pump_free(struct pump *pump)
{
	close_fd(&pump->stop_fd);
	rbk_close(pump->session);
	free(pump);
}

struct pump *pump_open(const char *call, const char *device,
		       void (*on_event)(const struct rbk_event *event))
{
	struct pump *pump = calloc(1, sizeof(*pump));
	int errnum;

	if (!pump)
		return NULL;
	*pump = (struct pump){ .on_event = on_event, .pid = getpid(), .stop_fd = -1 };
	if (rbk_open(RBK_OPTS(rbk_open_opts, .device = device, .pd_name = ""), &pump->session) <
		    0 ||
	    (on_event ? rbk_event_fd : rbk_async_fd)(pump->session, &pump->event_fd) < 0) {
		errnum = rbkv_failed(call);
	} else {
		pump->stop_fd = eventfd(0, EFD_CLOEXEC);
		errnum = pump->stop_fd < 0 ? errno : start_thread(pump);
		if (!errnum)
			return pump;
		refuse(call, errnum, "cannot start the thread for events");
	}
	pump_free(pump);
	errno = errnum;
	return NULL;
}

void pump_close(struct pump *pump)
{
	/* A child of fork() has no such thread, and shares the fd with its parent. */
	if (!pump_is_inherited(pump)) {
		eventfd_write(pump->stop_fd, 1);
		pthread_join(pump->thread, NULL);
	}
	pump_free(pump);
}
