#include "daemon/server/outbox.h"

#include <fcntl.h>

struct packet {
	struct list link;
	struct wire_fds fds;
	size_t length;
	uint8_t bytes[];
};

static void drop(struct outbox *outbox, struct packet *packet)
{
	outbox->bytes -= sizeof(*packet) + packet->length;
	outbox->fds -= packet->fds.count;
	list_remove(&packet->link);
	wire_fds_close(&packet->fds);
	free(packet);
}

void outbox_init(struct outbox *outbox)
{
	list_init(&outbox->packets);
	outbox->bytes = 0;
	outbox->fds = 0;
}

void outbox_clear(struct outbox *outbox)
{
	list_for_each(struct packet, packet, &outbox->packets, link)
		drop(outbox, packet);
}

static int enqueue(struct outbox *outbox, const Rbk__Reply *reply, const struct wire_fds *fds)
{
	size_t length = rbk__reply__get_packed_size(reply);

	if (outbox->bytes + length > OUTBOX_BYTES_MAX)
		return -ENOBUFS;

	struct packet *packet = malloc(sizeof(*packet) + length);
	if (!packet)
		return -ENOMEM;
	packet->length = rbk__reply__pack(reply, packet->bytes);
	outbox->bytes += sizeof(*packet) + length;
	list_append(&outbox->packets, &packet->link);
	for (packet->fds.count = 0; packet->fds.count < fds->count; packet->fds.count++) {
		int copy = fcntl(fds->fd[packet->fds.count], F_DUPFD_CLOEXEC, 0);

		if (copy < 0) {
			drop(outbox, packet);
			return -EMFILE;
		}
		packet->fds.fd[packet->fds.count] = copy;
		outbox->fds++;
	}
	return 0;
}

/* Unlike wire_send(), it needs no memory for a long one. */
static int send_now(int socket, const Rbk__Reply *reply, const struct wire_fds *fds)
{
	static uint8_t bytes[WIRE_MESSAGE_MAX];

	if (rbk__reply__get_packed_size(reply) > sizeof(bytes))
		return -EMSGSIZE;
	return wire_send_bytes(socket, bytes, rbk__reply__pack(reply, bytes), fds);
}

int outbox_send(struct outbox *outbox, int socket, const Rbk__Reply *reply,
		const struct wire_fds *fds)
{
	int result = outbox_empty(outbox) ? send_now(socket, reply, fds) : -EAGAIN;

	return result == -EAGAIN ? enqueue(outbox, reply, fds) : result;
}

int outbox_flush(struct outbox *outbox, int socket)
{
	list_for_each(struct packet, packet, &outbox->packets, link) {
		int result = wire_send_bytes(socket, packet->bytes, packet->length, &packet->fds);

		if (result < 0)
			return result == -EAGAIN ? 0 : result;
		drop(outbox, packet);
	}
	return 0;
}
