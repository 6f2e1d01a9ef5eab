#include "lib/core/event.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "lib/core/session.h"

struct event *event_make(const struct rbk_event *fields)
{
	struct event *event = calloc(1, sizeof(*event));

	if (!event)
		return NULL;
	event->public = *fields;
	if (fields->async) {
		event->async = *fields->async;
		event->public.async = &event->async;
	}
	return event;
}

void event_set_error(struct event *event, const struct error *error, const char *operation)
{
	event->error = *error;
	api_error_view(&event->error, operation, &event->error_view);
	event->public.error = &event->error_view;
}

static void update_fd(struct rbk_session *session, struct event_queue *events)
{
	bool queued = events->list;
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

void events_update_fd(struct rbk_session *session)
{
	update_fd(session, &session->events.main);
	update_fd(session, &session->events.async);
}

void events_push(struct rbk_session *session, struct event *event, struct event **subject)
{
	struct events *events = &session->events;
	bool is_apart = event->public.async && events->async.epoll_fd >= 0;

	event->queue = is_apart ? &events->async : &events->main;
	event->subject = subject;
	DL_APPEND(event->queue->list, event);
	if (subject)
		DL_APPEND2(*subject, event, subject_prev, subject_next);
	events_update_fd(session);
}

void events_report(struct object *object, const struct rbk_event *fields, const struct error *error)
{
	struct event *event = event_make(fields);

	if (!event)
		return;
	if (error)
		event_set_error(event, error, "rbk_event_next");
	events_push(object->session, event, &object->events);
}

void events_remove(struct rbk_session *session, struct event *event)
{
	DL_DELETE(event->queue->list, event);
	if (event->subject)
		DL_DELETE2(*event->subject, event, subject_prev, subject_next);
	events_update_fd(session);
}

void events_drop(struct rbk_session *session, struct event *const *list)
{
	while (*list) {
		struct event *event = *list;

		events_remove(session, event);
		if (event->owned)
			object_free(event->owned);
		free(event);
	}
}
