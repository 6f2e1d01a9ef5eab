#include "lib/queue/channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/core/lifecycle.h"
#include "lib/queue/datapath.h"

static int init_channel(void *self, const Rbk__Reply *reply, struct wire_fds *fds,
			struct error *error)
{
	if (fcntl(fds->fd[0], F_SETFL, 0) < 0)
		return error_system(error, errno, "make a channel's fd blocking");
	((struct channel *)self)->verbs.fd = take_fd(&fds->fd[0]);
	return 0;
}

static int check_unused(const void *self, struct error *error)
{
	int users = ((const struct channel *)self)->verbs.refcnt;

	if (!users)
		return 0;
	return error_limit(error, RBK_E_IN_USE, "channel", (uint64_t)users, 0,
			   "the completion channel has %d CQs; destroy them first", users);
}

static void release_channel(void *self)
{
	close_fd(&((struct channel *)self)->verbs.fd);
}

static void take_restart(void *self)
{
	struct channel *channel = self;

	channel->object.dead = device_is_relayed(device_of(channel->verbs.context));
}

const struct object_type channel_type = {
	.argument = "channel",
	.noun = "completion channel",
	.offset = offsetof(struct channel, object),
	.reply = RBK__REPLY__BODY_CHANNEL,
	.id_offset = offsetof(Rbk__Channel, id),
	.destroy_request = RBK__REQUEST__BODY_DESTROY_CHANNEL,
	.init = init_channel,
	.check_unused = check_unused,
	.release = release_channel,
	.on_restart = take_restart,
};

int rbk_channel_create(struct ibv_context *context, struct ibv_comp_channel **channel)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(context, &context_type, &error);

	if (!session || api_require(channel, "channel", &error) < 0)
		return api_fail(__func__, &error);

	struct channel *created = object_new(session, &channel_type, sizeof(*created), &error);
	if (!created)
		return api_fail(__func__, &error);
	created->verbs = (struct ibv_comp_channel){ .context = context, .fd = -1 };

	Rbk__CreateChannel *wire =
		MESSAGE(CreateChannel, create_channel, .device = device_of(context)->info.name);
	if (object_create(&created->object, REQUEST(CREATE_CHANNEL, create_channel, wire), 1,
			  &error) < 0)
		return api_fail(__func__, &error);
	*channel = &created->verbs;
	return 0;
}

int rbk_channel_destroy(struct ibv_comp_channel *channel)
{
	return object_destroy_call(__func__, channel, &channel_type);
}

static bool listens(const struct cq *cq, const struct channel *channel)
{
	return cq && cq->verbs.channel == &channel->verbs && !cq->has_left_channel;
}

/* Once the relay is gone each CQ gets one last event, after which polling flushes what is left. */
static struct cq *next_to_flush(const struct channel *channel)
{
	for (struct object *object = object_first(channel->object.session, &cq_type); object;
	     object = object->by_id.next) {
		struct cq *cq = object->self;

		if (listens(cq, channel)) {
			cq_set_hung_up(cq);
			cq->has_left_channel = true;
			return cq;
		}
	}
	return NULL;
}

/*
 * The kernel takes a CQ's events out of its channel. The relay's socket gives up only its first,
 * so this keeps stale ones from being first. While a thread reads, that is left to the thread.
 */
static void drop_stale_events(struct channel *channel)
{
	int fd = channel->verbs.fd;
	int cancel_state;
	uint64_t id;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	while (channel->has_stale_events && !channel->readers) {
		if (recv(fd, &id, sizeof(id), MSG_DONTWAIT | MSG_PEEK) != sizeof(id))
			channel->has_stale_events = false;
		else if (listens(object_find(channel->object.session, &cq_type, id), channel))
			break;
		else
			recv(fd, &id, sizeof(id), MSG_DONTWAIT);
	}
	pthread_setcancelstate(cancel_state, NULL);
}

static void begin_reading(struct channel *channel)
{
	pthread_mutex_lock(&channel->object.session->lock);
	channel->readers++;
	pthread_mutex_unlock(&channel->object.session->lock);
}

static void end_reading(void *self)
{
	struct channel *channel = self;

	pthread_mutex_lock(&channel->object.session->lock);
	channel->readers--;
	drop_stale_events(channel);
	pthread_mutex_unlock(&channel->object.session->lock);
}

/* `id` is NULL after a hang-up. It gives NULL if the CQ has been destroyed since its event. */
static struct cq *deliver(const struct channel *channel, const uint64_t *id)
{
	struct rbk_session *session = channel->object.session;

	pthread_mutex_lock(&session->lock);

	struct cq *cq = id ? object_find(session, &cq_type, *id) : next_to_flush(channel);
	if (id && !listens(cq, channel))
		cq = NULL;
	if (cq) {
		cq->events_taken++;
		if (cq->device->datapath->count_event)
			cq->device->datapath->count_event(cq);
	}
	pthread_mutex_unlock(&session->lock);
	return cq;
}

static int read_error(int errnum, struct error *error)
{
	if (errnum == EAGAIN)
		return deadline_error(error, 0, "completion event");
	if (errnum == EINTR)
		return error_set(error, RBK_E_INTERRUPTED, NULL,
				 "a signal came before any completion event");
	return error_set(error, RBK_E_DEVICE_FAILURE, "channel",
			 "the completion channel no longer exists on its device; see the session's "
			 "events for why");
}

/* No lock is held in read(), so a thread can be cancelled there. */
static int take_event(struct channel *channel, struct ibv_cq **verbs, struct error *error)
{
	for (;;) {
		uint64_t id;
		ssize_t length = read(channel->verbs.fd, &id, sizeof(id));

		if (length < 0)
			return read_error(errno, error);

		struct cq *cq = deliver(channel, length == sizeof(id) ? &id : NULL);
		if (cq) {
			*verbs = &cq->verbs;
			return 0;
		}
		if (length != sizeof(id))
			return relay_hang_up_error(
				&channel->object, session_deadline(channel->object.session), error);
	}
}

int rbk_channel_next(struct ibv_comp_channel *channel, struct ibv_cq **cq)
{
	struct error error;
	int result;

	if (!session_of(channel, &channel_type, &error) || api_require(cq, "cq", &error) < 0)
		return api_fail(__func__, &error);
	begin_reading(channel_of(channel));
	pthread_cleanup_push(end_reading, channel_of(channel));
	result = take_event(channel_of(channel), cq, &error);
	pthread_cleanup_pop(true);
	return result < 0 ? api_fail(__func__, &error) : 0;
}

/* The count is the one that ibv_ack_cq_events() adds to, under the CQ's mutex. */
static uint32_t unacknowledged(const struct cq *cq)
{
	return (uint32_t)MAX((int32_t)(cq->events_taken - cq->verbs.comp_events_completed), 0);
}

int channel_acknowledge(struct cq *cq, struct error *error)
{
	pthread_mutex_lock(&cq->verbs.mutex);

	bool any = unacknowledged(cq);
	cq->verbs.comp_events_completed += any;
	pthread_cond_broadcast(&cq->verbs.cond);
	pthread_mutex_unlock(&cq->verbs.mutex);
	return any ? 0 : deadline_error(error, 0, "event that rbk_channel_next() has given");
}

int channel_leave(struct cq *cq, struct error *error)
{
	struct rbk_session *session = cq->object.session;
	struct channel *channel = channel_of(cq->verbs.channel);
	uint64_t deadline = session_deadline(session);

	cq->has_left_channel = true;
	channel->has_stale_events = device_is_relayed(cq->device);
	drop_stale_events(channel);
	pthread_mutex_unlock(&session->lock);
	pthread_mutex_lock(&cq->verbs.mutex);
	while (unacknowledged(cq) &&
	       deadline_cond_wait(&cq->verbs.cond, &cq->verbs.mutex, deadline))
		;

	uint32_t left = unacknowledged(cq);
	pthread_mutex_unlock(&cq->verbs.mutex);
	pthread_mutex_lock(&session->lock);
	if (!left)
		return 0;
	return error_limit(
		error, RBK_E_IN_USE, "cq", left, 0,
		"%u events of the CQ were taken and not acknowledged; "
		"call rbk_cq_ack() or ibv_ack_cq_events() for them, and destroy it again",
		left);
}
