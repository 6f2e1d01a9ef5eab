#include "lib/core/event.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "lib/cm/request.h"
#include "lib/core/session.h"
#include "proto/standard-fds.h"

struct event *event_new(enum rbk_event_type type, void *user_data)
{
	struct event *event = calloc(1, sizeof(*event));

	if (event)
		event->public = (struct rbk_event){ .type = type, .user_data = user_data };
	return event;
}

void event_set_error(struct event *event, const char *operation)
{
	api_error_view(&event->error, operation, &event->error_view);
	event->public.error = &event->error_view;
}

void rbk_event_free(struct rbk_event *event)
{
	if (event)
		free(container_of(event, struct event, public));
}

int events_init(struct events *events, struct error *error)
{
	*events = (struct events){ .epoll_fd = -1, .queued_fd = -1 };
	events->last = event_new(RBK_EVENT_SESSION_LOST, NULL);
	return events->last ? 0 : error_no_memory(error);
}

void events_close_fds(struct events *events)
{
	close_fd(&events->epoll_fd);
	close_fd(&events->queued_fd);
}

void events_update_fd(struct rbk_session *session)
{
	struct events *events = &session->events;
	bool queued = events->queue;
	bool unsent = session->transport.unsent;
	eventfd_t count;

	if (events->epoll_fd < 0)
		return;
	if (queued && !events->signalled)
		eventfd_write(events->queued_fd, 1);
	else if (!queued && events->signalled)
		eventfd_read(events->queued_fd, &count);
	events->signalled = queued;

	if (unsent != events->watching_output) {
		struct epoll_event watch = { .events = unsent ? EPOLLIN | EPOLLOUT : EPOLLIN };

		epoll_ctl(events->epoll_fd, EPOLL_CTL_MOD, session->transport.socket, &watch);
		events->watching_output = unsent;
	}
}

void events_push(struct rbk_session *session, struct event *event, struct object *subject)
{
	event->subject = subject;
	DL_APPEND(session->events.queue, event);
	if (subject)
		DL_APPEND2(subject->events, event, subject_prev, subject_next);
	events_update_fd(session);
}

static void unqueue(struct rbk_session *session, struct event *event)
{
	DL_DELETE(session->events.queue, event);
	if (event->subject)
		DL_DELETE2(event->subject->events, event, subject_prev, subject_next);
	events_update_fd(session);
}

static void drop_all(struct rbk_session *session, struct event *const *list)
{
	while (*list) {
		struct event *event = *list;

		unqueue(session, event);
		if (event->public.request)
			request_free(event->public.request);
		free(event);
	}
}

void events_drop(struct object *subject)
{
	drop_all(subject->session, &subject->events);
}

void events_free(struct rbk_session *session)
{
	drop_all(session, &session->events.queue);
	free(session->events.last);
}

void events_session_lost(struct rbk_session *session, const struct error *cause)
{
	struct event *event = session->events.last;

	if (!event)
		return;
	session->events.last = NULL;
	event->error = *cause;
	event_set_error(event, "rbk_event_next");
	events_push(session, event, NULL);
}

static bool has_event(const void *list)
{
	return *(struct event *const *)list;
}

int events_take(struct rbk_session *session, struct object *subject, int timeout_ms,
		struct event **event, struct error *error)
{
	struct event **list = subject ? &subject->events : &session->events.queue;
	int result = transport_wait(session, has_event, list, deadline_after(timeout_ms));

	if (result == -ETIMEDOUT)
		return deadline_error(error, timeout_ms, subject ? "connection request" : "event");
	if (result < 0)
		return transport_lost_error(&session->transport, error);
	*event = *list;
	unqueue(session, *event);
	return 0;
}

static int next_event(struct rbk_session *handle, int timeout_ms, struct rbk_event **taken,
		      struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);
	struct event *event = NULL;

	if (!session)
		return -error->errnum;
	if (!taken)
		return api_null("event", error);
	if (events_take(session, NULL, timeout_ms, &event, error) < 0)
		return -error->errnum;
	*taken = &event->public;
	return 0;
}

int rbk_event_next(struct rbk_session *session, int timeout_ms, struct rbk_event **event)
{
	struct error error;

	return api_result(__func__, next_event(session, timeout_ms, event, &error), &error);
}

static int make_fds(struct rbk_session *session, struct error *error)
{
	struct epoll_event watch = { .events = EPOLLIN };

	if (standard_fds_hold(error) < 0)
		return error_result(error);

	CLEANUP(close_fd) int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return error_system(error, errno, "create an epoll fd");

	CLEANUP(close_fd) int queued_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (queued_fd < 0)
		return error_system(error, errno, "create an eventfd");
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, queued_fd, &watch) < 0 ||
	    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, session->transport.socket, &watch) < 0)
		return error_system(error, errno, "watch the session's socket");
	session->events.epoll_fd = take_fd(&epoll_fd);
	session->events.queued_fd = take_fd(&queued_fd);
	events_update_fd(session);
	return 0;
}

static int get_fd(struct rbk_session *handle, int *fd, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);

	if (!session)
		return -error->errnum;
	if (!fd)
		return api_null("fd", error);
	if (session->events.epoll_fd < 0 && make_fds(session, error) < 0)
		return -error->errnum;
	*fd = session->events.epoll_fd;
	return 0;
}

int rbk_event_fd(struct rbk_session *session, int *fd)
{
	struct error error;

	return api_result(__func__, get_fd(session, fd, &error), &error);
}
