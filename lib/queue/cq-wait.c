/* Sleeping until a completion queue has something. */
#include <poll.h>
#include <sys/epoll.h>

#include "lib/core/lifecycle.h"
#include "lib/queue/channel.h"
#include "lib/queue/datapath.h"
#include "proto/standard-fds.h"

/* Completions are on the data path, so a CQ is not looked up in the table of live objects. */
static int check_cq(struct ibv_cq *cq, struct error *error)
{
	if (!cq)
		return api_null("cq", error);
	return *cq_of(cq)->unforked ? 0 : session_forked_error(error);
}

static int refuse_shared(struct error *error)
{
	return error_set(
		error, RBK_E_INVALID_ARGUMENT, "cq",
		"the CQ's events go to its completion channel; wait by rbk_channel_next()");
}

/* Returns 1 with a completion, 0 without, or an error. */
static int poll_one(struct cq *cq, struct ibv_wc *wc, struct error *error)
{
	int count = ibv_poll_cq(&cq->verbs, 1, wc);

	return count < 0 ? api_last_failure(error) : count;
}

/* A hang-up counts as one notification, after which polling gives what is left as flushed. */
static bool consume_notifications(struct cq *cq)
{
	uint64_t notification;
	ssize_t length;
	bool any = false;

	while ((length = read(cq->fd, &notification, sizeof(notification))) > 0) {
		if (cq->device->datapath->count_event)
			cq->device->datapath->count_event(cq);
		any = true;
	}
	if (length < 0 || cq_is_hung_up(cq))
		return any;
	cq_set_hung_up(cq);
	return true;
}

static bool never(const void *unused)
{
	return false;
}

/* After a hang-up. A killed daemon leaves the CQ working; one that said so has ended it. */
static int check_not_closed(struct rbk_session *session, uint64_t deadline, struct error *error)
{
	int result = 0;

	pthread_mutex_lock(&session->lock);
	wait_for(session, never, NULL, deadline);
	if (session->transport.state == TRANSPORT_CLOSED_BY_DAEMON)
		result = session_check_open(session, error);
	pthread_mutex_unlock(&session->lock);
	return result;
}

/* Returns as poll_one() does. */
static int sleep_for_completion(struct cq *cq, uint64_t deadline, struct ibv_wc *wc,
				struct error *error)
{
	struct rbk_session *session = cq->object.session;
	struct pollfd watched[] = { { cq->fd, POLLIN, 0 },
				    { session->transport.socket, POLLRDHUP, 0 } };

	for (;;) {
		/* Arm before the last look, or a completion between the two would be missed. */
		bool armed = ibv_req_notify_cq(&cq->verbs, 0) == 0;
		int result = poll_one(cq, wc, error);
		int left_ms = deadline_left_ms(deadline);

		if (result || !left_ms)
			return result;
		if (poll(watched, ARRAY_SIZE(watched), armed ? left_ms : 0) < 0 && errno != EINTR)
			return error_system(error, errno, "wait for a completion");
		consume_notifications(cq);
		result = poll_one(cq, wc, error);
		if (result)
			return result;
		if (cq_is_hung_up(cq))
			return relay_hang_up_error(&cq->object, deadline, error);
		/* On the relay the CQ's own fd will tell, and flushed requests come first. */
		if (watched[1].revents && !device_is_relayed(cq->device) &&
		    check_not_closed(session, deadline, error) < 0)
			return error_result(error);
		if (watched[1].revents)
			watched[1].fd = -1;
		if (!armed || watched[0].revents & ~POLLIN)
			return error_set(error, RBK_E_DEVICE_FAILURE, "cq",
					 "the CQ no longer exists on its device; see the session's "
					 "events for why");
	}
}

/* One thread at a time sleeps on the fd: a notification that one took would not wake another. */
static bool start_sleeping(struct cq *cq, uint64_t deadline)
{
	pthread_mutex_lock(&cq->verbs.mutex);
	while (cq->has_sleeper && deadline_cond_wait(&cq->verbs.cond, &cq->verbs.mutex, deadline))
		;

	bool is_free = !cq->has_sleeper;
	cq->has_sleeper = true;
	pthread_mutex_unlock(&cq->verbs.mutex);
	return is_free;
}

static void stop_sleeping(struct cq *cq)
{
	pthread_mutex_lock(&cq->verbs.mutex);
	cq->has_sleeper = false;
	pthread_cond_signal(&cq->verbs.cond);
	pthread_mutex_unlock(&cq->verbs.mutex);
}

static int wait_for_completion(struct ibv_cq *verbs, int timeout_ms, struct ibv_wc *wc,
			       struct error *error)
{
	if (check_cq(verbs, error) < 0 || api_require(wc, "wc", error) < 0)
		return error_result(error);
	if (verbs->channel && timeout_ms)
		return refuse_shared(error);

	struct cq *cq = cq_of(verbs);
	/* Read first: only a poll that follows the hang-up has given all that was flushed. */
	bool hung_up = cq_is_hung_up(cq);
	int result = poll_one(cq, wc, error);

	if (!result && hung_up)
		return relay_hang_up_error(&cq->object, deadline_after(timeout_ms), error);
	if (!result && timeout_ms) {
		uint64_t deadline = deadline_after(timeout_ms);

		if (start_sleeping(cq, deadline)) {
			result = sleep_for_completion(cq, deadline, wc, error);
			stop_sleeping(cq);
		}
	}
	return result ? MIN(result, 0) : deadline_error(error, timeout_ms, "completion");
}

int rbk_cq_wait(struct ibv_cq *cq, int timeout_ms, struct ibv_wc *wc)
{
	struct error error;

	return api_result(__func__, wait_for_completion(cq, timeout_ms, wc, &error), &error);
}

static int watch(int loop_fd, const struct cq *cq)
{
	return epoll_ctl(loop_fd, EPOLL_CTL_ADD, cq->fd,
			 &(struct epoll_event){ .events = EPOLLIN });
}

/*
 * The relay's socket stays readable once the daemon is gone. So a loop gets an epoll fd around it,
 * from which the socket is taken when the hang-up has been acknowledged.
 */
static int make_loop_fd(struct cq *cq, struct error *error)
{
	if (standard_fds_hold(error) < 0)
		return error_result(error);

	CLEANUP(close_fd) int loop_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop_fd < 0 || watch(loop_fd, cq) < 0)
		return error_system(error, errno, "create an epoll fd");
	cq->loop_fd = take_fd(&loop_fd);
	return 0;
}

void cq_wake(struct cq *cq)
{
	if (cq->loop_fd >= 0)
		watch(cq->loop_fd, cq);
}

int rbk_cq_fd(struct ibv_cq *cq, int *fd)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(cq, &cq_type, &error);

	if (!session || api_require(fd, "fd", &error) < 0)
		return api_fail(__func__, &error);
	if (cq->channel)
		return api_result(__func__, refuse_shared(&error), &error);

	struct cq *self = cq_of(cq);
	if (device_is_relayed(self->device) && self->loop_fd < 0 && make_loop_fd(self, &error) < 0)
		return api_fail(__func__, &error);
	*fd = self->loop_fd >= 0 ? self->loop_fd : self->fd;
	return 0;
}

static int acknowledge(struct ibv_cq *verbs, struct error *error)
{
	if (check_cq(verbs, error) < 0)
		return error_result(error);
	if (verbs->channel)
		return channel_acknowledge(cq_of(verbs), error);

	struct cq *cq = cq_of(verbs);
	bool any = consume_notifications(cq);

	if (!cq_is_hung_up(cq))
		return any ? 0 : deadline_error(error, 0, "notification");
	if (cq->loop_fd >= 0 && epoll_ctl(cq->loop_fd, EPOLL_CTL_DEL, cq->fd, NULL) == 0)
		return 0;
	return any ? 0 : relay_hang_up_error(&cq->object, deadline_after(0), error);
}

int rbk_cq_ack(struct ibv_cq *cq)
{
	struct error error;

	return api_result(__func__, acknowledge(cq, &error), &error);
}
