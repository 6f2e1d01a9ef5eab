/* An SRQ of a real device. The device's id for a receive is the place where the SRQ holds it. */
#include <string.h>

#include "daemon/device/adapter.h"
#include "daemon/device/relay/verbs.h"

static struct provider_context *context_of(const struct verbs_srq *srq)
{
	return container_of(srq->relay.rings.context, struct provider_context, relay);
}

static void pass_on(struct verbs_srq *srq, struct ibv_wc *wc)
{
	struct relay_queue *queue = &srq->relay.rings.recv;
	uint32_t place = (uint32_t)wc->wr_id;
	struct verbs_qp *qp;

	if (place >= queue->shape.depth || !queue_outstanding(queue))
		return;
	HASH_FIND(hh, context_of(srq)->qps, &wc->qp_num, sizeof(wc->qp_num), qp);
	if (!qp || qp->relay.srq != &srq->relay || qp->state == IBV_QPS_RESET) {
		srq_release(&srq->relay, place);
		return;
	}
	verbs_note_status(qp, wc, true);
	srq_complete(&qp->relay, place, wc, true);
}

static bool reap(struct verbs_srq *srq)
{
	struct ibv_wc wc[RELAY_BATCH];
	int room = (int)MIN(queue_outstanding(&srq->relay.rings.recv), RELAY_BATCH);

	/* Providers leave some fields alone, and the stack's old bytes must not reach a client. */
	memset(wc, 0, (size_t)room * sizeof(*wc));
	int count = room ? ibv_poll_cq(srq->cq, room, wc) : 0;
	for (int i = 0; i < count; i++)
		pass_on(srq, &wc[i]);
	return count > 0;
}

bool verbs_srq_post(struct relay_srq *relay)
{
	struct verbs_srq *srq = verbs_srq_of(relay);
	struct relay_qp *rings = &relay->rings;
	struct ring_recv entry;
	struct ibv_recv_wr *bad;
	int count = 0;

	for (; count < RELAY_BATCH && queue_outstanding(&rings->recv) < srq->depth; count++) {
		enum entry found = queue_peek_recv(rings, &entry);
		if (found == ENTRY_NONE)
			break;

		/* siw refuses a receive with no SGE. */
		if (!entry.count && context_of(srq)->is_siw)
			entry.sges[entry.count++] = (struct ibv_sge){ 0 };

		struct ibv_recv_wr wr = { srq_next_place(relay), NULL, entry.sges,
					  (int)entry.count };
		if (found == ENTRY_INVALID || ibv_post_srq_recv(srq->verbs, &wr, &bad) != 0)
			queues_give_up(rings);
		else
			srq_take(relay);
	}
	return count;
}

/* As for a QP's own receives, where any of its QPs would lose a message that finds none. */
static void tell_of_receives(struct verbs_srq *srq)
{
	struct relay_qp *rings = &srq->relay.rings;
	bool takes_more = !rings->corrupt && (srq->depth >= rings->recv.shape.depth ||
					      queue_outstanding(&rings->recv) < srq->depth);

	ring_store(&rings->receipt->awaited,
		   takes_more && (srq->unreliable_qps || context_of(srq)->is_iwarp));
}

static bool serve(struct task *task)
{
	struct verbs_srq *srq = container_of(task, struct verbs_srq, relay.rings.task);
	bool worked = reap(srq);

	worked |= verbs_srq_post(&srq->relay);
	tell_of_receives(srq);
	return worked;
}

void verbs_srq_catch_up(struct relay_srq *srq)
{
	for (uint32_t left = verbs_srq_of(srq)->depth / RELAY_BATCH + 1;
	     left && serve(&srq->rings.task); left--)
		task_wake(&srq->rings.task);
}

static void prepare_sleep(struct task *task)
{
	ibv_req_notify_cq(container_of(task, struct verbs_srq, relay.rings.task)->cq, 0);
	queues_prepare_sleep(task);
}

static const struct task_ops task_ops = { serve, prepare_sleep, queues_awake };

int verbs_destroy_srq(struct dev_client *client, struct dev_srq *dev)
{
	struct verbs_srq *srq = verbs_srq_of(dev->state);

	if (srq->relay.rings.listed) {
		ENGINE_LOCKED(srq->relay.rings.context->engine);

		relay_qp_unlist(&srq->relay.rings);
	}
	relay_srq_free(&srq->relay, dev);
	return verbs_destroy(context_of(srq), HANDLE_SRQ, srq);
}

static int create_on_device(struct verbs_srq *srq, const struct dev_srq *dev,
			    const struct device *device)
{
	struct provider_context *context = context_of(srq);

	srq->depth = MIN(dev->depth, device->limits.max_cq_entries);
	errno = 0;
	srq->cq = ibv_create_cq(context->verbs, (int)srq->depth, &srq->relay.rings,
				context->channel, 0);
	if (!srq->cq)
		return verbs_null_result();

	struct ibv_srq_init_attr attr = { srq, { srq->depth, MAX(1, dev->sge), 0 } };
	srq->verbs = ibv_create_srq(dev->pd->state, &attr);
	if (!srq->verbs)
		return verbs_null_result();

	ENGINE_LOCKED(context->relay.engine);
	return relay_qp_enlist(&srq->relay.rings);
}

int verbs_create_srq(struct dev_client *client, struct dev_srq *dev)
{
	struct verbs_srq *srq = calloc(1, sizeof(*srq));

	if (!srq)
		return -ENOMEM;

	int result = relay_srq_init(&srq->relay, client, dev, &task_ops);
	if (result == 0)
		result = create_on_device(srq, dev, client->context->device);
	if (result < 0)
		verbs_destroy_srq(client, dev);
	else
		dev->handle = srq->verbs->handle;
	return result;
}

static void before_arming(struct verbs_srq *srq)
{
	ENGINE_LOCKED(srq->relay.rings.context->engine);

	verbs_srq_catch_up(&srq->relay);
}

int verbs_arm_srq(struct dev_client *client, struct dev_srq *dev, uint32_t limit)
{
	struct verbs_srq *srq = verbs_srq_of(dev->state);
	struct ibv_srq_attr attr = { .srq_limit = MIN(limit, srq->depth) };

	/* What was posted before this call counts. */
	before_arming(srq);

	uint32_t former = atomic_exchange(&srq->limit, attr.srq_limit);
	int result = verbs_result(ibv_modify_srq(srq->verbs, &attr, IBV_SRQ_LIMIT));
	if (result < 0)
		srq->limit = former;
	return result;
}

int verbs_query_srq_limit(struct dev_client *client, struct dev_srq *dev, uint32_t *limit)
{
	struct verbs_srq *srq = verbs_srq_of(dev->state);
	struct ibv_srq_attr attr = { .srq_limit = srq->limit };
	int result = verbs_result(ibv_query_srq(srq->verbs, &attr));

	*limit = attr.srq_limit;
	return result == -EOPNOTSUPP ? 0 : result;
}
