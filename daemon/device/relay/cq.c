/* The relay's CQs. Each is only a ring, in memory that is shared with its client. */
#include <sys/mman.h>

#include "daemon/base/shared-memory.h"
#include "daemon/device/relay/channel.h"

int relay_destroy_cq(struct dev_client *client, struct dev_cq *dev)
{
	struct relay_context *context = client->context->state;
	struct relay_cq *cq = dev->state;

	if (cq->channel) {
		ENGINE_LOCKED(context->engine);

		relay_drop_event(cq);
	}
	if (cq->ring)
		munmap(cq->ring, dev->ring.size);
	close_fd(&cq->notify_writer);
	close_fd(&dev->notify_fd);
	close_fd(&dev->ring_fd);
	free(cq);
	return 0;
}

int relay_create_cq(struct dev_client *client, struct dev_cq *dev)
{
	struct relay_cq *cq = calloc(1, sizeof(*cq));
	int notify[2] = { -1, -1 };

	if (!cq)
		return -ENOMEM;
	dev->state = cq;
	dev->ring.size = ring_cq_size(dev->entries);
	cq->id = dev->id;
	cq->entries = dev->entries;
	cq->mask = ring_mask_for(dev->entries);
	cq->channel = dev->channel ? dev->channel->state : NULL;
	list_init(&cq->backlog_link);
	if (cq->channel || relay_open_socket(notify) == 0)
		cq->ring = share_memory(dev->ring.size, &dev->ring_fd);

	int result = cq->ring ? 0 : -errno;
	dev->notify_fd = notify[0];
	cq->notify_writer = notify[1];
	if (result < 0)
		relay_destroy_cq(client, dev);
	return result;
}

/* The ring that a CQ is moving to. Each completion keeps its position. */
struct move {
	struct ring_cq *ring;
	uint32_t entries;
	uint32_t first; /* the client's position, which is only its own word */
	uint32_t copied;
};

static bool copy_up_to(struct move *move, const struct relay_cq *cq, uint32_t produced)
{
	uint32_t mask = ring_mask_for(move->entries);

	if (produced - move->first > MIN(move->entries, cq->entries))
		return false;
	for (; move->copied != produced; move->copied++)
		move->ring->slots[move->copied & mask] = cq->ring->slots[move->copied & cq->mask];
	return true;
}

static uint32_t produced_by_now(struct relay_context *context, const struct relay_cq *cq)
{
	ENGINE_LOCKED(context->engine);

	return cq->produced;
}

/* Most is copied without the lock, so that a large CQ holds up no other client. */
static int move_ring(struct relay_context *context, struct relay_cq *cq, struct move *move)
{
	struct ring_completion *last = &move->ring->slots[ring_mask_for(move->entries)];

	move->first = move->copied = ring_load(&cq->ring->consumed);
	/* Blank, this slot would seem to hold position 2^32 - 1. */
	last->mark = last->staged = move->first;
	if (!copy_up_to(move, cq, produced_by_now(context, cq)))
		return -EINVAL;

	ENGINE_LOCKED(context->engine);
	if (!copy_up_to(move, cq, cq->produced))
		return -EINVAL;
	move->ring->consumed = cq->consumed = move->first;
	move->ring->arming = __atomic_load_n(&cq->ring->arming, __ATOMIC_RELAXED);
	cq->ring = move->ring;
	cq->entries = move->entries;
	cq->mask = ring_mask_for(move->entries);
	return 0;
}

int relay_resize_cq(struct dev_client *client, struct dev_cq *dev)
{
	struct relay_cq *cq = dev->state;
	struct ring_cq *former = cq->ring;
	size_t size = ring_cq_size(dev->entries);
	CLEANUP(close_fd) int fd = -1;
	struct move move = { .ring = share_memory(size, &fd), .entries = dev->entries };

	if (!move.ring)
		return -errno;

	int result = move_ring(client->context->state, cq, &move);
	if (result < 0) {
		munmap(move.ring, size);
		return result;
	}
	munmap(former, dev->ring.size);
	dev->ring.size = size;
	dev->ring_fd = take_fd(&fd);
	return 0;
}
