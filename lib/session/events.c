/* The calls by which a program takes its session's events. */
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "lib/core/wait.h"
#include "proto/standard-fds.h"

int rbk_event_next(struct rbk_session *session, int timeout_ms, struct rbk_event **event)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || api_require(event, "event", &error) < 0)
		return api_fail(__func__, &error);

	struct event *taken =
		wait_for_event(session, &session->events.queue, timeout_ms, "event", &error);
	if (!taken)
		return api_fail(__func__, &error);
	*event = &taken->public;
	return 0;
}

void rbk_event_free(struct rbk_event *event)
{
	if (event)
		free(container_of(event, struct event, public));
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

int rbk_event_fd(struct rbk_session *session, int *fd)
{
	struct error error;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);

	if (!entered || api_require(fd, "fd", &error) < 0 ||
	    (session->events.epoll_fd < 0 && make_fds(session, &error) < 0))
		return api_fail(__func__, &error);
	*fd = session->events.epoll_fd;
	return 0;
}
