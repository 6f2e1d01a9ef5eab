#include "daemon/device/relay/verbs.h"

#include <fcntl.h>
#include <string.h>

#include "daemon/device/adapter.h"
#include "daemon/device/relay/channel.h"
#include "daemon/device/relay/span.h"

#define DEVICE_DEPTH_MAX 4096U
#define EVENTS_PER_TURN 8
/*
 * siw's provider takes the mmap offset 0x90000 for a failure, and the kernel gives it out like any
 * other, to about the 20th QP of a context. A first CQ of this size, 1 MiB, lies across it.
 */
#define SIW_SPACER_ENTRIES 32768

static bool on_completions(struct watch *watch)
{
	struct provider_context *context =
		container_of(watch, struct provider_context, completions);
	struct ibv_cq *cq;
	void *owner;

	/* Destroying a CQ waits for its events to be acknowledged, so the owner is still there. */
	for (int count = 0; count < EVENTS_PER_TURN; count++) {
		if (ibv_get_cq_event(context->channel, &cq, &owner) != 0)
			return false;

		struct relay_qp *rings = owner;
		if (rings->listed)
			task_wake(&rings->task);
		ibv_ack_cq_events(cq, 1);
	}
	return true;
}

/* It comes after the QP's last completion, and once, though rxe says it each time it looks. */
static void report_last_receive(struct verbs_qp *qp)
{
	if (!qp->relay.listed || !qp->relay.srq || qp->told_last_receive)
		return;
	qp->told_last_receive = true;
	verbs_srq_catch_up(qp->relay.srq);
	relay_report(qp->relay.context, IBV_EVENT_QP_LAST_WQE_REACHED, qp->relay.id);
}

static void report(struct relay_context *context, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
		relay_report(context, event->event_type,
			     ((struct verbs_qp *)event->element.qp->qp_context)->relay.id);
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		report_last_receive(event->element.qp->qp_context);
		break;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		((struct verbs_srq *)event->element.srq->srq_context)->limit = 0;
		__attribute__((fallthrough));
	case IBV_EVENT_SRQ_ERR:
		relay_report(context, event->event_type,
			     ((struct verbs_srq *)event->element.srq->srq_context)->relay.rings.id);
		break;
	default:
		break;
	}
}

static bool on_async_events(struct watch *watch)
{
	struct provider_context *context =
		container_of(watch, struct provider_context, async_events);
	struct ibv_async_event event;

	for (int count = 0; count < EVENTS_PER_TURN; count++) {
		if (ibv_get_async_event(context->verbs, &event) != 0)
			return false;
		report(&context->relay, &event);
		ibv_ack_async_event(&event);
	}
	return true;
}

static void verbs_close(struct dev_context *dev)
{
	struct provider_context *context = provider_context_from(dev);

	if (context->relay.engine && context->completions.fired) {
		ENGINE_LOCKED(context->relay.engine);

		engine_unwatch(&context->completions);
		engine_unwatch(&context->async_events);
	}
	if (context->spacer)
		verbs_destroy(context, HANDLE_CQ, context->spacer);
	verbs_destroy_stuck(context);
	if (context->channel)
		ibv_destroy_comp_channel(context->channel);
	if (context->verbs)
		ibv_close_device(context->verbs);
	relay_close(dev);
	free(context);
}

static int open_provider(struct provider_context *context, const struct device *device)
{
	context->is_iwarp = device->transport == TRANSPORT_IWARP;
	context->is_siw = strcmp(device->driver, "siw") == 0;
	if (context->is_iwarp)
		span_guard_install();
	errno = 0;
	if (!(context->verbs = ibv_open_device(device->verbs->device)) ||
	    !(context->channel = ibv_create_comp_channel(context->verbs)))
		return verbs_null_result();
	if (context->is_siw &&
	    !(context->spacer = ibv_create_cq(context->verbs, SIW_SPACER_ENTRIES, NULL, NULL, 0)))
		return verbs_null_result();
	context->completions =
		(struct watch){ .fd = context->channel->fd, .fired = on_completions };
	context->async_events =
		(struct watch){ .fd = context->verbs->async_fd, .fired = on_async_events };
	if (fcntl(context->completions.fd, F_SETFL, O_NONBLOCK) < 0 ||
	    fcntl(context->async_events.fd, F_SETFL, O_NONBLOCK) < 0)
		return -errno;

	ENGINE_LOCKED(context->relay.engine);
	int result = engine_watch(&context->relay.group, &context->completions);
	return result < 0 ? result : engine_watch(&context->relay.group, &context->async_events);
}

static int verbs_open(struct dev_context *dev)
{
	struct provider_context *context = calloc(1, sizeof(*context));

	if (!context)
		return -ENOMEM;

	int result = relay_open(dev, &context->relay);
	if (result == 0)
		result = open_provider(context, dev->device);
	if (result < 0)
		verbs_close(dev);
	return result;
}

static struct verbs_qp *qp_of(const struct dev_qp *dev)
{
	return container_of(dev->state, struct verbs_qp, relay);
}

static int verbs_destroy_qp(struct dev_client *client, struct dev_qp *dev)
{
	struct verbs_qp *qp = qp_of(dev);

	/* A provider drops the completions of a QP that it destroys, and the SRQ would miss them.
	 */
	if (qp->relay.listed && qp->relay.srq)
		ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			      IBV_QP_STATE);
	if (qp->relay.listed) {
		ENGINE_LOCKED(qp->relay.context->engine);

		relay_qp_unlist(&qp->relay);
		if (hash_added(qp))
			HASH_DEL(provider_context_of(qp)->qps, qp);
		if (qp->relay.srq) {
			verbs_srq_of(qp->relay.srq)->unreliable_qps -= is_unreliable(&qp->relay);
			verbs_srq_catch_up(qp->relay.srq);
		}
	}
	relay_qp_free(&qp->relay, dev);
	dev->state = NULL;
	return verbs_destroy(provider_context_of(qp), HANDLE_QP, qp);
}

/* Only the extended interface has an atomic write. */
static struct ibv_qp *create_qp(const struct relay_qp *qp, struct ibv_qp_init_attr_ex *attr)
{
	if (qp->opcodes & 1U << IBV_WR_ATOMIC_WRITE) {
		attr->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr->send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE;
	}
	return ibv_create_qp_ex(attr->pd->context, attr);
}

static int create_on_device(struct verbs_qp *qp, const struct device *device)
{
	const struct ibv_qp_cap *cap = &qp->relay.cap;
	struct provider_context *context = provider_context_of(qp);
	struct verbs_srq *srq = qp->relay.srq ? verbs_srq_of(qp->relay.srq) : NULL;
	uint32_t most = device->limits.max_cq_entries / 2;
	uint32_t limit = MIN(DEVICE_DEPTH_MAX, most);

	qp->send_depth = MAX(1, MIN(cap->max_send_wr, limit));
	/* An unreliable message does not wait for a receive that is still in the ring. */
	if (!srq)
		qp->recv_depth =
			MAX(1, MIN(cap->max_recv_wr, is_unreliable(&qp->relay) ? most : limit));
	errno = 0;
	qp->cq = ibv_create_cq(context->verbs, (int)(qp->send_depth + qp->recv_depth), &qp->relay,
			       context->channel, 0);
	if (!qp->cq)
		return verbs_null_result();

	struct ibv_qp_init_attr_ex attr = {
		.qp_context = qp,
		.send_cq = qp->cq,
		.recv_cq = srq ? srq->cq : qp->cq,
		.srq = srq ? srq->verbs : NULL,
		.cap = { qp->send_depth, qp->recv_depth, MAX(1, cap->max_send_sge),
			 srq ? 0 : MAX(1, cap->max_recv_sge), cap->max_inline_data },
		.qp_type = qp->relay.type,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = qp->relay.pd->state,
	};
	qp->verbs = create_qp(&qp->relay, &attr);
	if (!qp->verbs)
		return verbs_null_result();
	qp->relay.qpn = qp->verbs->qp_num;

	ENGINE_LOCKED(context->relay.engine);
	int result = relay_qp_enlist(&qp->relay);
	if (result < 0)
		return result;
	if (srq)
		srq->unreliable_qps += is_unreliable(&qp->relay);
	HASH_ADD(hh, context->qps, relay.qpn, sizeof(qp->relay.qpn), qp);
	return hash_added(qp) ? 0 : -ENOMEM;
}

static int verbs_create_qp(struct dev_client *client, struct dev_qp *dev)
{
	struct verbs_qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return -ENOMEM;

	int result = relay_qp_init(&qp->relay, client, dev, &verbs_task_ops);
	if (result == 0 && provider_context_of(qp)->is_iwarp)
		result = bounce_create(qp);
	if (result == 0)
		result = create_on_device(qp, client->context->device);
	if (result < 0) {
		verbs_destroy_qp(client, dev);
		return result;
	}
	dev->qpn = qp->relay.qpn;
	dev->handle = qp->verbs->handle;
	return 0;
}

/* Returns the state that the QP was in. */
static enum ibv_qp_state before_modify(struct verbs_qp *qp, enum ibv_qp_state state)
{
	ENGINE_LOCKED(qp->relay.context->engine);

	/* What was posted before this call reaches the device before the change does. */
	for (uint32_t left = qp->recv_depth / RELAY_BATCH + 1;
	     left && verbs_task_ops.serve(&qp->relay.task); left--)
		task_wake(&qp->relay.task);
	if (qp->relay.srq)
		verbs_srq_catch_up(qp->relay.srq);

	enum ibv_qp_state old = qp->state;
	if (state == IBV_QPS_RESET || state == IBV_QPS_ERR)
		qp->state = state;
	return old;
}

/* The device's QP is as it was, so the relay must go on serving it. */
static void after_failed_reset(struct verbs_qp *qp, enum ibv_qp_state old)
{
	ENGINE_LOCKED(qp->relay.context->engine);

	if (qp->state == IBV_QPS_RESET)
		qp->state = old;
	task_wake(&qp->relay.task);
}

static void after_modify(struct verbs_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	ENGINE_LOCKED(qp->relay.context->engine);

	if (mask & IBV_QP_QKEY)
		qp->relay.qkey = attr->qkey;
	if (mask & IBV_QP_DEST_QPN)
		qp->peer_qpn = attr->dest_qp_num;
	if (!(mask & IBV_QP_STATE))
		return;
	if (qp->state != IBV_QPS_ERR)
		qp->state = attr->qp_state;
	qp->stopped |= attr->qp_state == IBV_QPS_ERR;
	if (attr->qp_state == IBV_QPS_RESET) {
		qp->stopped = qp->told_last_receive = false;
		if (qp->relay.srq)
			verbs_srq_catch_up(qp->relay.srq);
		if (qp->bounce)
			qp->bounce->busy = false;
		verbs_qp_drain(qp);
		queues_discard(&qp->relay);
		qp->send_failure = IBV_WC_SUCCESS;
	}
	if (verbs_task_ops.serve(&qp->relay.task))
		task_wake(&qp->relay.task);
}

static int verbs_modify_qp(struct dev_client *client, struct dev_qp *dev,
			   const struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_attr copy = *attr;

	if (!dev->state)
		return -EINVAL;

	struct verbs_qp *qp = qp_of(dev);
	bool resets = mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET;
	enum ibv_qp_state old =
		mask & IBV_QP_STATE ? before_modify(qp, attr->qp_state) : IBV_QPS_UNKNOWN;

	/* Without the lock: this can wait seconds for the peer's link address. */
	int result = verbs_result(ibv_modify_qp(qp->verbs, &copy, mask));
	/* Soft-RoCE can fall back to ERR during a reset: see rxe_modify_qp(). */
	if (result == 0 && resets)
		ibv_modify_qp(qp->verbs, &copy, mask);
	if (result == 0)
		after_modify(qp, attr, mask);
	else if (resets)
		after_failed_reset(qp, old);
	return result;
}

static int verbs_query_qp_state(struct dev_client *client, struct dev_qp *dev,
				enum ibv_qp_state *state)
{
	struct ibv_qp_init_attr unused;
	struct ibv_qp_attr attr;

	/* siw on Linux 6.1 leaves the state out, and the answer then holds anything. */
	if (provider_context_of(qp_of(dev))->is_siw) {
		ENGINE_LOCKED(qp_of(dev)->relay.context->engine);

		*state = qp_of(dev)->state;
		return 0;
	}

	int result = verbs_result(ibv_query_qp(qp_of(dev)->verbs, &attr, IBV_QP_STATE, &unused));

	if (result < 0)
		return result;
	*state = MIN(attr.qp_state, IBV_QPS_ERR);
	/* These stand for a connection that is closing. */
	if (provider_context_of(qp_of(dev))->is_iwarp && *state > IBV_QPS_RTS)
		*state = IBV_QPS_ERR;
	return 0;
}

static int verbs_create_ah(struct dev_client *client, struct dev_ah *dev)
{
	errno = 0;

	struct ibv_ah *ah = ibv_create_ah(dev->pd->state, &dev->attr);
	if (!ah)
		return verbs_null_result();

	int result = relay_create_ah(client, dev, ah);
	if (result < 0)
		verbs_destroy(provider_context_from(client->context), HANDLE_AH, ah);
	return result;
}

static int verbs_destroy_ah(struct dev_client *client, struct dev_ah *dev)
{
	struct ibv_ah *ah = ((struct relay_ah *)dev->state)->verbs;

	relay_destroy_ah(client, dev);
	return verbs_destroy(provider_context_from(client->context), HANDLE_AH, ah);
}

static int verbs_attach_mcast(struct dev_client *client, struct dev_qp *dev,
			      const union ibv_gid *gid, uint16_t lid)
{
	return verbs_result(ibv_attach_mcast(qp_of(dev)->verbs, gid, lid));
}

static int verbs_detach_mcast(struct dev_client *client, struct dev_qp *dev,
			      const union ibv_gid *gid, uint16_t lid)
{
	return dev->state ? verbs_detach(qp_of(dev), gid, lid) : 0;
}

const struct backend verbs_backend = {
	.name = "relay",
	.datapath = RBK_DATAPATH_RELAY,
	.features = RELAY_FEATURES | RBK_FEATURE_DMABUF,
	.mappings_per_cq = 1,
	.mappings_per_qp = 4,
	.mappings_per_srq = 3,
	.open = verbs_open,
	.close = verbs_close,
	.attach = relay_attach,
	.detach = relay_detach,
	.next_event = relay_next_event,
	.alloc_pd = verbs_alloc_pd,
	.dealloc_pd = verbs_dealloc_pd,
	.reg_mr = verbs_reg_mr,
	.reg_dmabuf = verbs_reg_dmabuf,
	.move_mr = verbs_move_mr,
	.dereg_mr = verbs_dereg_mr,
	.alloc_mw = verbs_alloc_mw,
	.dealloc_mw = verbs_dealloc_mw,
	.create_cq = relay_create_cq,
	.destroy_cq = relay_destroy_cq,
	.resize_cq = relay_resize_cq,
	.create_channel = relay_create_channel,
	.destroy_channel = relay_destroy_channel,
	.create_qp = verbs_create_qp,
	.destroy_qp = verbs_destroy_qp,
	.modify_qp = verbs_modify_qp,
	.query_qp_state = verbs_query_qp_state,
	.create_srq = verbs_create_srq,
	.destroy_srq = verbs_destroy_srq,
	.arm_srq = verbs_arm_srq,
	.query_srq_limit = verbs_query_srq_limit,
	.create_ah = verbs_create_ah,
	.destroy_ah = verbs_destroy_ah,
	.attach_mcast = verbs_attach_mcast,
	.detach_mcast = verbs_detach_mcast,
};
