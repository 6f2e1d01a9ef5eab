/* The local device's objects. */
#include "daemon/base/random.h"
#include "daemon/device/local/address-space.h"
#include "daemon/device/local/addresses.h"
#include "daemon/device/local/datagram.h"
#include "daemon/device/local/receive.h"
#include "daemon/device/relay/channel.h"

#define FIRST_QPN 16U
#define NUMBER_MASK 0xffffffU

static void local_close(struct dev_context *dev)
{
	shortcuts_free(local_shortcuts_of(dev));
	relay_close(dev);
	free(dev->state);
}

static int local_open(struct dev_context *dev)
{
	struct local_context *context = calloc(1, sizeof(*context));

	if (!context)
		return -ENOMEM;
	shortcuts_init(&context->shortcuts);

	int result = relay_open(dev, &context->relay);
	if (result < 0)
		local_close(dev);
	return result;
}

/* As on rxe, a counter and 8 random bits. The count's parity keeps MRs and windows apart. */
static uint32_t new_key(struct dev_context *dev, bool for_window)
{
	struct local_device *device = local_device_of(dev);
	uint32_t low = (uint8_t)random_number();
	uint32_t key;

	do {
		device->last_key_index = device->last_key_index % (NUMBER_MASK / 2) + 1;
		key = (2 * device->last_key_index + for_window) << MW_KEY_BITS | low;
	} while (relay_has_key(dev->state, key));
	return key;
}

/* A PD is only its address, which its objects compare. */
static int local_keep_no_pd(struct dev_context *dev, struct dev_pd *pd)
{
	return 0;
}

static int add_mr(struct dev_context *dev, const struct relay_mr *fields, struct dev_mr *handle)
{
	struct relay_context *context = dev->state;
	struct relay_mr *mr = calloc(1, sizeof(*mr));

	if (!mr)
		return -ENOMEM;

	ENGINE_LOCKED(context->engine);
	*mr = *fields;
	mr->lkey = new_key(dev, false);
	*handle = (struct dev_mr){ mr->lkey >> MW_KEY_BITS, mr->lkey, mr->lkey, .state = mr };

	int result = relay_add_mr(context, mr);
	if (result < 0)
		free(mr);
	return result;
}

static int local_reg_mr(struct dev_context *dev, const struct dev_pd *pd, void *start,
			uint64_t length, uint64_t iova, uint32_t access, struct dev_mr *handle)
{
	return add_mr(dev,
		      &(struct relay_mr){ .pd = pd,
					  .start = start,
					  .iova = iova,
					  .length = length,
					  .access = (uint16_t)access },
		      handle);
}

static int local_reg_own_mr(struct dev_context *dev, struct dev_own_mr *own)
{
	struct relay_mr fields = { .pd = own->pd,
				   .start = (char *)(uintptr_t)own->address,
				   .iova = own->iova,
				   .length = own->length,
				   .access = (uint16_t)own->access };
	int result = own->process->state ? 0
					 : process_open(&local_device_of(dev)->copiers, dev->state,
							own->process);

	if (result < 0)
		return result;

	struct address_space *space = process_space(own->process);
	space_enter(space);
	space->shortcuts = local_shortcuts_of(dev);
	space->end_key = shortcuts_end_key;
	result = range_add(space, own->address, own->length, &fields.own);
	own->needs_marks = result == 0 && fields.own->needs_marks;
	if (result == 0 && (result = add_mr(dev, &fields, &own->mr)) < 0)
		range_remove(fields.own);
	space_leave(space);
	return result;
}

static int local_confirm_marks(struct dev_own_mr *own)
{
	struct own_range *range = ((struct relay_mr *)own->mr.state)->own;

	space_enter(range->space);

	int result = range_confirm_marks(range);
	space_leave(range->space);
	return result;
}

static void unbind_from(struct relay_context *context, const struct relay_mr *mr)
{
	for (struct relay_mw *mw = context->mws; mw && mr->access & IBV_ACCESS_MW_BIND;
	     mw = mw->hh.next)
		if (mw->mr == mr)
			mw->mr = NULL;
}

static void change_pd(struct relay_context *context, struct relay_mr *mr, const struct dev_pd *pd)
{
	ENGINE_LOCKED(context->engine);

	unbind_from(context, mr);
	mr->pd = pd;
}

static int local_move_mr(struct dev_context *dev, struct dev_mr *handle, const struct dev_pd *pd)
{
	change_pd(dev->state, handle->state, pd);
	return shortcuts_end_key(local_shortcuts_of(dev), handle->lkey);
}

static void remove_mr(struct relay_context *context, struct relay_mr *mr)
{
	ENGINE_LOCKED(context->engine);

	unbind_from(context, mr);
	HASH_DEL(context->mrs, mr);
	free(mr);
}

/* Whoever copies holds the lock, or is alone in the process, so the daemon is done after this. */
static void end_mr(struct relay_context *context, struct relay_mr *mr)
{
	struct own_range *range = mr->own;
	struct address_space *space = range ? range->space : NULL;

	if (space)
		space_enter(space);
	remove_mr(context, mr);
	if (space) {
		range_remove(range);
		space_leave(space);
	}
}

/* After a failure the MR is gone all the same, and another call only waits again. */
static int local_dereg_mr(struct dev_context *dev, struct dev_mr *handle)
{
	if (handle->state)
		end_mr(dev->state, handle->state);
	handle->state = NULL;
	return shortcuts_end_key(local_shortcuts_of(dev), handle->lkey);
}

static int local_alloc_mw(struct dev_context *dev, struct dev_mw *handle)
{
	struct relay_context *context = dev->state;
	struct relay_mw *mw = calloc(1, sizeof(*mw));

	if (!mw)
		return -ENOMEM;

	ENGINE_LOCKED(context->engine);
	mw->pd = handle->pd;
	mw->type = handle->type;
	mw->rkey = new_key(dev, true);
	mw->index = mw->rkey >> MW_KEY_BITS;
	*handle = (struct dev_mw){ mw->pd, mw->type, mw->index, mw->rkey, .state = mw };

	int result = relay_add_mw(context, mw);
	if (result < 0)
		free(mw);
	return result;
}

static int local_dealloc_mw(struct dev_context *dev, struct dev_mw *handle)
{
	struct relay_context *context = dev->state;
	struct relay_mw *mw = handle->state;
	ENGINE_LOCKED(context->engine);

	HASH_DEL(context->mws, mw);
	free(mw);
	return 0;
}

void local_wake_peer(const struct local_qp *qp)
{
	struct local_qp *peer = local_peer(qp);

	if (peer && peer->wait)
		task_wake(&peer->relay.task);
}

void local_set_state(struct local_qp *qp, enum ibv_qp_state state)
{
	if (state != qp->state)
		qp->is_draining = state == IBV_QPS_SQD;
	qp->state = state;
	shortcut_note_change(qp);
	local_wake_peer(qp);
	task_wake(&qp->relay.task);
	if (state != IBV_QPS_ERR && state != IBV_QPS_RESET)
		return;
	qp->has_request = false;
	party_cancel(&qp->party);
	stop_waiting(qp);
	datagram_stop(qp);
	if (state == IBV_QPS_RESET) {
		receive_discard(qp);
		queues_discard(&qp->relay);
		qp->attr = (struct ibv_qp_attr){ 0 };
	}
}

static int enlist(struct local_qp *qp)
{
	struct local_device *device = qp->device;
	ENGINE_LOCKED(qp->relay.context->engine);

	do
		device->last_qpn = MAX(FIRST_QPN, (device->last_qpn + 1) & NUMBER_MASK);
	while (local_find_qp(device, device->last_qpn));
	qp->relay.qpn = device->last_qpn;
	HASH_ADD(hh, device->qps, relay.qpn, sizeof(qp->relay.qpn), qp);
	if (!hash_added(qp))
		return -ENOMEM;

	int result = relay_qp_enlist(&qp->relay);
	if (result < 0)
		HASH_DEL(device->qps, qp);
	return result;
}

static int local_create_qp(struct dev_client *client, struct dev_qp *dev)
{
	struct local_qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return -ENOMEM;
	qp->device = local_device_of(client->context);
	list_init(&qp->wait_link);
	list_init(&qp->waiters);
	party_init(&qp->party, &qp->relay.task);

	int result = relay_qp_init(&qp->relay, client, dev, &local_task_ops);
	if (result == 0 && dev->type == IBV_QPT_UD)
		result = datagram_create(qp);
	if (result == 0)
		result = enlist(qp);
	dev->handle = dev->qpn = qp->relay.qpn;
	if (result < 0) {
		relay_qp_free(&qp->relay, dev);
		free(qp->datagram);
		free(qp);
	}
	return result;
}

static void await_incoming(struct local_qp *qp)
{
	party_await_incoming(&qp->party, &qp->device->copiers, qp->relay.context->engine);
}

static void unlist(struct local_qp *qp)
{
	ENGINE_LOCKED(qp->relay.context->engine);

	local_wake_peer(qp);
	stop_waiting(qp);
	datagram_stop(qp);
	receive_discard(qp);
	party_cancel(&qp->party);
	relay_qp_unlist(&qp->relay);
	shortcut_note_end(qp);
	HASH_DEL(qp->device->qps, qp);
}

static int local_destroy_qp(struct dev_client *client, struct dev_qp *dev)
{
	struct local_qp *qp = local_qp_of(dev);

	unlist(qp);
	await_incoming(qp);
	relay_qp_free(&qp->relay, dev);
	free(qp->datagram);
	free(qp);
	dev->state = NULL;
	return shortcuts_await_qp(local_shortcuts_of(client->context), dev->qpn);
}

#define KEEP(bit, field) (qp->attr.field = mask & (bit) ? attr->field : qp->attr.field)

static int modify(struct local_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	ENGINE_LOCKED(qp->relay.context->engine);

	/* What was posted before this call has its turn before the change. */
	local_task_ops.serve(&qp->relay.task);
	/* The change has been checked, but the QP may have failed since. */
	if (qp->state == IBV_QPS_ERR && mask & IBV_QP_STATE && attr->qp_state != IBV_QPS_ERR &&
	    attr->qp_state != IBV_QPS_RESET)
		return -EINVAL;
	if (mask & IBV_QP_QKEY)
		qp->relay.qkey = attr->qkey;
	KEEP(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	KEEP(IBV_QP_DEST_QPN, dest_qp_num);
	KEEP(IBV_QP_PATH_MTU, path_mtu);
	KEEP(IBV_QP_RQ_PSN, rq_psn);
	KEEP(IBV_QP_SQ_PSN, sq_psn);
	KEEP(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	KEEP(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	KEEP(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	KEEP(IBV_QP_TIMEOUT, timeout);
	KEEP(IBV_QP_RETRY_CNT, retry_cnt);
	KEEP(IBV_QP_RNR_RETRY, rnr_retry);
	local_set_state(qp, mask & IBV_QP_STATE ? attr->qp_state : qp->state);
	return 0;
}

static int local_modify_qp(struct dev_client *client, struct dev_qp *dev,
			   const struct ibv_qp_attr *attr, int mask)
{
	/* It is gone even if its destruction failed. */
	if (!dev->state)
		return -EINVAL;

	struct local_qp *qp = local_qp_of(dev);
	if (mask & IBV_QP_AV && !local_reaches(&attr->ah_attr))
		return -ENETUNREACH;

	int result = modify(qp, attr, mask);
	if (!local_can_receive(qp))
		await_incoming(qp);
	return result < 0 ? result
			  : shortcuts_await_qp(local_shortcuts_of(client->context), dev->qpn);
}

static int local_query_qp_state(struct dev_client *client, struct dev_qp *dev,
				enum ibv_qp_state *state)
{
	*state = local_qp_of(dev)->state;
	return 0;
}

const struct backend local_backend = {
	.name = "relay",
	.datapath = RBK_DATAPATH_RELAY,
	.features = RELAY_FEATURES,
	.mappings_per_mr = 1,
	.mappings_per_cq = 1,
	.mappings_per_qp = 1,
	.mappings_per_srq = 1,
	.open = local_open,
	.close = local_close,
	.attach = relay_attach,
	.detach = relay_detach,
	.next_event = relay_next_event,
	.alloc_pd = local_keep_no_pd,
	.dealloc_pd = local_keep_no_pd,
	.reg_mr = local_reg_mr,
	.move_mr = local_move_mr,
	.dereg_mr = local_dereg_mr,
	.reg_own_mr = local_reg_own_mr,
	.confirm_marks = local_confirm_marks,
	.close_process = process_close,
	.alloc_mw = local_alloc_mw,
	.dealloc_mw = local_dealloc_mw,
	.create_cq = relay_create_cq,
	.destroy_cq = relay_destroy_cq,
	.resize_cq = relay_resize_cq,
	.create_channel = relay_create_channel,
	.destroy_channel = relay_destroy_channel,
	.create_qp = local_create_qp,
	.destroy_qp = local_destroy_qp,
	.modify_qp = local_modify_qp,
	.query_qp_state = local_query_qp_state,
	.grant_key = local_grant_key,
	.add_traffic = local_add_traffic,
	.create_srq = local_create_srq,
	.destroy_srq = local_destroy_srq,
	.arm_srq = local_arm_srq,
	.query_srq_limit = local_query_srq_limit,
	.create_ah = local_create_ah,
	.destroy_ah = relay_destroy_ah,
	.attach_mcast = local_attach_mcast,
	.detach_mcast = local_detach_mcast,
};
