/*
 * Event channels. A channel's fd is a socket that holds a byte for each queued event, so programs
 * can poll it, and a wait on it takes signals and O_NONBLOCK as a wait on the kernel's does.
 */
#include <sys/socket.h>

#include "lib/rdmacm/id.h"

struct channel {
	struct rdma_event_channel public;
	int writer;
	pid_t pid;
	struct event *queue;
	size_t queued;
	size_t bytes; /* fewer than that if the socket has been full */
	unsigned int waiters;
	bool is_destroyed;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acked = PTHREAD_COND_INITIALIZER;
static _Thread_local int cancel_state;
static struct id *ids;

/* Programs cancel the thread that takes their events. */
void lock(void)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&mutex);
}

void unlock(void)
{
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

static struct channel *channel_of(struct rdma_event_channel *channel)
{
	return container_of(channel, struct channel, public);
}

static void push(struct channel *channel, struct event *event)
{
	DL_APPEND(channel->queue, event);
	channel->queued++;
	if (channel->pid == getpid())
		channel->bytes += send(channel->writer, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

/* A child of fork() shares the socket with its parent, and leaves it alone. */
static void pull(struct channel *channel, struct event *event)
{
	char byte;

	DL_DELETE(channel->queue, event);
	if (channel->bytes > --channel->queued && channel->pid == getpid())
		channel->bytes -= recv(channel->public.fd, &byte, 1, MSG_DONTWAIT) == 1;
}

static bool post(struct id *id, const struct rbk_event *from)
{
	struct event *event = calloc(1, sizeof(*event));

	if (!event)
		return false;
	event->id = id;
	event->type = from->type;
	event->request = from->request;
	if (from->cm_info)
		event->info = *from->cm_info;
	if (from->private_data)
		event->data = *from->private_data;
	if (from->error) {
		event->code = from->error->code;
		event->errnum = from->error->errnum;
		event->value = from->error->value;
	}
	if (id->is_unaccepted)
		DL_APPEND(id->held, event);
	else
		push(channel_of(id->public.channel), event);
	return true;
}

static bool post_by_serial(uintptr_t serial, const struct rbk_event *event)
{
	struct id *id;

	lock();
	HASH_FIND(hh, ids, &serial, sizeof(serial), id);

	bool posted = id && post(id, event);
	unlock();
	return posted;
}

int channel_post_end(uintptr_t serial, const struct rbk_error *error)
{
	struct rbk_cm_info info = { .state = RBK_CM_ENDED };
	struct rbk_event end = { .type = RBK_EVENT_CM, .error = error, .cm_info = &info };

	return post_by_serial(serial, &end) ? 0 : REFUSED(ENOMEM);
}

void channel_release(struct id *id)
{
	struct event *event, *next;

	lock();
	DL_FOREACH_SAFE(id->held, event, next)
		push(channel_of(id->public.channel), event);
	id->held = NULL;
	id->is_unaccepted = false;
	unlock();
}

static void post_loss(const struct rbk_event *event)
{
	lock();
	for (struct id *id = ids; id; id = id->hh.next)
		if (id->session && id->pid == getpid()) {
			id->session = NULL;
			post(id, event);
		}
	unlock();
}

static void on_event(const struct rbk_event *event)
{
	bool posted = false;

	if (event->type == RBK_EVENT_SESSION_LOST)
		post_loss(event);
	else if (event->cm_id || event->listener)
		posted = post_by_serial((uintptr_t)event->user_data, event);
	if (event->request && !posted)
		rbk_reject(event->request, NULL, 0);
}

static void renew_in_child(void)
{
	pthread_cond_init(&acked, NULL);
	unlock();
}

static void follow_forks(void)
{
	pthread_atfork(lock, unlock, renew_in_child);
}

struct rbk_session *open_session(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, follow_forks);
	return rbkv_session(on_event);
}

EXPORT struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct channel *channel = open_session() ? calloc(1, sizeof(*channel)) : NULL;
	int fds[2];

	if (!channel || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0) {
		free(channel);
		return NULL;
	}
	*channel = (struct channel){ .public.fd = fds[0], .writer = fds[1], .pid = getpid() };
	return &channel->public;
}

/* Programs destroy a channel on which another thread still waits, and count on it to go on waiting.
 */
static void free_if_unused(struct channel *channel)
{
	if (!channel->is_destroyed || channel->waiters)
		return;
	close(channel->writer);
	free(channel);
}

/* Moves the id's events from its channel to a list. */
static void collect(struct id *id, struct event **list)
{
	struct channel *channel = channel_of(id->public.channel);
	struct event *event, *next;

	DL_FOREACH_SAFE(channel->queue, event, next)
		if (event->id == id) {
			pull(channel, event);
			DL_APPEND(*list, event);
		}
}

static void discard(struct event *list)
{
	struct event *event, *next;

	DL_FOREACH_SAFE(list, event, next) {
		if (event->request)
			rbk_reject(event->request, NULL, 0);
		free(event);
	}
}

static void unlist(struct id *id, struct event **dropped)
{
	if (id->hh.tbl) {
		collect(id, dropped);
		HASH_DEL(ids, id);
	}
	id->hh.tbl = NULL;
	DL_CONCAT(*dropped, id->held);
	id->held = NULL;
}

EXPORT void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	struct event *dropped = NULL;
	struct id *id, *next;

	if (!channel)
		return;
	lock();
	/* Ids that the program has left on it get no more events. */
	HASH_ITER(hh, ids, id, next)
		if (id->public.channel == channel)
			unlist(id, &dropped);
	close(channel->fd);
	channel_of(channel)->is_destroyed = true;
	free_if_unused(channel_of(channel));
	unlock();
	discard(dropped);
}

int channel_add(struct id *id)
{
	static uintptr_t last_serial;

	lock();
	id->serial = ++last_serial;
	id->pid = getpid();
	HASH_ADD(hh, ids, serial, sizeof(id->serial), id);
	unlock();
	return id->hh.tbl ? 0 : REFUSED(ENOMEM);
}

static void await_acks(const struct id *id)
{
	while (id->unacked && id->pid == getpid())
		pthread_cond_wait(&acked, &mutex);
}

void channel_remove(struct id *id)
{
	struct event *dropped = NULL;

	lock();
	unlist(id, &dropped);
	await_acks(id);
	unlock();
	discard(dropped);
}

void channel_move(struct id *id, struct rdma_event_channel *to)
{
	struct event *moved = NULL;
	struct event *event, *next;

	lock();
	if (id->hh.tbl)
		collect(id, &moved);
	id->public.channel = to;
	DL_FOREACH_SAFE(moved, event, next)
		push(channel_of(to), event);
	await_acks(id);
	unlock();
}

static void stop_waiting(void *argument)
{
	struct channel *channel = argument;
	int saved = errno;

	lock();
	channel->waiters--;
	free_if_unused(channel);
	unlock();
	errno = saved;
}

static struct event *wait_and_pull(struct channel *channel)
{
	for (;;) {
		char byte;

		lock();

		struct event *event = channel->queue;
		int fd = channel->is_destroyed ? -1 : channel->public.fd;
		if (event) {
			pull(channel, event);
			event->id->unacked++;
		}
		unlock();
		if (event)
			return event;

		ssize_t length = recv(fd, &byte, 1, MSG_PEEK);
		if (length == 0)
			errno = EIO;
		if (length <= 0)
			return NULL;
	}
}

struct event *channel_take(struct rdma_event_channel *public)
{
	struct channel *channel = channel_of(public);
	struct event *event;

	/* The kernel too serves a channel only to the process that made it. */
	if (channel->pid != getpid()) {
		errno = EACCES;
		return NULL;
	}
	lock();
	channel->waiters++;
	unlock();
	pthread_cleanup_push(stop_waiting, channel);
	event = wait_and_pull(channel);
	pthread_cleanup_pop(true);
	return event;
}

EXPORT int rdma_ack_cm_event(struct rdma_cm_event *public)
{
	if (!public)
		return REFUSED(EINVAL);

	struct event *event = container_of(public, struct event, public);
	lock();
	if (--event->id->unacked == 0)
		pthread_cond_broadcast(&acked);
	unlock();
	free(event);
	return 0;
}
