/* The request that takes an rdma_cm id through its steps. */
#include "daemon/requests/cm/cm-command.h"

#include "daemon/requests/handlers.h"
#include "proto/access.h"
#include "proto/cm.h"

#define IN(state) (1U << RBK_CM_##state)
#define HAS_PEER_QP (IN(RESPONDED) | IN(REQUESTED) | IN(ACCEPTING) | IN(ESTABLISHED))

static int reply(struct call *call, const struct session_cm *cm, const struct ibv_qp_attr *attr,
		 int mask)
{
	struct cm_description description;

	return CALL_REPLY(call, -1, CM_ID, cm_id,
			  session_cm_describe(cm, attr, mask, &description));
}

static int refuse_state(struct call *call, const struct session_cm *cm, const char *action)
{
	return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "id", cm->state, 0,
			   "the rdma_cm id is in the state \"%s\", and so cannot %s; "
			   "rbk_cm_create(3) has the order of the calls",
			   cm_state_name(cm->state), action);
}

/* Like the kernel it offers every remote right, but for those that the QP could not be given. */
static int complete_init(const struct session_cm *cm, struct ibv_qp_attr *attr)
{
	const struct device *device = object_context(&cm->object)->dev.device;

	attr->port_num = device->port;
	attr->qkey = CM_DATAGRAM_QKEY;
	attr->qp_access_flags = ACCESS_REMOTE & device->limits.access &
				cm->object.session->domain->policy.allow_access;
	return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
	       (session_cm_is_datagram(cm) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
}

static int give_qp_attr(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	enum ibv_qp_state state = command->qp_state;
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask = 0;

	if (state != IBV_QPS_INIT && state != IBV_QPS_RTR && state != IBV_QPS_RTS)
		return error_limit(&call->error, RBK_E_INVALID_ARGUMENT, "state", state,
				   IBV_QPS_RTS, "the state is %u; ask for INIT, RTR or RTS", state);
	if (state != IBV_QPS_INIT && session_cm_is_datagram(cm))
		return reply(call, cm, &attr,
			     IBV_QP_STATE | (state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0));
	if (state != IBV_QPS_INIT && !(HAS_PEER_QP & 1U << cm->state))
		return refuse_state(call, cm, "tell how to reach a peer's QP");

	/* The kernel has no device for an id that stands for a loopback address, or is resolving.
	 */
	bool asks = cm->cm_id && cm->state != RBK_CM_RESOLVING && session_cm_is_on_device(cm);
	int result = asks ? cm->cm_id->ops->qp_attr(cm->cm_id, state, &attr, &mask) : 0;
	if (result == -EINVAL) {
		cm_explain(cm->cm_id, RBK_E_CONNECTION_LOST, &call->error);
		return error_result(&call->error);
	}
	if (result < 0)
		return device_error(&call->error, cm->cm_id->device, result,
				    "find a QP's attributes");
	if (mask & IBV_QP_AV) {
		cm->vector = attr.ah_attr;
		cm->has_vector = true;
	}
	return reply(call, cm, &attr, state == IBV_QPS_INIT ? complete_init(cm, &attr) : mask);
}

static const struct command {
	const char *action;
	unsigned int states; /* in which it is allowed */
	cm_command *run;
} commands[] = {
#define OP(name) [RBK__CM_COMMAND__OP__##name]
	OP(BIND) = { "be bound", IN(NEW), cm_command_bind },
	OP(RESOLVE) = { "resolve an address", IN(NEW) | IN(BOUND), cm_command_resolve },
	OP(RESOLVE_ROUTE) = { "resolve a route", IN(RESOLVED), cm_command_resolve_route },
	OP(CONNECT) = { "connect", IN(ROUTED), cm_command_connect },
	OP(ACCEPT) = { "accept", IN(REQUESTED), cm_command_accept },
	OP(REJECT) = { "reject", IN(REQUESTED) | IN(RESPONDED) | IN(ENDED), cm_command_reject },
	OP(ESTABLISH) = { "establish a connection", IN(RESPONDED), cm_command_establish },
	OP(DISCONNECT) = { "disconnect", IN(CONNECTING) | HAS_PEER_QP | IN(ENDED),
			   cm_command_disconnect },
	OP(QP_ATTR) = { "give a QP's attributes", ~IN(NEW), give_qp_attr },
	OP(JOIN) = { "join a group", IN(BOUND) | IN(RESOLVED), cm_command_join },
	OP(LEAVE) = { "leave a group", IN(BOUND) | IN(RESOLVED), cm_command_leave },
#undef OP
};

/* The id may change while a command waits, so the checks are repeated with it. */
static int run(struct call *call)
{
	const Rbk__CmCommand *request = call->request->cm_command;
	struct session_cm *cm = object_find(call, &session_cm_type, request->id);
	uint32_t op = request->op;

	if (!cm)
		return error_result(&call->error);
	if (op >= ARRAY_SIZE(commands) || !commands[op].run)
		return error_limit(&call->error, RBK_E_UNSUPPORTED, "op", op, 0,
				   "the daemon has no command %u for an rdma_cm id", op);
	if (!(commands[op].states & 1U << cm->state))
		return refuse_state(call, cm, commands[op].action);
	/* It goes into the record with the next change of state, which is this command's or none.
	 */
	cm->last_command = call->id;

	int result = commands[op].run(call, cm, request);
	if (result)
		cm->last_command = 0;
	return result || call->replied ? result : reply(call, cm, NULL, 0);
}

static bool answer_replay(struct call *call)
{
	const Rbk__CmCommand *request = call->request->cm_command;
	struct session_cm *cm = registry_find(&session_cms, request->id);

	if (!cm || cm->object.session != call->session || cm->last_command != call->id ||
	    request->op == RBK__CM_COMMAND__OP__QP_ATTR)
		return false;
	reply(call, cm, NULL, 0);
	return true;
}

const struct handler cm_command_handler = { .steps = { STEP(run) },
					    .answer_replay = answer_replay };
