/* Following and changing a queue pair's state. */
#include "lib/core/wait.h"
#include "lib/queue/datapath.h"
#include "proto/qp.h"

static void follow_daemon(struct qp *qp, const Rbk__QpInfo *wire)
{
	/* No QP goes from RTS back to these: such an answer was overtaken by the connection. */
	if (qp_state(qp) != IBV_QPS_RTS ||
	    (wire->state != IBV_QPS_INIT && wire->state != IBV_QPS_RTR))
		qp_set_state(qp, (enum ibv_qp_state)wire->state);
	qp->peer_disconnected = wire->peer_disconnected;
	if (wire->state == IBV_QPS_ERR)
		failure_flush_receives(qp);
	if (wire->state != IBV_QPS_RESET)
		return;
	if (qp->device->datapath->reset_qp)
		qp->device->datapath->reset_qp(qp);
	failure_clear(qp);
}

static int take_info(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	const Rbk__QpInfo *wire = reply->qp_info;
	struct qp *qp = object_find(call->session, &qp_type, wire->id);
	struct rbk_qp_info *info = call->data;

	if (wire->state > IBV_QPS_UNKNOWN)
		return reply_malformed(&call->error, "has a QP state that does not exist");
	if (qp)
		follow_daemon(qp, wire);
	if (!info)
		return 0;
	info->id = wire->id;
	info->state = (enum ibv_qp_state)wire->state;
	info->datapath = (enum rbk_datapath)wire->datapath;
	info->access = wire->access;
	info->cap = qp_caps_from_wire(wire->caps);
	info->mtu = wire->mtu;
	info->initiator_depth = wire->initiator_depth;
	info->responder_depth = wire->responder_depth;
	info->peer_qpn = wire->peer_qpn;
	info->gid_index = wire->gid_index;
	info->traffic_class = wire->traffic_class;
	info->service_level = wire->service_level;
	info->ack_timeout = wire->ack_timeout;
	info->retry_count = wire->retry_count;
	info->rnr_retry = wire->rnr_retry;
	info->min_rnr_timer = wire->min_rnr_timer;
	copy_string(info->local, sizeof(info->local), wire->local);
	copy_string(info->peer, sizeof(info->peer), wire->peer);
	return 0;
}

/* After a failed change, since the state that it leaves depends on how far it got. */
static void refresh_state(struct qp *qp)
{
	if (!qp->object.dead)
		call_post(CALL(qp->object.session, QP_INFO, .on_reply = take_info),
			  REQUEST(QUERY_QP, query_qp, TARGET(qp->object.id)));
}

void qp_end_connecting(struct qp *qp, int result)
{
	if (result < 0)
		refresh_state(qp);
	else if (qp_state(qp) != IBV_QPS_ERR)
		qp_set_state(qp, IBV_QPS_RTS);
}

int qp_query(struct qp *qp, struct rbk_qp_info *info, struct error *error)
{
	struct call *call = CALL(qp->object.session, QP_INFO, .on_reply = take_info, .data = info);
	Rbk__Request *request = REQUEST(QUERY_QP, query_qp, TARGET(qp->object.id));
	int result = qp->object.dead ? 0 : call_run(call, request, error);

	if (!qp->object.dead)
		return result;
	*info = (struct rbk_qp_info){
		.id = qp->object.id,
		.state = IBV_QPS_ERR,
		.datapath = RBK_DATAPATH_RELAY,
		.cap = qp->cap,
	};
	return 0;
}

int rbk_qp_query(struct ibv_qp *qp, struct rbk_qp_info *info)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);
	struct rbk_qp_info known = { 0 };

	if (!session || qp_query(qp_of(qp), &known, &error) < 0 ||
	    api_write_info(info, &known, sizeof(known), &error) < 0)
		return api_fail(__func__, &error);
	return 0;
}

static int take_attributes(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	const Rbk__QpInfo *wire = reply->qp_info;

	if (!wire->attributes)
		return reply_malformed(&call->error, "lacks the QP's attributes");
	qp_attr_from_wire(call->data, wire->attributes);
	call->data = NULL;
	return take_info(call, reply, fds);
}

int rbk_qp_attributes(struct ibv_qp *qp, struct ibv_qp_attr *attr,
		      struct ibv_qp_init_attr *init_attr)
{
	struct error error;
	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);
	struct ibv_qp_attr known = { 0 };

	if (!session || api_require(attr, "attr", &error) < 0)
		return api_fail(__func__, &error);

	struct qp *self = qp_of(qp);
	/* A restart may end it during the call. It is then in the error state, as before one. */
	if (!self->object.dead &&
	    call_run(CALL(session, QP_INFO, .on_reply = take_attributes, .data = &known),
		     REQUEST(QUERY_QP, query_qp, TARGET(self->object.id)), &error) < 0 &&
	    !self->object.dead)
		return api_fail(__func__, &error);
	known.qp_state = known.cur_qp_state = qp_state(self);
	known.cap = self->cap;
	*attr = known;
	if (init_attr)
		*init_attr = (struct ibv_qp_init_attr){ qp->qp_context,	 qp->send_cq, qp->recv_cq,
							qp->srq,	 self->cap,   qp->qp_type,
							self->signal_all };
	return 0;
}

static bool has_outcome(const void *qp)
{
	return !((const struct qp *)qp)->attempts;
}

/* The peer's first message can overtake the daemon's answer, or the program has not read that. */
bool qp_is_connected_by_now(struct qp *qp)
{
	struct rbk_session *session = qp->object.session;
	struct rbk_qp_info info;
	struct error ignored;

	pthread_mutex_lock(&session->lock);
	/* An accept on iWARP does not wait for the peer, and only its end tells the state. */
	bool ends_soon = qp->accepts && qp->device->info.transport == RBK_TRANSPORT_IWARP;
	if (wait_for(session, has_outcome, qp,
		     ends_soon ? session_deadline(session) : deadline_after(0)) < 0)
		qp_query(qp, &info, &ignored);
	pthread_mutex_unlock(&session->lock);
	return qp_state(qp) >= IBV_QPS_RTS;
}

struct modification {
	struct call call;
	struct qp *qp;
	struct rbk_qp_faults *faults;
};

static void end_modification(struct call *call, const Rbk__Reply *reply)
{
	const struct modification *modification = container_of(call, struct modification, call);
	struct rbk_qp_faults *faults = modification->faults;

	if (call->result < 0)
		refresh_state(modification->qp);
	if (!reply || reply->body_case != RBK__REPLY__BODY_ERROR || !reply->error->faults)
		return;
	faults->bad_transition = reply->error->faults->bad_transition;
	faults->missing = (int)reply->error->faults->missing;
	faults->surplus = (int)reply->error->faults->surplus;
	faults->invalid = (int)reply->error->faults->invalid;
}

static int send_modification(struct qp *qp, const struct ibv_qp_attr *attr, int mask,
			     struct rbk_qp_faults *faults, struct error *error)
{
	struct modification modification = { *CALL(qp->object.session, QP_INFO,
						   .on_reply = take_info,
						   .on_done = end_modification),
					     qp, faults };
	Rbk__AddressVector vectors[2];
	Rbk__ModifyQp wire;

	if (!attr)
		return api_null("attr", error);
	qp_attr_to_wire(attr, mask, &wire, vectors);
	wire.qp = qp->object.id;
	return call_run(&modification.call, REQUEST(MODIFY_QP, modify_qp, &wire), error);
}

int qp_start_datagrams(struct qp *qp, struct error *error)
{
	struct rbk_qp_faults unused;

	if (send_modification(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, IBV_QP_STATE,
			      &unused, error) < 0)
		return error_result(error);
	return send_modification(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
				 IBV_QP_STATE | IBV_QP_SQ_PSN, &unused, error);
}

int rbk_qp_modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
		  struct rbk_qp_faults *faults)
{
	struct rbk_qp_faults found = { .state = IBV_QPS_UNKNOWN };
	struct error error;

	/* A structure that cannot be filled is refused before the QP changes. */
	if (faults && api_write_info(faults, &found, sizeof(found), &error) < 0)
		return api_fail(__func__, &error);

	ENTERED struct rbk_session *session = session_enter(qp, &qp_type, &error);
	if (!session)
		return api_fail(__func__, &error);

	int result = send_modification(qp_of(qp), attr, mask, &found, &error);
	found.state = qp_state(qp_of(qp));
	if (faults)
		api_write_info(faults, &found, sizeof(found), &error);
	return api_result(__func__, result, &error);
}
