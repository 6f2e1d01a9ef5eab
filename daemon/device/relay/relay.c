#include "daemon/device/relay/relay.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "daemon/base/shared-memory.h"
#include "proto/qp.h"

#define SCAN_BATCH 64

int relay_open(struct dev_context *dev, struct relay_context *context)
{
	int events[2] = { -1, -1 };
	int result = pipe2(events, O_CLOEXEC | O_NONBLOCK) < 0 ? -errno : 0;

	dev->state = context;
	dev->event_fd = events[0];
	context->event_writer = events[1];
	context->traffic = &dev->traffic;
	if (result == 0)
		result = engine_get(dev->device, &context->engine);
	task_group_init(&context->group, context->engine);
	pacing_init(&context->pacing, dev->device);
	return result;
}

void relay_close(struct dev_context *dev)
{
	struct relay_context *context = dev->state;

	engine_put(context->engine);
	close_fd(&context->event_writer);
	close_fd(&dev->event_fd);
}

void relay_report(struct relay_context *context, enum ibv_event_type type, uint64_t id)
{
	struct dev_event event = { .type = type, .id = id };

	/* An object does not repeat itself, so the pipe fills only if thousands fail at a stroke.
	 */
	(void)!write(context->event_writer, &event, sizeof(event));
}

int relay_next_event(struct dev_context *dev, struct dev_event *event)
{
	ssize_t length = read(dev->event_fd, event, sizeof(*event));

	return length == sizeof(*event) ? 0 : length < 0 ? -errno : -EIO;
}

static bool on_doorbell(struct watch *doorbell)
{
	struct relay_client *client = container_of(doorbell, struct relay_client, doorbell);

	if (doorbell->fresh)
		client->unscanned = client->qp_count;
	for (int i = 0; i < SCAN_BATCH && client->unscanned; i++, client->unscanned--) {
		struct relay_qp *qp = container_of(client->qps.next, struct relay_qp, client_link);

		list_remove(&qp->client_link);
		list_append(&client->qps, &qp->client_link);
		if (qp->task.parked && !ring_load(&qp->ring->asleep))
			task_wake(&qp->task);
	}
	return client->unscanned;
}

int relay_attach(struct dev_client *dev)
{
	struct relay_client *client = calloc(1, sizeof(*client));

	if (!client)
		return -ENOMEM;
	dev->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (dev->fd < 0) {
		int result = -errno;

		free(client);
		return result;
	}
	client->doorbell = (struct watch){ .fd = dev->fd, .fired = on_doorbell };
	list_init(&client->qps);
	dev->state = client;
	return 0;
}

void relay_detach(struct dev_client *dev)
{
	close_fd(&dev->fd);
	free(dev->state);
}

static void init_rings(struct relay_qp *qp, struct dev_client *client, const struct task_ops *ops)
{
	qp->task.ops = ops;
	qp->context = client->context->state;
	qp->client = client->state;
	qp->max_message_length = client->context->device->limits.max_message_length;
}

int relay_qp_init(struct relay_qp *qp, struct dev_client *client, struct dev_qp *dev,
		  const struct task_ops *ops)
{
	const struct device *device = client->context->device;

	init_rings(qp, client, ops);
	qp->id = dev->id;
	qp->pd = dev->pd;
	qp->cap = dev->cap;
	qp->type = dev->type;
	qp->opcodes = qp_opcodes(dev->type, device->limits.features);
	qp->srq = dev->srq ? dev->srq->state : NULL;
	qp->signal_all = dev->signal_all;
	qp->send = (struct relay_queue){ .shape = ring_send_shape(&dev->cap),
					 .cq = dev->send_cq->state };
	qp->recv = (struct relay_queue){ .shape = ring_recv_shape(&dev->cap),
					 .cq = dev->recv_cq->state };
	dev->state = qp;

	/* The local device looks in the ring itself when a message comes. */
	bool has_receipt =
		device->transport == TRANSPORT_IWARP || (device->verbs && is_unreliable(qp));
	size_t end = ring_end(&qp->recv.shape);
	dev->send_ring.size = end + (has_receipt ? sizeof(*qp->receipt) : 0);
	qp->ring = share_memory(dev->send_ring.size, &dev->ring_fd);
	if (!qp->ring)
		return -errno;
	if (has_receipt)
		qp->receipt = (void *)((char *)qp->ring + end);
	return 0;
}

void relay_qp_free(struct relay_qp *qp, struct dev_qp *dev)
{
	if (qp->ring)
		munmap(qp->ring, dev->send_ring.size);
	close_fd(&dev->ring_fd);
}

int relay_srq_init(struct relay_srq *srq, struct dev_client *client, struct dev_srq *dev,
		   const struct task_ops *ops)
{
	struct relay_qp *rings = &srq->rings;

	init_rings(rings, client, ops);
	rings->id = dev->id;
	rings->pd = dev->pd;
	rings->cap = (struct ibv_qp_cap){ .max_recv_wr = dev->depth, .max_recv_sge = dev->sge };
	rings->recv.shape = ring_srq_shape(dev->depth, dev->sge);
	dev->state = srq;
	dev->ring.size = ring_srq_size(&rings->recv.shape);
	rings->ring = share_memory(dev->ring.size, &dev->ring_fd);
	if (!rings->ring)
		return -errno;
	rings->receipt = (void *)((char *)rings->ring + ring_end(&rings->recv.shape));
	srq->held = (void *)(rings->receipt + 1);
	srq->places = calloc(dev->depth, sizeof(*srq->places));
	if (!srq->places)
		return -ENOMEM;
	for (uint32_t place = 0; place < dev->depth; place++)
		srq->places[place] = place;
	return 0;
}

void relay_srq_free(struct relay_srq *srq, struct dev_srq *dev)
{
	if (srq->rings.ring)
		munmap(srq->rings.ring, dev->ring.size);
	close_fd(&dev->ring_fd);
	free(srq->places);
}

int relay_qp_enlist(struct relay_qp *qp)
{
	struct task_group *group = &qp->context->group;
	/* The watch comes and goes with the QPs, so that the loop never needs the engine's lock. */
	int result = list_empty(&qp->client->qps) ? engine_watch(group, &qp->client->doorbell) : 0;

	if (result < 0)
		return result;
	list_append(&qp->client->qps, &qp->client_link);
	qp->client->qp_count++;
	qp->listed = true;
	task_add(&qp->task, group, qp->task.ops);
	return 0;
}

void relay_qp_unlist(struct relay_qp *qp)
{
	if (qp->receipt)
		ring_store(&qp->receipt->awaited, 0);
	qp->listed = false;
	pacing_leave(qp);
	task_remove(&qp->task);
	list_remove(&qp->client_link);
	if (--qp->client->qp_count == 0)
		engine_unwatch(&qp->client->doorbell);
}

int relay_add_mr(struct relay_context *context, struct relay_mr *mr)
{
	HASH_ADD(hh, context->mrs, lkey, sizeof(mr->lkey), mr);
	return hash_added(mr) ? 0 : -ENOMEM;
}

int relay_add_mw(struct relay_context *context, struct relay_mw *mw)
{
	HASH_ADD(hh, context->mws, index, sizeof(mw->index), mw);
	return hash_added(mw) ? 0 : -ENOMEM;
}

static struct relay_mr *find_mr(const struct relay_context *context, uint32_t lkey)
{
	struct relay_mr *mr;

	HASH_FIND(hh, context->mrs, &lkey, sizeof(lkey), mr);
	return mr;
}

static struct relay_mw *find_mw(const struct relay_context *context, uint32_t rkey)
{
	uint32_t index = rkey >> MW_KEY_BITS;
	struct relay_mw *mw;

	HASH_FIND(hh, context->mws, &index, sizeof(index), mw);
	return mw;
}

struct relay_mr *relay_find_mr(const struct relay_qp *qp, uint32_t lkey)
{
	struct relay_mr *mr = find_mr(qp->context, lkey);

	return mr && mr->pd == qp->pd ? mr : NULL;
}

struct relay_mw *relay_find_mw(const struct relay_qp *qp, uint32_t rkey)
{
	struct relay_mw *mw = find_mw(qp->context, rkey);

	return mw && mw->pd == qp->pd ? mw : NULL;
}

static struct relay_ah *find_ah(const struct relay_context *context, uint32_t number)
{
	struct relay_ah *ah;

	HASH_FIND(hh, context->ahs, &number, sizeof(number), ah);
	return ah;
}

struct relay_ah *relay_find_ah(const struct relay_qp *qp, uint32_t number)
{
	struct relay_ah *ah = find_ah(qp->context, number);

	return ah && ah->pd == qp->pd ? ah : NULL;
}

int relay_create_ah(struct dev_client *client, struct dev_ah *dev, struct ibv_ah *verbs)
{
	struct relay_context *context = client->context->state;
	struct relay_ah *ah = calloc(1, sizeof(*ah));

	if (!ah)
		return -ENOMEM;
	*ah = (struct relay_ah){ .pd = dev->pd, .attr = dev->attr, .verbs = verbs };

	/* A number is not soon used again, so a send that outlives its AH does not go elsewhere. */
	ENGINE_LOCKED(context->engine);
	while (!ah->number || find_ah(context, ah->number))
		ah->number = ++context->last_ah_number;
	HASH_ADD(hh, context->ahs, number, sizeof(ah->number), ah);
	if (!hash_added(ah)) {
		free(ah);
		return -ENOMEM;
	}
	dev->handle = dev->number = ah->number;
	dev->state = ah;
	return 0;
}

int relay_destroy_ah(struct dev_client *client, struct dev_ah *dev)
{
	struct relay_context *context = client->context->state;
	struct relay_ah *ah = dev->state;
	ENGINE_LOCKED(context->engine);

	HASH_DEL(context->ahs, ah);
	free(ah);
	return 0;
}

bool relay_has_key(const struct relay_context *context, uint32_t key)
{
	return find_mr(context, key) || find_mw(context, key);
}
