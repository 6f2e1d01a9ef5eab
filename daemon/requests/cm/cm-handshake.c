/* The commands that make, refuse and end the connection of an rdma_cm id. */
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-state.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/cm/cm-command.h"
#include "proto/cm.h"

#define RETRIES_MAX 7

/*
 * A peer's kernel ends any older connection that has the same QP number, and on iWARP this host's
 * connects the QP itself. So the number must not be another's. It may return STEP_REPEAT.
 */
static int check_qp(struct call *call, const struct session_cm *cm, uint32_t qpn,
		    struct qp **borrowed)
{
	bool is_iwarp = cm->cm_id->device->transport == TRANSPORT_IWARP;
	struct qp *qp;

	HASH_FIND(hh, object_context(&cm->object)->qps_by_number, &qpn, sizeof(qpn), qp);
	if (!qp || (is_iwarp && qp->object.session != call->session))
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "qpn", qpn, 0,
				   "the %s has no QP with the number %u on %s; give the qp_num of "
				   "one that it has",
				   is_iwarp ? "session" : "domain", qpn, cm->object.device->name);
	if (!is_iwarp)
		return 0;
	if (qp_check_unconnected(qp, &call->error) < 0)
		return error_result(&call->error);
	*borrowed = qp;
	return unheld_await_none(call, qp->pd->pd, &qp->pd_peer, qp->access, false);
}

/* For a connect or an accept. It gives a QP only on iWARP, and may return STEP_REPEAT. */
static int read_param(struct call *call, const struct session_cm *cm, struct cm_param *param,
		      struct qp **qp)
{
	const Rbk__CmCommand *command = call->request->cm_command;
	struct rbk_cm_param asked = cm_param_from_wire(command->param);
	uint32_t depth = MAX(asked.initiator_depth, asked.responder_depth);
	uint32_t limit = cm->cm_id->device->limits.max_read_depth;

	*qp = NULL;
	*param = (struct cm_param){
		.qpn = asked.qpn,
		.initiator_depth = asked.initiator_depth,
		.responder_depth = asked.responder_depth,
		.retry_count = MIN(asked.retry_count, RETRIES_MAX),
		.rnr_retry = MIN(asked.rnr_retry, RETRIES_MAX),
		.flow_control = !!asked.flow_control,
		.srq = !!asked.srq,
		.data = private_data_from_wire(&command->private_data),
	};
	if (session_cm_is_datagram(cm))
		return 0;
	if (depth > limit)
		return error_limit(
			&call->error, RBK_E_DEVICE_LIMIT,
			depth == asked.initiator_depth ? "initiator_depth" : "responder_depth",
			depth, limit, "a read depth is %u, and must be from 0 to %u", depth, limit);
	return check_qp(call, cm, asked.qpn, qp);
}

/* The connection manager refuses to go on once the peer has given up. */
static int fail_handshake(struct call *call, struct session_cm *cm, int result)
{
	if (result == -EINVAL || result == -ECONNABORTED || result == -ECONNRESET ||
	    result == -EPIPE)
		cm_explain(cm->cm_id, RBK_E_CONNECTION_LOST, &call->error);
	else
		device_error(&call->error, cm->cm_id->device, result, "connect");
	return cm_command_give_up(call, cm);
}

int cm_command_connect(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	bool is_datagram = session_cm_is_datagram(cm);
	struct cm_event refusal = { .type = CM_FAILED };
	struct cm_id *id = cm->cm_id;
	struct cm_param param;
	struct qp *qp;

	if (private_data_check(&command->private_data,
			       is_datagram ? RBK_DATAGRAM_CONNECT_DATA_MAX : RBK_CONNECT_DATA_MAX,
			       "a connection request", &call->error) < 0)
		return error_result(&call->error);

	int result = read_param(call, cm, &param, &qp);
	if (result)
		return result;
	if (peer_check_connect(call->session, id->device, &cm->target, is_datagram, &cm->sent,
			       &refusal.error) < 0) {
		/* That is an answer of the peer's host, and comes as such. */
		if (refusal.error.code == RBK_E_NO_LISTENER) {
			session_cm_handle(cm, &refusal);
			return 0;
		}
		call->error = refusal.error;
		return error_result(&call->error);
	}
	result = sent_request_add(&cm->sent, id, &param);
	if (result == 0)
		result = id->ops->connect(id, &param, qp ? &qp->object.work : NULL);
	if (result < 0)
		return fail_handshake(call, cm, result);
	if (qp)
		session_cm_borrow(cm, qp);
	cm->qpn = param.qpn;
	cm->sent.stage = id->device->transport == TRANSPORT_IWARP ? SENT_LEAVING : SENT_WAITING;
	session_cm_enter(cm, RBK_CM_CONNECTING);
	return 0;
}

int cm_command_accept(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	bool is_datagram = session_cm_is_datagram(cm);
	struct cm_param param;
	struct qp *qp;

	if (private_data_check(&command->private_data,
			       is_datagram ? RBK_DATAGRAM_ANSWER_DATA_MAX : RBK_ACCEPT_DATA_MAX,
			       "an accept", &call->error) < 0)
		return error_result(&call->error);

	int result = read_param(call, cm, &param, &qp);
	if (result)
		return result;
	result = cm->cm_id->ops->accept(cm->cm_id, &param);
	if (result < 0)
		return fail_handshake(call, cm, result);
	if (qp)
		session_cm_borrow(cm, qp);
	cm->qpn = param.qpn;
	session_cm_enter(cm, is_datagram ? RBK_CM_ESTABLISHED : RBK_CM_ACCEPTING);
	return 0;
}

int cm_command_reject(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	const ProtobufCBinaryData *data = &command->private_data;

	if (private_data_check(data,
			       session_cm_is_datagram(cm) ? RBK_DATAGRAM_ANSWER_DATA_MAX
							  : RBK_REJECT_DATA_MAX,
			       "a reject", &call->error) < 0)
		return error_result(&call->error);
	if (cm->cm_id)
		cm->cm_id->ops->reject(cm->cm_id, data->data, data->len);
	session_cm_end(cm);
	return 0;
}

int cm_command_establish(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	int result = cm->cm_id->ops->establish(cm->cm_id);

	if (result < 0)
		return fail_handshake(call, cm, result);
	session_cm_enter(cm, RBK_CM_ESTABLISHED);
	return 0;
}

int cm_command_disconnect(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	if (cm->state != RBK_CM_ENDED)
		session_cm_handle(cm, &(struct cm_event){ .type = CM_DISCONNECTED });
	return 0;
}
