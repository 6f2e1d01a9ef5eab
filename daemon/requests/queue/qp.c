/* The requests that make, describe and destroy QPs. */
#include "proto/qp.h"
#include "daemon/device/backend-wire.h"
#include "daemon/queue/gid-rules.h"
#include "daemon/queue/qp-info.h"
#include "daemon/queue/qp-state.h"
#include "daemon/requests/handlers.h"
#include "daemon/tenant/audit.h"
#include "proto/access.h"

static int find_parts(struct call *call)
{
	const Rbk__CreateQp *request = call->request->create_qp;
	struct qp_parts *parts = call->state;

	parts->type = request->type ? (enum ibv_qp_type)request->type : IBV_QPT_RC;
	parts->cap = qp_caps_from_wire(request->caps);
	/* As in verbs, these mean nothing then. */
	if (request->srq)
		parts->cap.max_recv_wr = parts->cap.max_recv_sge = 0;
	if (!(parts->send_cq = object_find(call, &cq_type, request->send_cq)) ||
	    !(parts->recv_cq = object_find(call, &cq_type, request->recv_cq)) ||
	    (request->srq && !(parts->srq = object_find(call, &srq_type, request->srq))))
		return error_result(&call->error);
	return 0;
}

static int check_type(struct call *call, const struct context *context, enum ibv_qp_type type)
{
	const Rbk__CreateQp *request = call->request->create_qp;
	struct error *error = &call->error;

	if (!qp_kind(type))
		return qp_refuse_type(type, error);
	if (context_check_feature(context, qp_kind(type)->feature, error) < 0)
		return error_result(error);
	if (type == IBV_QPT_UD ? request->access & ACCESS_REMOTE : request->qkey)
		return error_set(
			error, RBK_E_INVALID_ARGUMENT, type == IBV_QPT_UD ? "access" : "qkey",
			"a UD QP has a qkey, and the other types have remote rights; leave "
			"out what this %s QP lacks",
			qp_kind(type)->name);
	if (type != IBV_QPT_UD)
		return 0;
	if (peer_check_qkey(request->qkey, error) < 0)
		return error_result(error);
	return peer_check_any_sender(call->session, context->dev.device, error);
}

static int check_caps(const struct context *context, const struct qp_parts *parts,
		      struct error *error)
{
	const struct device *device = context->dev.device;
	const struct ibv_qp_cap *cap = &parts->cap;
	Rbk__DeviceLimits limits = context_limits(context);
	const struct {
		const char *field;
		uint32_t asked;
		uint32_t limit;
	} caps[] = {
		{ "send_depth", cap->max_send_wr, limits.max_queue_depth },
		{ "recv_depth", cap->max_recv_wr, limits.max_queue_depth },
		{ "send_sge", cap->max_send_sge, limits.max_sge },
		{ "recv_sge", cap->max_recv_sge, limits.max_sge },
		{ "max_inline", cap->max_inline_data, limits.max_inline },
	};

	for (size_t i = 0; i < ARRAY_SIZE(caps); i++)
		if (caps[i].asked > caps[i].limit)
			return error_limit(error, RBK_E_DEVICE_LIMIT, caps[i].field, caps[i].asked,
					   caps[i].limit, "%s is %u, and the limit on %s is %u",
					   caps[i].field, caps[i].asked, device->name,
					   caps[i].limit);

	uint32_t depth = context_max_send_depth(context, parts->type, cap);
	if (cap->max_send_wr > depth)
		return error_limit(
			error, RBK_E_DEVICE_LIMIT, "send_depth", cap->max_send_wr, depth,
			"send_depth is %u, and with %u SGEs and %u bytes inline the limit "
			"on %s is %u",
			cap->max_send_wr, cap->max_send_sge, cap->max_inline_data, device->name,
			depth);
	return 0;
}

static int check_create(struct call *call)
{
	const Rbk__CreateQp *request = call->request->create_qp;
	const struct qp_parts *parts = call->state;
	struct error *error = &call->error;

	if (find_parts(call) < 0)
		return error_result(error);
	if (parts->send_cq->object.device != parts->recv_cq->object.device)
		return error_set(
			error, RBK_E_INVALID_ARGUMENT, "recv_cq",
			"the two CQs are on different devices; make both on the QP's device");

	const struct context *context = object_context(&parts->send_cq->object);
	if (check_type(call, context, parts->type) < 0 ||
	    access_check_qp(request->access, error) < 0 ||
	    session_check_access(call->session, request->access & ACCESS_REMOTE, error) < 0 ||
	    device_check_access(context->dev.device, request->access, error) < 0)
		return error_result(error);
	return check_caps(context, parts, error);
}

static int await_pd(struct call *call)
{
	struct qp_parts *parts = call->state;

	if (find_parts(call) < 0 || session_pd_find(call, call->request->create_qp->pd,
						    parts->send_cq->object.device, &parts->pd) < 0)
		return error_result(&call->error);
	/* Its peer reaches the SRQ's buffers, and only the QP's PD is cleared for a peer. */
	if (parts->srq && parts->srq->pd != parts->pd)
		return error_set(&call->error, RBK_E_UNSUPPORTED, "srq",
				 "the QP and its SRQ are in different PDs; make both in one");
	return session_pd_prepare(call, parts->pd, NULL);
}

static int charge(struct call *call)
{
	const Rbk__CreateQp *request = call->request->create_qp;
	struct qp *qp = qp_new(call->state, 0, &call->error);

	if (!qp)
		return error_result(&call->error);
	qp->dev.signal_all = request->signal_all;
	if (!request->stay_in_reset) {
		qp->access = request->access & ACCESS_REMOTE;
		qp->peer.qkey = request->qkey;
	}
	call->object = qp;
	return STEP_NEXT;
}

static int create(struct call *call)
{
	return qp_create(call->object,
			 call->request->create_qp->stay_in_reset ? IBV_QPS_RESET : IBV_QPS_INIT,
			 &call->error);
}

static int reply_with_qp(struct call *call)
{
	struct qp *qp = call->object;
	CLEANUP(close_fd) int ring_fd = take_fd(&qp->dev.ring_fd);
	struct qp_message message;

	if (object_created(call) < 0)
		return error_result(&call->error);
	qp_index(qp);
	audit(call->session, call->session->domain, "qp-created", qp->object.id, NULL);

	Rbk__Qp *reply = qp_to_wire(&qp->dev, &message);
	reply->pd_handle = qp->dev.pd->handle;
	if (CALL_REPLY(call, ring_fd, QP, qp, reply) < 0)
		object_destroy(&qp->object, &call->pending);
	return STEP_LAST;
}

const struct handler create_qp_handler = {
	.steps = { STEP(check_create), STEP(await_pd), STEP(charge),
		   WORKER_STEP(create, reply_with_qp) },
	.state_size = sizeof(struct qp_parts),
};

static int query_state(struct call *call)
{
	struct qp *qp = qp_find(call, call->request->query_qp->id);

	if (!qp)
		return error_result(&call->error);
	qp_query_state(qp, &call->pending);
	return STEP_NEXT;
}

static int reply_with_info(struct call *call)
{
	struct qp *qp = qp_find(call, call->request->query_qp->id);

	if (qp)
		qp_reply_with_info(call, qp, IBV_QPS_UNKNOWN);
	return STEP_LAST;
}

const struct handler query_qp_handler = { .steps = { STEP(query_state), STEP(reply_with_info) } };

static int destroy(struct call *call)
{
	return object_find_and_destroy(call, &qp_type, call->request->destroy_qp->id);
}

const struct handler destroy_qp_handler = { .steps = { STEP(destroy) } };
