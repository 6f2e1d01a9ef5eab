#include "daemon/device/local/receive.h"

/*
 * With few processors, a sender fills every receive while its peer is not even running. So a peer
 * that has kept up so far has this long to post more, before unreliable messages are dropped.
 */
#define GRACE_NS (250000 * NS_PER_US)

static struct local_srq *local_srq_of(struct relay_srq *srq)
{
	return container_of(srq, struct local_srq, relay);
}

enum entry receive_take(struct local_qp *qp)
{
	if (!qp->relay.srq)
		return queue_peek_recv(&qp->relay, &qp->receive);
	if (qp->held != ENTRY_NONE)
		return qp->held;

	struct local_srq *srq = local_srq_of(qp->relay.srq);
	qp->held = queue_peek_recv(&srq->relay.rings, &qp->receive);
	if (qp->held == ENTRY_NONE)
		return ENTRY_NONE;
	qp->place = srq_take(&srq->relay);
	if (!srq_has_entries(&srq->relay, srq->limit)) {
		srq->limit = 0;
		relay_report(qp->relay.context, IBV_EVENT_SRQ_LIMIT_REACHED, srq->relay.rings.id);
	}
	return qp->held;
}

uint64_t receive_capacity(const struct local_qp *qp)
{
	uint64_t capacity = 0;

	for (uint32_t i = 0; i < qp->receive.count; i++)
		capacity += qp->receive.sges[i].length;
	return capacity;
}

void receive_span(struct span *span, const struct local_qp *qp, uint32_t length)
{
	span_of_list(span, &qp->relay, qp->receive.sges, qp->receive.count, length,
		     IBV_ACCESS_LOCAL_WRITE);
}

static void complete(struct local_qp *qp, struct ibv_wc *wc, bool solicited)
{
	struct relay_qp *relay = &qp->relay;

	qp->held = ENTRY_NONE;
	if (relay->srq)
		srq_complete(relay, qp->place, wc, solicited);
	else
		queue_complete(relay, &relay->recv, relay->recv.taken++, wc, solicited);
}

void receive_complete(struct turn *turn, struct ibv_wc *wc)
{
	const struct ring_send *entry = &turn->qp->request.entry;

	wc->wc_flags = IBV_WC_GRH;
	if (entry->opcode != IBV_WR_SEND) {
		wc->wc_flags |=
			entry->opcode == IBV_WR_SEND_WITH_INV ? IBV_WC_WITH_INV : IBV_WC_WITH_IMM;
		wc->imm_data = entry->immediate;
	}
	turn->peer->keeps_up = true;
	complete(turn->peer, wc, entry->flags & IBV_SEND_SOLICITED);
}

void receive_fail(struct local_qp *qp, enum ibv_wc_status status)
{
	complete(qp, &(struct ibv_wc){ .status = status }, false);
}

void receive_await(struct turn *turn)
{
	struct relay_srq *srq = turn->peer->relay.srq;

	join_waiters(srq ? &local_srq_of(srq)->waiters : &turn->peer->waiters, turn->qp);
}

enum ibv_wc_status receive_await_briefly(struct turn *turn)
{
	if (turn->peer->keeps_up &&
	    wait_for(turn->qp, WAIT_RECEIVE, GRACE_NS, IBV_WC_SUCCESS) == UNFINISHED) {
		receive_await(turn);
		return UNFINISHED;
	}
	turn->peer->keeps_up = false;
	return IBV_WC_SUCCESS;
}

bool receive_wake_senders(struct list *waiters, struct relay_qp *rings)
{
	return !list_empty(waiters) && queue_has_entry(rings, &rings->recv) &&
	       wake_waiters(waiters, RELAY_BATCH);
}

bool receive_flush(struct local_qp *qp)
{
	struct relay_qp *relay = &qp->relay;

	if (!relay->srq)
		return queue_flush(relay, &relay->recv);
	if (qp->told_last_receive)
		return false;
	if (qp->held != ENTRY_NONE)
		receive_fail(qp, IBV_WC_WR_FLUSH_ERR);
	qp->told_last_receive = true;
	relay_report(relay->context, IBV_EVENT_QP_LAST_WQE_REACHED, relay->id);
	return true;
}

void receive_discard(struct local_qp *qp)
{
	if (qp->held != ENTRY_NONE)
		srq_release(qp->relay.srq, qp->place);
	qp->held = ENTRY_NONE;
	qp->told_last_receive = qp->keeps_up = false;
	wake_waiters(&qp->waiters, SIZE_MAX);
}

static bool serve_srq(struct task *task)
{
	struct local_srq *srq = container_of(task, struct local_srq, relay.rings.task);

	return receive_wake_senders(&srq->waiters, &srq->relay.rings);
}

static const struct task_ops srq_task_ops = { serve_srq, queues_prepare_sleep, queues_awake };

int local_destroy_srq(struct dev_client *client, struct dev_srq *dev)
{
	struct local_srq *srq = local_srq_of(dev->state);

	if (srq->relay.rings.listed) {
		ENGINE_LOCKED(srq->relay.rings.context->engine);

		wake_waiters(&srq->waiters, SIZE_MAX);
		relay_qp_unlist(&srq->relay.rings);
	}
	relay_srq_free(&srq->relay, dev);
	free(srq);
	return 0;
}

int local_create_srq(struct dev_client *client, struct dev_srq *dev)
{
	struct local_srq *srq = calloc(1, sizeof(*srq));

	if (!srq)
		return -ENOMEM;
	list_init(&srq->waiters);

	int result = relay_srq_init(&srq->relay, client, dev, &srq_task_ops);
	if (result == 0) {
		ENGINE_LOCKED(srq->relay.rings.context->engine);

		result = relay_qp_enlist(&srq->relay.rings);
	}
	if (result < 0)
		local_destroy_srq(client, dev);
	return result;
}

int local_arm_srq(struct dev_client *client, struct dev_srq *dev, uint32_t limit)
{
	struct local_srq *srq = local_srq_of(dev->state);
	ENGINE_LOCKED(srq->relay.rings.context->engine);

	srq->limit = limit;
	return 0;
}

int local_query_srq_limit(struct dev_client *client, struct dev_srq *dev, uint32_t *limit)
{
	struct local_srq *srq = local_srq_of(dev->state);
	ENGINE_LOCKED(srq->relay.rings.context->engine);

	*limit = srq->limit;
	return 0;
}
