#include "lib/verbs/async.h"

#include <sys/socket.h>
#include <utlist.h>

struct async_event {
	struct ibv_async_event verbs;
	struct async_event *prev, *next;
};

enum subject {
	OF_DEVICE,
	OF_QP,
	OF_CQ,
	OF_SRQ
};

static enum subject subject_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return OF_QP;
	case IBV_EVENT_CQ_ERR:
		return OF_CQ;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return OF_SRQ;
	default:
		return OF_DEVICE;
	}
}

void *async_object(const struct ibv_async_event *event)
{
	/* The members of the union are all pointers. */
	return subject_of(event) == OF_DEVICE ? NULL : event->element.qp;
}

/* A QP, a CQ and an SRQ each begin with it. */
static struct ibv_context *context_of(const void *object)
{
	return object ? *(struct ibv_context *const *)object : NULL;
}

struct ibv_context *async_context(const struct ibv_async_event *event)
{
	return context_of(async_object(event));
}

/* Unlike an eventfd, a socket can be emptied and peeked at whether or not it is set to block. */
int async_open(struct context *context)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	context->verbs->async_fd = ends[0];
	context->signal_fd = ends[1];
	return 0;
}

static void free_all(struct async_event *list)
{
	for (struct async_event *next; list; list = next) {
		next = list->next;
		free(list);
	}
}

void async_close(struct context *context)
{
	close_fd(&context->verbs->async_fd);
	close_fd(&context->signal_fd);
	free_all(context->queued);
	free_all(context->unacked);
}

static void enqueue(struct context *context, struct async_event *event)
{
	if (!context->queued)
		send(context->signal_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	DL_APPEND(context->queued, event);
}

static void dequeue(struct context *context, struct async_event *event)
{
	char byte;

	DL_DELETE(context->queued, event);
	if (!context->queued)
		recv(context->verbs->async_fd, &byte, 1, MSG_DONTWAIT);
}

static struct async_event *find_same(struct async_event *list, const struct ibv_async_event *like)
{
	while (list && (list->verbs.event_type != like->event_type ||
			async_object(&list->verbs) != async_object(like)))
		list = list->next;
	return list;
}

/* So the queue of a program that never reads it is bounded by the number of its objects. */
void async_push(struct context *context, const struct ibv_async_event *verbs)
{
	struct async_event *event = find_same(context->queued, verbs);

	if (event)
		dequeue(context, event);
	else
		event = malloc(sizeof(*event));
	if (!event)
		return;
	event->verbs = *verbs;
	enqueue(context, event);
}

static bool has_unacked(const struct context *context, const void *object)
{
	for (const struct async_event *event = context->unacked; event; event = event->next)
		if (async_object(&event->verbs) == object)
			return true;
	return false;
}

struct retirement async_retire(const void *object)
{
	struct retirement retirement = { 0 };
	struct async_event *event, *next;

	state_lock();

	struct context *context = context_find(context_of(object));
	if (context && !pump_is_inherited(context->pump)) {
		while (has_unacked(context, object) || context->pump->is_busy)
			state_wait();
		context->pump->pauses++;
		retirement.context = context;
		DL_FOREACH_SAFE(context->queued, event, next) {
			if (async_object(&event->verbs) != object)
				continue;
			dequeue(context, event);
			DL_APPEND(retirement.held, event);
		}
	}
	state_unlock();
	return retirement;
}

void async_retired(struct retirement *retirement, bool is_gone)
{
	if (!retirement->context)
		return;
	state_lock();
	for (struct async_event *event = retirement->held; event && !is_gone; event = event->next)
		async_push(retirement->context, &event->verbs);
	free_all(retirement->held);
	retirement->context->pump->pauses--;
	state_changed();
	state_unlock();
}

/*
 * The program may have destroyed the object by an rbk_ call, which this library does not see. Each
 * of these calls checks its object, and then stops at the NULL without asking the daemon.
 */
static bool is_stale(const struct ibv_async_event *event)
{
	int result = 0;

	if (subject_of(event) == OF_QP)
		result = rbk_qp_modify(event->element.qp, NULL, 0, NULL);
	if (subject_of(event) == OF_CQ)
		result = rbk_cq_fd(event->element.cq, NULL);
	if (subject_of(event) == OF_SRQ)
		result = rbk_srq_query(event->element.srq, NULL);
	return result < 0 && rbk_last_error()->code == RBK_E_BAD_HANDLE;
}

/* Gives an errno: EAGAIN for an empty queue, and then the fd to wait on. */
static int take(struct ibv_context *verbs, struct ibv_async_event *taken, int *fd)
{
	int result = 0;

	state_lock();

	struct context *context = context_find(verbs);
	if (context && context->twin)
		context = context_find(context->twin);
	if (!context || pump_is_inherited(context->pump)) {
		result = EOPNOTSUPP;
	} else if (!context->queued) {
		*fd = context->verbs->async_fd;
		result = EAGAIN;
	} else {
		struct async_event *event = context->queued;

		dequeue(context, event);
		*taken = event->verbs;
		if (async_object(taken))
			DL_APPEND(context->unacked, event);
		else
			free(event);
	}
	state_unlock();
	return result;
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	for (;;) {
		char byte;
		int fd = -1;
		int result = event ? take(context, event, &fd) : EINVAL;

		if (result == EAGAIN) {
			if (recv(fd, &byte, 1, MSG_PEEK) < 0)
				return -1;
		} else if (result) {
			refuse(__func__, result,
			       "it needs an event, and a context that this process has opened by "
			       "ibv_open_device(); for one of rbk_open(), use rbk_event_next()");
			return -1;
		} else if (is_stale(event)) {
			ibv_ack_async_event(event);
		} else {
			return 0;
		}
	}
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *verbs)
{
	if (!verbs || !async_object(verbs))
		return;
	state_lock();
	for (struct context *context = contexts; context; context = context->next) {
		struct async_event *event = find_same(context->unacked, verbs);

		if (event) {
			DL_DELETE(context->unacked, event);
			free(event);
			break;
		}
	}
	state_changed();
	state_unlock();
}
