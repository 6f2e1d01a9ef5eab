#include "daemon/queue/qp.h"

#include "daemon/base/random.h"
#include "daemon/queue/connection.h"
#include "daemon/queue/qp-info.h"
#include "daemon/queue/qp-state.h"
#include "daemon/record/inheritance.h"
#include "daemon/region/unheld.h"
#include "daemon/tenant/audit.h"
#include "proto/qp.h"

/* For the queue-memory quota: a QP's own state, and each send's besides its SGEs. */
#define QP_OVERHEAD (16 * KIB)
#define SEND_ENTRY_HEADER 256

struct registry qps;

uint64_t qp_memory(const struct ibv_qp_cap *cap)
{
	uint32_t sge_size = sizeof(struct ibv_sge);

	return QP_OVERHEAD +
	       queue_memory(cap->max_send_wr, SEND_ENTRY_HEADER + MAX(cap->max_send_sge * sge_size,
								      cap->max_inline_data)) +
	       receive_queue_memory(cap->max_recv_wr, cap->max_recv_sge);
}

struct qp *qp_new(const struct qp_parts *parts, uint64_t id, struct error *error)
{
	struct session_pd *pd = parts->pd;
	struct cq *send_cq = parts->send_cq;
	struct cq *recv_cq = parts->recv_cq;
	const struct dev_context *context = &object_context(&send_cq->object)->dev;
	bool bounces = context->device->transport == TRANSPORT_IWARP;
	struct qp *qp =
		object_new(&qp_type, send_cq->object.session, send_cq->object.device, id,
			   COST([RESOURCE_QPS] = 1,
				[RESOURCE_MAPPINGS] = context->backend->mappings_per_qp + bounces,
				[RESOURCE_QUEUE_MEMORY] = qp_memory(&parts->cap) +
							  (bounces ? IWARP_BOUNCE_BYTES : 0)),
			   error);

	if (!qp)
		return NULL;
	qp->dev = (struct dev_qp){ .id = qp->object.id,
				   .pd = &pd->pd->dev,
				   .send_cq = &send_cq->dev,
				   .recv_cq = &recv_cq->dev,
				   .srq = parts->srq ? &parts->srq->dev : NULL,
				   .type = parts->type,
				   .cap = parts->cap,
				   .ring_fd = -1 };
	qp->pd = pd;
	qp->send_cq = send_cq;
	qp->recv_cq = recv_cq;
	qp->srq = parts->srq;
	if (qp->srq)
		qp->srq->users++;
	pd->users++;
	send_cq->users++;
	recv_cq->users++;
	qp->known_state = IBV_QPS_UNKNOWN;
	qp->psn = (uint32_t)random_number() & PSN_MASK;
	qp->pd_peer.qp_state = &qp->known_state;
	list_init(&qp->pd_peer.link);
	list_init(&qp->memberships);
	list_init(&qp->query.waiters);
	list_init(&qp->query.later_waiters);
	conn_options_from_wire(&qp->options, NULL, context->device, error);
	return qp;
}

int qp_create(struct qp *qp, enum ibv_qp_state state, struct error *error)
{
	struct dev_client *client = &qp->object.device->dev;
	struct ibv_qp_attr init = {
		.qp_state = IBV_QPS_INIT,
		.port_num = qp_device(qp)->port,
		.qp_access_flags = qp->access,
		.qkey = qp->peer.qkey,
	};
	int result = qp_backend(qp)->create_qp(client, &qp->dev);

	if (result == 0 && state == IBV_QPS_INIT) {
		result = qp_modify(qp, &init, IBV_QP_STATE | TO_INIT | IBV_QP_QKEY);
		if (result < 0)
			qp->object.work.failure = qp_backend(qp)->destroy_qp(client, &qp->dev);
	}
	return result < 0 ? queue_error(error, qp_memory(&qp->dev.cap), qp_device(qp), result,
					"create a QP")
			  : 0;
}

int qp_follow_path(struct qp *qp, const struct path *path, struct error *error)
{
	int result = path->init_mask ? qp_modify(qp, &path->init, path->init_mask) : 0;

	if (result == 0 && path->rtr_mask)
		result = qp_modify(qp, &path->rtr, path->rtr_mask);
	if (result == 0 && path->rts_mask)
		result = qp_modify(qp, &path->rts, path->rts_mask);
	return result < 0 ? qp_modify_error(qp, &path->rtr, result, error) : 0;
}

static void count_in_session(const struct qp *qp, int sign)
{
	const struct charge *charge = &qp->object.charge;
	uint64_t *held = qp->object.session->held_by_qps;

	for (size_t i = 0; i < CHARGE_ITEMS_MAX; i++)
		held[charge->items[i].resource] += (uint64_t)sign * charge->items[i].amount;
	held[RESOURCE_FDS] += (uint64_t)sign * connection_fds(qp);
}

void qp_index(struct qp *qp)
{
	count_in_session(qp, 1);
	HASH_ADD(hh, object_context(&qp->object)->qps_by_number, dev.qpn, sizeof(qp->dev.qpn), qp);
}

void qp_begin_move(struct qp *qp, struct call *call, const struct path *path)
{
	qp->move = path;
	qp->last_receive_reported = false;
	/* A restart must not leave it between INIT and RTS. */
	if (path->rts_mask)
		qp_save(qp);
	counter_add(&qp->object.work);
	call->serial_queue = &qp->serial_queue;
}

void qp_end_move(struct qp *qp, const struct call *call)
{
	if (!call_failed(call)) {
		qp_note_path(qp, qp->move);
		qp->last_move = call->id;
	}
	qp->move = NULL;
	qp_save(qp);
	counter_done(&qp->object.work);
}

struct qp *qp_moved_by(const struct call *call, uint64_t id)
{
	struct qp *qp = registry_find(&qps, id);
	bool is_own = qp && qp->object.session == call->session && object_is_live(&qp->object);

	return is_own && qp->last_move == call->id ? qp : NULL;
}

void qp_take_away(struct qp *qp, const struct error *reason, struct completion_counter *pending)
{
	qp->dev.taken_away = qp->revoked = true;
	session_notify(qp->object.session, RBK__EVENT__KIND__QP_ERROR, qp->object.id, reason);
	object_destroy(&qp->object, pending);
}

static void stop(struct object *object, bool was_live)
{
	struct qp *qp = (struct qp *)object;

	if (was_live) {
		audit(object->session, object->session->domain, "qp-ended", object->id, NULL);
		count_in_session(qp, -1);
	}
	if (hash_added(qp))
		HASH_DEL(object_context(object)->qps_by_number, qp);
	qp->dev.taken_away |= object->session->ending;
	connection_cancel(qp->connection);
	if (qp->borrower)
		qp->borrower->on_end(qp->borrower);
	list_for_each(struct qp_dependent, dependent, &qp->memberships, link)
		if (object_is_live(dependent->object))
			object_destroy(dependent->object, NULL);
}

static int destroy(struct object *object)
{
	struct qp *qp = (struct qp *)object;

	/* This wakes a client that waits for completions, and shuts peers out come what may. */
	if (qp->dev.taken_away)
		qp_fail(qp);
	/* With the rest of its session alive, only the flush wakes that client. */
	if (qp->revoked)
		usleep(qp_backend(qp)->flush_ms * 1000);

	int result = qp_backend(qp)->destroy_qp(&object->device->dev, &qp->dev);
	if (result < 0)
		qp_fail(qp);
	return result;
}

static void release(struct object *object)
{
	struct qp *qp = (struct qp *)object;

	list_remove(&qp->pd_peer.link);
	qp->pd->pd->has_stuck_object |= object->work.failure < 0;
	qp->pd->users--;
	qp->send_cq->users--;
	qp->recv_cq->users--;
	if (qp->srq)
		qp->srq->users--;
}

static void on_event(struct object *object, const struct dev_event *event)
{
	static const char *const causes[] = {
		[IBV_EVENT_QP_FATAL] = "a fault in the device or in its queues",
		[IBV_EVENT_QP_REQ_ERR] = "an invalid request from its peer",
		[IBV_EVENT_QP_ACCESS_ERR] = "its peer using a wrong key, address or right",
	};
	struct qp *qp = (struct qp *)object;
	struct error error;

	/* rxe says it again for each packet that comes, so a peer could flood the session. */
	if (event->type == IBV_EVENT_QP_LAST_WQE_REACHED && !qp->last_receive_reported) {
		qp->last_receive_reported = true;
		object_notify(object, RBK__EVENT__KIND__ASYNC, event->type, NULL);
	}
	if (event->type >= ARRAY_SIZE(causes) || !causes[event->type] || qp->failure_reported)
		return;
	qp->failure_reported = true;
	error_set(&error, RBK_E_CONNECTION_LOST, NULL, "QP %u failed because of %s", qp->dev.qpn,
		  causes[event->type]);
	object_notify(object, RBK__EVENT__KIND__QP_ERROR, event->type, &error);
}

static void save(struct object *object)
{
	struct qp *qp = (struct qp *)object;
	struct connection *connection = qp->connection;
	struct ibv_gid_entry *announced = &qp->options.announced;
	State__Qp state = STATE__QP__INIT;

	if (!qp_backend(qp)->survives_restart)
		return;
	state.handle = qp->dev.handle;
	state.qpn = qp->dev.qpn;
	state.send_cq = qp->send_cq->object.id;
	state.recv_cq = qp->recv_cq->object.id;
	state.srq = qp->srq ? qp->srq->object.id : 0;
	state.type = qp->dev.type;
	state.caps = (uint32_t *)&qp->dev.cap;
	state.n_caps = sizeof(qp->dev.cap) / sizeof(uint32_t);
	state.access = qp->access;
	state.psn = qp->psn;
	state.tuning = qp->options.recorded;
	state.n_tuning = ARRAY_SIZE(qp->options.recorded);
	state.gid = (ProtobufCBinaryData){ sizeof(announced->gid), announced->gid.raw };
	state.gid_type = announced->gid_type;
	state.gid_interface = announced->ndev_ifindex;
	state.peer = qp->peer.recorded;
	state.n_peer = ARRAY_SIZE(qp->peer.recorded);
	state.local_address = netaddr_to_record(&qp->peer.local);
	state.peer_address = netaddr_to_record(&qp->peer.address);
	state.last_move = qp->last_move;
	state.connecting = (connection && connection->call) || (qp->move && qp->move->rts_mask);
	state.linked = connection && !connection->call;
	if (state.linked)
		state.peer_data = private_data_to_wire(&connection->peer_data);
	object_save(object, ENTRY(QP, qp, &state, .pd = session_pd_wire_id(qp->pd)));
}

void qp_save(struct qp *qp)
{
	if (object_is_live(&qp->object))
		save(&qp->object);
}

/* A list of the record may be longer in a later release, and shorter in an earlier one. */
static void read_attributes(struct qp *qp, const State__Qp *state)
{
	qp->dev.handle = state->handle;
	qp->dev.qpn = state->qpn;
	qp->access = state->access;
	qp->psn = state->psn;
	copy_bytes(qp->options.recorded, sizeof(qp->options.recorded), state->tuning,
		   state->n_tuning * sizeof(int32_t));
	copy_bytes(&qp->options.announced.gid, sizeof(union ibv_gid), state->gid.data,
		   state->gid.len);
	qp->options.announced.gid_type = state->gid_type;
	qp->options.announced.ndev_ifindex = state->gid_interface;
	copy_bytes(qp->peer.recorded, sizeof(qp->peer.recorded), state->peer,
		   state->n_peer * sizeof(uint32_t));
	qp->peer.local = netaddr_from_record(&state->local_address);
	qp->peer.address = netaddr_from_record(&state->peer_address);
	qp->last_move = state->last_move;
}

/* A connection that ended with the old daemon, or was left half made, must not look usable. */
static void restore_connection(struct qp *qp, const State__Qp *state)
{
	int fd = state->linked ? inheritance_take(STORE_CM_ID, qp->object.id) : -1;

	if (fd >= 0 && connection_inherit(qp, fd, &state->peer_data) == 0)
		return;
	if (state->linked || (state->connecting && qp_state(qp) != IBV_QPS_INIT))
		qp_fail(qp);
	if (state->linked)
		session_notify(qp->object.session, RBK__EVENT__KIND__DISCONNECTED, qp->object.id,
			       NULL);
	if (state->linked || state->connecting) {
		qp->last_move = 0;
		qp_save(qp);
	}
}

static struct cq *restored_cq(const struct restoring *restoring, uint64_t id)
{
	struct cq *cq = registry_find(&cqs, id);

	return cq && cq->object.device == restoring->session_device ? cq : NULL;
}

static bool restore(const struct restoring *restoring)
{
	const State__Qp *state = restoring->entry->qp;
	struct qp_parts parts = {
		.pd = restored_session_pd(restoring),
		.send_cq = restored_cq(restoring, state->send_cq),
		.recv_cq = restored_cq(restoring, state->recv_cq),
		.srq = registry_find(&srqs, state->srq),
		.type = state->type ? (enum ibv_qp_type)state->type : IBV_QPT_RC,
	};
	bool lacks_srq = state->srq && (!parts.srq || parts.srq->pd != parts.pd);
	struct error unused;
	struct qp *qp = NULL;

	copy_bytes(&parts.cap, sizeof(parts.cap), state->caps, state->n_caps * sizeof(uint32_t));
	if (parts.pd && parts.send_cq && parts.recv_cq && !lacks_srq && qp_kind(parts.type) &&
	    handles_can_claim(restoring->handles, HANDLE_QP, state->handle))
		qp = qp_new(&parts, restoring->entry->id, &unused);
	if (!qp)
		return object_lost(restoring, &qp_type, RBK__EVENT__KIND__QP_ERROR);
	/* Only now, so that a failure leaves the kernel's QP to the sweep. */
	handles_claim(restoring->handles, HANDLE_QP, state->handle);
	read_attributes(qp, state);
	object_restored(&qp->object, restoring);
	qp_index(qp);
	if (qp->peer.qpn || qp_state(qp) > IBV_QPS_INIT)
		unheld_note_peer(parts.pd->pd, &qp->pd_peer);
	restore_connection(qp, state);
	return true;
}

const struct object_type qp_type = {
	.name = "QP",
	.size = sizeof(struct qp),
	.registry = &qps,
	.end_stage = END_ACCESS,
	.gives_access = true,
	.entry = STATE__ENTRY__OBJECT_QP,
	.save = save,
	.restore = restore,
	.on_event = on_event,
	.stop = stop,
	.destroy = destroy,
	.release = release,
};
