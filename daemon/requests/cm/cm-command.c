/* The request that takes an rdma_cm id through its steps. */
#include "daemon/base/loop.h"
#include "daemon/queue/gid-rules.h"
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-state.h"
#include "daemon/queue/session-cm.h"
#include "daemon/region/unheld.h"
#include "daemon/requests/handlers.h"
#include "proto/access.h"
#include "proto/cm.h"

#define DEFAULT_TIMEOUT_MS 10000
#define RETRIES_MAX 7
#define GROUPS_MAX 1024 /* of one id */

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

/* For a step that has failed, and has left the id of no more use. */
static int give_up(struct call *call, struct session_cm *cm)
{
	session_cm_end(cm);
	return error_result(&call->error);
}

static uint32_t timeout_of(const Rbk__CmCommand *command)
{
	return command->timeout_ms ? MIN(command->timeout_ms, RESOLVE_TIMEOUT_MAX_MS)
				   : DEFAULT_TIMEOUT_MS;
}

/* A port that is held cannot be listened on by others, so listen-ports limits this too. */
static int bind_port(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	const struct domain *domain = call->session->domain;
	struct session_device *device;
	union netaddr address;

	if (netaddr_from_wire(&address, command->address, &call->error) < 0 ||
	    (netaddr_port(&address) && policy_check_port(&domain->policy, domain->name,
							 netaddr_port(&address), &call->error) < 0))
		return error_result(&call->error);

	int result = routing_obtain_owner(call, "", &address, &device);
	return result ? result : session_cm_bind(cm, device, &address, &call->error);
}

/* A group is held to the same rule as when a QP is attached to it, or sends to it. */
static int check_peer(struct call *call, const struct device *device, const union netaddr *peer)
{
	struct in6_addr address = netaddr_to_ipv6(peer);
	union ibv_gid gid;

	if (!netaddr_is_multicast(peer))
		return peer_check_target(call->session, device, peer, &call->error);
	memcpy(&gid, &address, sizeof(gid));
	return peer_check_destination(call->session, device, &gid, &call->error);
}

static int obtain_device(struct call *call, const struct cm_target *target,
			 struct session_device **device)
{
	const union netaddr *source = &target->source;
	struct route_choice choice;

	if (source->any.sa_family && !netaddr_means_this_host(source))
		return routing_obtain_owner(call, "", source, device);
	if (cm_target_is_group(target))
		return session_device_obtain(call, "", device);
	if (routing_choose(&choice, call->session, &target->peer, &call->error) < 0)
		return error_result(&call->error);
	return session_device_obtain(call, session_device_name(call->session, choice.device),
				     device);
}

static int resolve(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	struct domain *domain = call->session->domain;
	struct cm_workers workers = { &domain->path_queue, &domain->tcp_queue, &cm->serial_queue };
	struct cm_target target = { .source = cm->local,
				    .flags = cm->flags,
				    .timeout_ms = timeout_of(command) };
	struct session_device *own;
	struct cm_id *id;

	if (netaddr_from_wire(&target.peer, command->address, &call->error) < 0)
		return error_result(&call->error);
	if (cm->state == RBK_CM_NEW && command->source) {
		if (netaddr_from_wire(&target.source, command->source, &call->error) < 0)
			return error_result(&call->error);
		if (netaddr_port(&target.source))
			return error_set(&call->error, RBK_E_BAD_ADDRESS, "source",
					 "the source has a port; bind the id to it first");
	}

	int result = obtain_device(call, &target, &own);
	if (result)
		return result;

	struct device *device = own->context->dev.device;
	if (check_peer(call, device, &target.peer) < 0 ||
	    session_cm_limit_time(cm, target.timeout_ms, &call->error) < 0)
		return error_result(&call->error);
	if (cm->state == RBK_CM_BOUND)
		session_cm_unbind(cm);
	if (device->cm->resolve(device, &target, &workers, &id, &call->error) < 0) {
		loop_cancel(&cm->timer);
		return cm->state == RBK_CM_BOUND ? give_up(call, cm) : error_result(&call->error);
	}
	cm->target = target.peer;
	session_cm_take(cm, own, id);
	session_cm_enter(cm, RBK_CM_RESOLVING);
	return 0;
}

static int resolve_route(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	struct cm_id *id = cm->cm_id;
	struct conn_options options;

	if (cm->group_count || netaddr_is_multicast(&cm->target))
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "id",
				 "the rdma_cm id is for multicast, and cannot connect; join the "
				 "group, or connect with another id");
	if (conn_options_from_wire(&options, command->tuning, id->device, &call->error) < 0 ||
	    session_cm_limit_time(cm, timeout_of(command), &call->error) < 0)
		return error_result(&call->error);

	bool sets_timeout = command->tuning && command->tuning->ack_timeout;
	int result = id->ops->resolve_route(
		id,
		&(struct cm_route_options){ timeout_of(command), options.traffic_class,
					    sets_timeout ? options.ack_timeout : OPTION_UNSET });
	if (result < 0) {
		loop_cancel(&cm->timer);
		return device_error(&call->error, id->device, result, "find a route");
	}
	session_cm_enter(cm, RBK_CM_ROUTING);
	return 0;
}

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
	return give_up(call, cm);
}

static int send_request(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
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

static int send_accept(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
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

static int reject(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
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

static int establish(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	int result = cm->cm_id->ops->establish(cm->cm_id);

	if (result < 0)
		return fail_handshake(call, cm, result);
	session_cm_enter(cm, RBK_CM_ESTABLISHED);
	return 0;
}

static int disconnect(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	if (cm->state != RBK_CM_ENDED)
		session_cm_handle(cm, &(struct cm_event){ .type = CM_DISCONNECTED });
	return 0;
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

static struct cm_group *find_group(struct session_cm *cm, const union netaddr *address)
{
	list_for_each(struct cm_group, group, &cm->groups, link)
		if (netaddr_same_host(&group->address, address))
			return group;
	return NULL;
}

static int check_join(struct call *call, struct session_cm *cm, const union netaddr *address)
{
	if (!session_cm_is_datagram(cm) || !session_cm_is_on_device(cm))
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "id",
				 "only a datagram id that is on a device can join a group; make "
				 "one with RBK_CM_DATAGRAM, and resolve the group's address");
	if (!netaddr_is_multicast(address))
		return error_set(&call->error, RBK_E_BAD_ADDRESS, "group",
				 "%s is not a multicast address",
				 netaddr_format_host(address).text);
	if (find_group(cm, address))
		return error_set(&call->error, RBK_E_PORT_IN_USE, "group",
				 "the rdma_cm id has joined %s already; leave it first",
				 netaddr_format_host(address).text);
	if (cm->group_count >= GROUPS_MAX)
		return error_limit(
			&call->error, RBK_E_DEVICE_LIMIT, "group", GROUPS_MAX + 1, GROUPS_MAX,
			"an rdma_cm id can be in %d groups; join with another", GROUPS_MAX);
	return check_peer(call, cm->cm_id->device, address);
}

static int join(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	struct cm_event joined = { .type = CM_JOINED };
	union netaddr address;

	if (netaddr_from_wire(&address, command->address, &call->error) < 0 ||
	    check_join(call, cm, &address) < 0)
		return error_result(&call->error);

	struct cm_group *group = NEW_CHARGED(struct cm_group, call->session->domain,
					     COST([RESOURCE_CM_IDS] = 1), &call->error);
	if (!group)
		return error_result(&call->error);
	group->address = address;
	joined.group = &group->address;

	int result = cm->cm_id->ops->join(cm->cm_id, &group->address, command->send_only, &joined);
	if (result < 0 && result != -EINPROGRESS) {
		charge_refund(&group->charge);
		free(group);
		return device_error(&call->error, cm->cm_id->device, result,
				    "join a multicast group");
	}
	list_append(&cm->groups, &group->link);
	cm->group_count++;
	if (result == 0)
		session_cm_handle(cm, &joined);
	session_cm_enter(cm, cm->state);
	return 0;
}

static int leave(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	union netaddr address;

	if (netaddr_from_wire(&address, command->address, &call->error) < 0)
		return error_result(&call->error);

	struct cm_group *group = find_group(cm, &address);
	if (!group)
		return error_set(&call->error, RBK_E_BAD_ADDRESS, "group",
				 "the rdma_cm id has not joined %s; give a group that it has",
				 netaddr_format_host(&address).text);
	session_cm_leave(cm, group);
	session_cm_enter(cm, cm->state);
	return 0;
}

static const struct command {
	const char *action;
	unsigned int states; /* in which it is allowed */
	int (*run)(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command);
} commands[] = {
#define OP(name) [RBK__CM_COMMAND__OP__##name]
	OP(BIND) = { "be bound", IN(NEW), bind_port },
	OP(RESOLVE) = { "resolve an address", IN(NEW) | IN(BOUND), resolve },
	OP(RESOLVE_ROUTE) = { "resolve a route", IN(RESOLVED), resolve_route },
	OP(CONNECT) = { "connect", IN(ROUTED), send_request },
	OP(ACCEPT) = { "accept", IN(REQUESTED), send_accept },
	OP(REJECT) = { "reject", IN(REQUESTED) | IN(RESPONDED) | IN(ENDED), reject },
	OP(ESTABLISH) = { "establish a connection", IN(RESPONDED), establish },
	OP(DISCONNECT) = { "disconnect", IN(CONNECTING) | HAS_PEER_QP | IN(ENDED), disconnect },
	OP(QP_ATTR) = { "give a QP's attributes", ~IN(NEW), give_qp_attr },
	OP(JOIN) = { "join a group", IN(BOUND) | IN(RESOLVED), join },
	OP(LEAVE) = { "leave a group", IN(BOUND) | IN(RESOLVED), leave },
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
