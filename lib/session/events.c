/* The calls by which a program takes its session's events. */
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "lib/core/wait.h"
#include "proto/standard-fds.h"

static struct event_queue *queue_of(struct rbk_session *session, bool is_async)
{
	return is_async ? &session->events.async : &session->events.main;
}

static int next(const char *call, struct rbk_session *session, bool is_async, int timeout_ms,
		struct rbk_event **event)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || api_require(event, "event", &error) < 0)
		return api_fail(call, &error);

	struct event *taken = wait_for_event(session, &queue_of(session, is_async)->list,
					     timeout_ms, "event", &error);
	if (!taken)
		return api_fail(call, &error);
	*event = &taken->public;
	return 0;
}

void rbk_event_free(struct rbk_event *event)
{
	if (event)
		free(container_of(event, struct event, public));
}

static int make_fds(struct rbk_session *session, struct event_queue *queue, struct error *error)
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
	queue->epoll_fd = take_fd(&epoll_fd);
	queue->queued_fd = take_fd(&queued_fd);
	events_update_fd(session);
	return 0;
}

static int get_fd(const char *call, struct rbk_session *session, bool is_async, int *fd)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || api_require(fd, "fd", &error) < 0)
		return api_fail(call, &error);

	struct event_queue *queue = queue_of(session, is_async);
	if (queue->epoll_fd < 0 && make_fds(session, queue, &error) < 0)
		return api_fail(call, &error);
	*fd = queue->epoll_fd;
	return 0;
}

int rbk_event_fd(struct rbk_session *session, int *fd)
{
	return get_fd(__func__, session, false, fd);
}

int rbk_event_next(struct rbk_session *session, int timeout_ms, struct rbk_event **event)
{
	return next(__func__, session, false, timeout_ms, event);
}

int rbk_async_fd(struct rbk_session *session, int *fd)
{
	return get_fd(__func__, session, true, fd);
}

int rbk_async_next(struct rbk_session *session, int timeout_ms, struct rbk_event **event)
{
	return next(__func__, session, true, timeout_ms, event);
}
