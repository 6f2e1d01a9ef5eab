/* Following a queue pair's state, by asking the daemon and from its events. */
#include "lib/core/reply.h"
#include "lib/queue/datapath.h"
#include "proto/qp.h"

static void start_afresh(struct qp *qp)
{
	if (qp->device->datapath->reset_qp)
		qp->device->datapath->reset_qp(qp);
	failure_clear(qp);
}

static int take_info(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	const Rbk__QpInfo *wire = reply->qp_info;
	struct qp *qp = qp_find(call->session, wire->id);
	struct rbk_qp_info *info = call->data;

	(void)fds;
	if (wire->state > IBV_QPS_UNKNOWN)
		return reply_malformed(&call->error, "has a QP state that does not exist");
	/* No QP goes from RTS back to these: the answer is older than the news of the connection.
	 */
	bool outdated = qp && qp_state(qp) == IBV_QPS_RTS &&
			(wire->state == IBV_QPS_INIT || wire->state == IBV_QPS_RTR);
	if (qp && !outdated)
		qp_set_state(qp, (enum ibv_qp_state)wire->state);
	if (qp)
		qp->peer_disconnected = wire->peer_disconnected;
	if (qp && wire->state == IBV_QPS_ERR)
		failure_suspect(qp);
	if (qp && wire->state == IBV_QPS_RESET)
		start_afresh(qp);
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

static struct call query_call(struct rbk_session *session, struct rbk_qp_info *info)
{
	return (struct call){
		.session = session,
		.expect = RBK__REPLY__BODY_QP_INFO,
		.on_reply = take_info,
		.data = info,
	};
}

void qp_refresh_state(struct qp *qp)
{
	struct call call = query_call(qp->object.session, NULL);
	Rbk__Target target = RBK__TARGET__INIT;

	target.id = qp->object.id;
	if (!qp->object.dead)
		transport_chore(&call, REQUEST(QUERY_QP, query_qp, &target));
}

int qp_query(struct qp *qp, struct rbk_qp_info *info, struct error *error)
{
	struct call call = query_call(qp->object.session, info);
	Rbk__Target target = RBK__TARGET__INIT;

	target.id = qp->object.id;

	int result = qp->object.dead
			     ? 0
			     : transport_call(&call, REQUEST(QUERY_QP, query_qp, &target), error);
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

static int query(struct ibv_qp *qp, struct rbk_qp_info *wanted, struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(qp, OBJECT_QP, error);
	struct rbk_qp_info info = { 0 };

	if (!session || qp_query(qp_of(qp), &info, error) < 0)
		return -error->errnum;
	return api_write_info(wanted, &info, sizeof(info), error);
}

int rbk_qp_query(struct ibv_qp *qp, struct rbk_qp_info *info)
{
	struct error error;

	return api_result(__func__, query(qp, info, &error), &error);
}

struct modification {
	struct call call;
	struct qp *qp;
	struct rbk_qp_faults *faults;
};

static void take_faults(struct call *call, const Rbk__Error *wire)
{
	struct rbk_qp_faults *faults = container_of(call, struct modification, call)->faults;

	if (!wire->faults)
		return;
	faults->bad_transition = wire->faults->bad_transition;
	faults->missing = (int)wire->faults->missing;
	faults->surplus = (int)wire->faults->surplus;
	faults->invalid = (int)wire->faults->invalid;
}

static void end_modification(struct call *call)
{
	if (call->result < 0)
		qp_refresh_state(container_of(call, struct modification, call)->qp);
}

static int send_modification(struct qp *qp, const struct ibv_qp_attr *attr, int mask,
			     struct rbk_qp_faults *faults, struct error *error)
{
	struct modification modification = { query_call(qp->object.session, NULL), qp, faults };
	Rbk__AddressVector vectors[2];
	Rbk__ModifyQp wire;

	if (!attr)
		return api_null("attr", error);
	qp_attr_to_wire(attr, mask, &wire, vectors);
	wire.qp = qp->object.id;
	modification.call.on_error = take_faults;
	modification.call.on_done = end_modification;
	return transport_call(&modification.call, REQUEST(MODIFY_QP, modify_qp, &wire), error);
}

static int modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
		  struct rbk_qp_faults *wanted, struct error *error)
{
	struct rbk_qp_faults faults = { .state = IBV_QPS_UNKNOWN };

	/* A structure that cannot be filled is refused before the QP changes. */
	if (wanted && api_write_info(wanted, &faults, sizeof(faults), error) < 0)
		return -error->errnum;

	ENTERED struct rbk_session *session = session_enter(qp, OBJECT_QP, error);
	if (!session)
		return -error->errnum;

	int result = send_modification(qp_of(qp), attr, mask, &faults, error);
	faults.state = qp_state(qp_of(qp));
	if (wanted)
		api_write_info(wanted, &faults, sizeof(faults), error);
	return result;
}

int rbk_qp_modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
		  struct rbk_qp_faults *faults)
{
	struct error error;

	return api_result(__func__, modify(qp, attr, mask, faults, &error), &error);
}

void qp_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	bool failed = wire->kind == RBK__EVENT__KIND__QP_ERROR;
	struct qp *qp = qp_find(session, wire->object);

	if (!qp)
		return;
	qp_set_state(qp, IBV_QPS_ERR);
	failure_suspect(qp);

	struct event *event = event_new(failed ? RBK_EVENT_QP_ERROR : RBK_EVENT_DISCONNECTED, NULL);
	if (!event)
		return;
	event->public.qp = &qp->verbs;
	if (failed) {
		reply_read_error(&event->error, wire->error, RBK_E_DEVICE_FAILURE);
		event_set_error(event, "rbk_event_next");
	}
	events_push(session, event, &qp->object);
}
