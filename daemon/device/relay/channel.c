#include "daemon/device/relay/channel.h"

#include <sys/socket.h>

/* Bounds the kernel's memory for unread events, of which a few dozen fit. */
#define SOCKET_BYTES 16384

struct relay_channel {
	struct watch room;   /* its fd is the daemon's end of the socket */
	struct list backlog; /* CQs whose event found no room, each once */
};

/*
 * One way, from the second end to the first, which hangs up if the daemon dies. A pipe will not
 * do: its reader can hold its lock for ever in splice(), and even a non-blocking write then waits.
 */
int relay_open_socket(int ends[2])
{
	static const int room = SOCKET_BYTES;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0 ||
	    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &room, sizeof(room)) < 0)
		return -1;
	return shutdown(ends[1], SHUT_RD);
}

/* False if it should be tried again. A client that has closed its end wants no events. */
static bool write_event(int fd, const struct relay_cq *cq)
{
	return write(fd, &cq->id, sizeof(cq->id)) >= 0 || errno == EPIPE || errno == ECONNRESET;
}

static bool send_backlog(struct watch *room)
{
	struct relay_channel *channel = container_of(room, struct relay_channel, room);

	for (int i = 0; i < RELAY_BATCH; i++) {
		struct relay_cq *cq = list_first(&channel->backlog, struct relay_cq, backlog_link);

		if (!cq)
			return false;
		if (!write_event(room->fd, cq)) {
			engine_await_room(room);
			return false;
		}
		relay_drop_event(cq);
	}
	return true;
}

void relay_send_event(struct relay_cq *cq)
{
	struct relay_channel *channel = cq->channel;

	if (!channel) {
		write_event(cq->notify_writer, cq);
		return;
	}
	if (list_empty(&channel->backlog)) {
		if (write_event(channel->room.fd, cq))
			return;
		engine_await_room(&channel->room);
	}
	if (list_empty(&cq->backlog_link))
		list_append(&channel->backlog, &cq->backlog_link);
}

static int watch_channel(struct relay_context *context, struct relay_channel *channel)
{
	ENGINE_LOCKED(context->engine);

	return engine_watch(&context->group, &channel->room);
}

int relay_create_channel(struct dev_client *client, struct dev_channel *dev)
{
	struct relay_channel *channel = calloc(1, sizeof(*channel));
	int ends[2] = { -1, -1 };

	if (!channel)
		return -ENOMEM;

	int result = relay_open_socket(ends) < 0 ? -errno : 0;
	channel->room = (struct watch){ .fd = ends[1], .fired = send_backlog };
	list_init(&channel->backlog);
	dev->fd = ends[0];
	dev->state = channel;
	if (result == 0)
		result = watch_channel(client->context->state, channel);
	if (result < 0)
		relay_destroy_channel(client, dev);
	return result;
}

void relay_destroy_channel(struct dev_client *client, struct dev_channel *dev)
{
	struct relay_context *context = client->context->state;
	struct relay_channel *channel = dev->state;
	ENGINE_LOCKED(context->engine);

	engine_unwatch(&channel->room);
	close_fd(&channel->room.fd);
	close_fd(&dev->fd);
	free(channel);
}
