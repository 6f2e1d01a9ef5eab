#include "daemon/queue/session-cm.h"

#include "daemon/base/loop.h"
#include "daemon/queue/qp-info.h"
#include "daemon/record/inheritance.h"
#include "proto/cm.h"
#include "proto/qp.h"

struct registry session_cms;

struct session_cm *session_cm_new(struct session *session, uint64_t id, uint32_t flags,
				  struct error *error)
{
	struct session_cm *cm = object_new(&session_cm_type, session, NULL, id,
					   COST([RESOURCE_CM_IDS] = 1, [RESOURCE_FDS] = 1), error);

	if (!cm)
		return NULL;
	cm->flags = flags;
	list_init(&cm->groups);
	return cm;
}

static void save(struct object *object)
{
	struct session_cm *cm = (struct session_cm *)object;
	State__CmId state = STATE__CM_ID__INIT;

	/* Its groups end with the daemon, so a member must not come back as merely bound. */
	state.state = cm->group_count ? RBK_CM_RESOLVED : cm->state;
	state.flags = cm->flags;
	state.local_address = netaddr_to_record(&cm->local);
	state.peer_address = netaddr_to_record(&cm->peer);
	state.qpn = cm->qpn;
	state.peer_qpn = cm->remote.qpn;
	state.last_command = cm->last_command;
	object_save(object, ENTRY(CM_ID, cm_id, &state));
}

static void set_stage(struct session_cm *cm, enum sent_stage stage)
{
	bool was_leaving = cm->sent.stage == SENT_LEAVING;

	cm->sent.stage = stage;
	if (was_leaving)
		conn_requests_review();
}

void session_cm_enter(struct session_cm *cm, enum rbk_cm_state state)
{
	cm->state = state;
	if (state != RBK_CM_RESOLVING && state != RBK_CM_ROUTING)
		loop_cancel(&cm->timer);
	if (state != RBK_CM_CONNECTING)
		set_stage(cm, SENT_OVER);
	if (state == RBK_CM_ESTABLISHED)
		sent_request_remove(&cm->sent);
	if (state == RBK_CM_ENDED)
		record_drop(&cm->object.slot);
	if (state == RBK_CM_ENDED || !object_is_live(&cm->object))
		return;
	/* A connection is worth keeping only if its QP outlasts the daemon too. */
	if (state == RBK_CM_ESTABLISHED && !session_cm_is_datagram(cm) && cm->object.slot &&
	    cm->cm_id->fd >= 0 && object_context(&cm->object)->dev.backend->survives_restart)
		store_put(STORE_CM_ID, cm->object.id, cm->cm_id->fd);
	save(&cm->object);
}

static void note_ends(struct session_cm *cm)
{
	const struct cm_id *id = cm->cm_id;

	cm->local = id->local;
	cm->peer = id->peer;
	cm->gid = id->gid;
	cm->peer_gid = id->peer_gid;
	cm->pkey = id->pkey;
}

static void note_remote(struct session_cm *cm, const struct cm_param *param, uint32_t qkey)
{
	cm->remote = (struct rbk_cm_param){
		.qpn = param->qpn,
		.qkey = qkey,
		.initiator_depth = param->initiator_depth,
		.responder_depth = param->responder_depth,
		.retry_count = param->retry_count,
		.rnr_retry = param->rnr_retry,
		.flow_control = param->flow_control,
		.srq = param->srq,
	};
}

void session_cm_take(struct session_cm *cm, struct session_device *device, struct cm_id *id)
{
	cm->object.device = device;
	cm->cm_id = id;
	id->handler = session_cm_handle;
	id->owner = cm;
	note_ends(cm);
}

void session_cm_take_request(struct session_cm *cm, struct session_device *device,
			     struct conn_request *request)
{
	note_remote(cm, &request->param, 0);
	session_cm_take(cm, device, conn_request_take_id(request));
	cm->flags = cm->cm_id->flags;
	cm->state = RBK_CM_REQUESTED;
}

int session_cm_bind(struct session_cm *cm, struct session_device *device,
		    const union netaddr *address, struct error *error)
{
	struct cm_id *id;

	if (bind_where_allowed(&cm->object.session->domain->policy, device->context->dev.device,
			       *address, cm->flags, 0, &id, error) < 0)
		return error_result(error);
	session_cm_take(cm, device, id);
	session_cm_enter(cm, RBK_CM_BOUND);
	return 0;
}

void session_cm_leave(struct session_cm *cm, struct cm_group *group)
{
	cm->cm_id->ops->leave(cm->cm_id, &group->address);
	list_remove(&group->link);
	cm->group_count--;
	charge_refund(&group->charge);
	free(group);
}

static void leave_all(struct session_cm *cm)
{
	list_for_each(struct cm_group, group, &cm->groups, link)
		session_cm_leave(cm, group);
}

void session_cm_unbind(struct session_cm *cm)
{
	leave_all(cm);
	cm_id_close(cm->cm_id);
	cm->cm_id = NULL;
}

void session_cm_give_up_port(struct session *session, uint64_t id)
{
	struct session_cm *cm = registry_find(&session_cms, id);

	if (!cm || cm->object.session != session || cm->state != RBK_CM_BOUND)
		return;
	session_cm_unbind(cm);
	session_cm_end(cm);
}

static void destroy_id_on_worker(struct job *job)
{
	struct cm_id *id = container_of(job, struct session_cm, destroy_job)->old_id;

	id->ops->destroy(id);
}

static void id_destroyed(struct job *job)
{
	struct session_cm *cm = container_of(job, struct session_cm, destroy_job);

	sent_request_remove(&cm->sent);
	counter_done(&cm->object.work);
}

void session_cm_end(struct session_cm *cm)
{
	struct cm_id *id = cm->cm_id;

	leave_all(cm);
	cm->cm_id = NULL;
	if (cm->qp)
		cm->qp->borrower = NULL;
	cm->qp = NULL;
	session_cm_enter(cm, RBK_CM_ENDED);
	if (!id)
		return;
	id->ops->stop(id);
	store_remove(id->fd);
	cm->old_id = id;
	counter_add(&cm->object.work);
	job_submit(&cm->destroy_job, &cm->object.session->domain->destroy_queue, &cm->serial_queue,
		   destroy_id_on_worker, id_destroyed);
}

/* Programs take a loopback address that has a device for one that peers can reach. */
bool session_cm_is_on_device(const struct session_cm *cm)
{
	if (!cm->object.device || cm->peer.any.sa_family != AF_UNSPEC)
		return cm->object.device;
	return object_context(&cm->object)->dev.device->verbs ? !netaddr_means_this_host(&cm->local)
							      : !netaddr_is_wildcard(&cm->local);
}

Rbk__CmId *session_cm_describe(const struct session_cm *cm, const struct ibv_qp_attr *attr,
			       int mask, struct cm_description *description)
{
	Rbk__CmId *wire = &description->wire;

	rbk__cm_id__init(wire);
	wire->id = cm->object.id;
	wire->state = cm->state;
	if (session_cm_is_on_device(cm))
		wire->device = cm->object.device->name;
	wire->local = netaddr_to_wire(&cm->local, &description->addresses[0]);
	wire->peer = netaddr_to_wire(&cm->peer, &description->addresses[1]);
	wire->gid = (ProtobufCBinaryData){ sizeof(cm->gid), (uint8_t *)cm->gid.raw };
	wire->peer_gid = (ProtobufCBinaryData){ sizeof(cm->peer_gid), (uint8_t *)cm->peer_gid.raw };
	wire->pkey = cm->pkey;
	wire->remote = cm_param_to_wire(&cm->remote, &description->remote);
	wire->qp = cm->qp ? cm->qp->object.id : 0;
	if (attr) {
		wire->qp_attr = &description->qp_attr;
		qp_attr_to_wire(attr, mask, wire->qp_attr, description->vectors);
	}
	return wire;
}

/* Tells the client of the state that the id is about to enter. */
static void report(const struct session_cm *cm, enum rbk_cm_state state,
		   const struct cm_event *cause)
{
	struct ibv_qp_attr attr = { .ah_attr = cause->ah_attr };
	struct cm_description description;
	Rbk__Event event = RBK__EVENT__INIT;
	Rbk__Error error;

	event.kind = cause->type == CM_JOINED ? RBK__EVENT__KIND__CM_JOINED : RBK__EVENT__KIND__CM;
	event.object = cm->object.id;
	event.cm_id = session_cm_describe(cm, session_cm_is_datagram(cm) ? &attr : NULL, IBV_QP_AV,
					  &description);
	event.cm_id->state = state;
	event.private_data = private_data_to_wire(&cause->param.data);
	if (cause->type == CM_JOINED) {
		event.cm_id->peer = netaddr_to_wire(cause->group, &description.addresses[1]);
		description.remote.qpn = cause->param.qpn;
		description.remote.qkey = cause->qkey;
	}
	if (cause->error.code != RBK_OK) {
		error_to_wire(&cause->error, "cm_command", &error);
		event.error = &error;
	}
	session_send_event(cm->object.session, &event);
}

static void note_established(struct session_cm *cm, const struct cm_event *event)
{
	if (cm->state == RBK_CM_CONNECTING)
		note_remote(cm, &event->param, event->qkey);
	if (!cm->qp)
		return;
	cm->qp->peer.local = cm->local;
	cm->qp->peer.address = cm->peer;
	qp_note_connection(cm->qp, &event->param);
}

void session_cm_handle(void *owner, const struct cm_event *event)
{
	struct session_cm *cm = owner;
	enum rbk_cm_state next = RBK_CM_ENDED;

	switch (event->type) {
	case CM_SENT:
	case CM_SENT_WITH_QP:
		set_stage(cm, SENT_WAITING);
		return;
	case CM_JOINED:
		report(cm, cm->state, event);
		return;
	case CM_ADDRESS_RESOLVED:
	case CM_RESOLVED:
		note_ends(cm);
		next = event->type == CM_RESOLVED ? RBK_CM_ROUTED : RBK_CM_RESOLVED;
		break;
	case CM_RESPONSE:
		note_remote(cm, &event->param, 0);
		next = RBK_CM_RESPONDED;
		break;
	case CM_ESTABLISHED:
		note_established(cm, event);
		next = RBK_CM_ESTABLISHED;
		break;
	default:
		if (cm->state != RBK_CM_ESTABLISHED)
			tally_connection_error(&cm->object.session->domain->tally,
					       event->error.code);
		break;
	}
	/*
	 * A crash may come between the two. A connection is saved first, and the next daemon
	 * reports it again. Of anything else, that daemon reports the end unless it finds it saved.
	 */
	bool saves_first = next == RBK_CM_ESTABLISHED && !session_cm_is_datagram(cm);
	if (!saves_first)
		report(cm, next, event);
	if (next == RBK_CM_ENDED)
		session_cm_end(cm);
	else
		session_cm_enter(cm, next);
	if (saves_first)
		report(cm, next, event);
}

static void on_timeout(int fd, short what, void *argument)
{
	struct session_cm *cm = argument;
	struct cm_event event = { .type = CM_FAILED };

	cm_explain(cm->cm_id, RBK_E_NO_ANSWER, &event.error);
	session_cm_handle(cm, &event);
}

int session_cm_limit_time(struct session_cm *cm, uint32_t timeout_ms, struct error *error)
{
	cm->timer = loop_timer(timeout_ms, on_timeout, cm);
	return cm->timer ? 0 : error_no_memory(error);
}

static void on_qp_end(struct qp_borrower *borrower)
{
	struct session_cm *cm = container_of(borrower, struct session_cm, borrower);
	struct cm_event event = { .type = CM_DISCONNECTED };

	if (cm->state != RBK_CM_ESTABLISHED)
		error_set(&event.error, RBK_E_CANCELLED, NULL,
			  "the QP was destroyed while it was connecting");
	session_cm_handle(cm, &event);
}

void session_cm_borrow(struct session_cm *cm, struct qp *qp)
{
	cm->qp = qp;
	cm->borrower.on_end = on_qp_end;
	qp->borrower = &cm->borrower;
}

bool session_cm_vouches(struct session *session, const struct device *device,
			const struct ibv_qp_attr *attr, int mask)
{
	const struct ibv_ah_attr *vector = &attr->ah_attr;

	session_for_each(struct session_cm, cm, session, &session_cm_type)
		if (cm->has_vector && cm->cm_id && cm->cm_id->device == device &&
		    mask & IBV_QP_DEST_QPN && attr->dest_qp_num == cm->remote.qpn &&
		    vector->dlid == cm->vector.dlid && vector->is_global == cm->vector.is_global &&
		    memcmp(&vector->grh.dgid, &cm->vector.grh.dgid, sizeof(union ibv_gid)) == 0)
			return true;
	return false;
}

static void stop(struct object *object, bool was_live)
{
	session_cm_end((struct session_cm *)object);
}

/* A datagram id that has had its answer needs nothing more of the kernel. */
static bool inherit_connection(struct session_cm *cm, struct session_device *device)
{
	cm->object.device = device;
	if (session_cm_is_datagram(cm))
		return true;

	int fd = inheritance_take(STORE_CM_ID, cm->object.id);
	struct cm_id *id = fd < 0 ? NULL : cm_id_inherit(device->context->dev.device, fd);
	if (!id) {
		store_remove(fd);
		close_fd(&fd);
		return false;
	}
	id->local = cm->local;
	id->peer = cm->peer;
	session_cm_take(cm, device, id);
	return true;
}

static bool restore(const struct restoring *restoring)
{
	const State__CmId *state = restoring->entry->cm_id;
	struct session_device *device = restoring->session_device;
	struct session_cm *cm = NULL;
	struct error unused;

	if (restoring->session && !restoring->session->restore_failed)
		cm = session_cm_new(restoring->session, restoring->entry->id, state->flags,
				    &unused);
	if (!cm)
		return object_lost(restoring, &session_cm_type, RBK__EVENT__KIND__CM);
	cm->local = netaddr_from_record(&state->local_address);
	cm->peer = netaddr_from_record(&state->peer_address);
	cm->qpn = state->qpn;
	cm->remote.qpn = state->peer_qpn;
	cm->last_command = state->last_command;
	if (state->state == RBK_CM_NEW ||
	    (state->state == RBK_CM_BOUND && device && netaddr_port(&cm->local) &&
	     session_cm_bind(cm, device, &cm->local, &unused) == 0) ||
	    (state->state == RBK_CM_ESTABLISHED && device && inherit_connection(cm, device))) {
		cm->state = state->state;
		object_restored(&cm->object, restoring);
		if (cm->state == RBK_CM_ESTABLISHED && !session_cm_is_datagram(cm))
			report(cm, cm->state, &(struct cm_event){ .type = CM_ESTABLISHED });
		return true;
	}
	object_free(&cm->object);
	return object_lost(restoring, &session_cm_type, RBK__EVENT__KIND__CM);
}

const struct object_type session_cm_type = {
	.name = "rdma_cm id",
	.size = sizeof(struct session_cm),
	.registry = &session_cms,
	.end_stage = END_ACCESS,
	.entry = STATE__ENTRY__OBJECT_CM_ID,
	.save = save,
	.restore = restore,
	.stop = stop,
};
