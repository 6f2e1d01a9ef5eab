/* rdma_cm ids. One session has both ends, so a fault may strike either. */
#include "tests/faults/sweep.h"

#define COMMAND_TO(target, OP, ...)                                                                \
	ASK(&trial->client, CM_COMMAND, cm_command,                                                \
	    MESSAGE(CmCommand, cm_command, .id = (target), .op = RBK__CM_COMMAND__OP__##OP,        \
		    .timeout_ms = 2 * WAIT_LIMIT_MS, __VA_ARGS__))
#define COMMAND(...) COMMAND_TO(trial->object, __VA_ARGS__)
#define IPV4(number, ...)                                                                          \
	MESSAGE(Address, address, .port = (number), .ip = { 4, (uint8_t[]){ __VA_ARGS__ } })
#define GROUP IPV4(0, 239, 255, 0, 1)

static uint64_t new_id(struct trial *trial, uint64_t request)
{
	const Rbk__Reply *reply = ASK(
		&trial->client, CREATE_CM_ID, create_cm_id,
		MESSAGE(CreateCmId, create_cm_id, .flags = trial->cm_flags, .request = request));

	return reply ? reply->cm_id->id : 0;
}

static void create_id(struct trial *trial)
{
	trial->object = new_id(trial, 0);
}

static void take_request(struct trial *trial)
{
	trial->peer_id = new_id(trial, trial->request);
}

static void with_id(struct trial *trial)
{
	with_device(trial);
	create_id(trial);
}

static void bind_id(struct trial *trial)
{
	COMMAND(BIND, .address = MESSAGE(Address, address));
}

static void with_bound_id(struct trial *trial)
{
	with_id(trial);
	bind_id(trial);
}

static void listen_on_id(struct trial *trial)
{
	ASK(&trial->client, LISTEN, listen,
	    MESSAGE(Listen, listen, .cm_id = trial->object, .address = MESSAGE(Address, address)));
}

static void destroy_id(struct trial *trial)
{
	ASK(&trial->client, DESTROY_CM_ID, destroy_cm_id, TARGET(trial->object));
}

/* NULL once the fault has shown itself. The event is not taken, so later ones may come first. */
static const Rbk__Event *await_event(struct trial *trial, Rbk__Event__Kind kind, uint64_t object,
				     enum rbk_cm_state state)
{
	struct party *party = &trial->client;

	for (size_t i = 0; !trial->exposed || !trial->error_count;) {
		if (i == party->inbox_count) {
			party_receive(party);
			continue;
		}

		const Rbk__Reply *reply = party->inbox[i++];
		if (!reply->id && reply->event->kind == kind && reply->event->object == object &&
		    (kind != RBK__EVENT__KIND__CM || reply->event->cm_id->state == state))
			return reply->event;
	}
	return NULL;
}

static bool await_state(struct trial *trial, uint64_t id, enum rbk_cm_state state)
{
	return await_event(trial, RBK__EVENT__KIND__CM, id, state);
}

static void resolve_id(struct trial *trial)
{
	if (COMMAND(RESOLVE, .address = IPV4(trial->port, 127, 0, 0, 1)))
		await_state(trial, trial->object, RBK_CM_RESOLVED);
}

static void with_resolved_id(struct trial *trial)
{
	with_listener_and_qps(trial);
	create_id(trial);
	resolve_id(trial);
}

static void resolve_route(struct trial *trial)
{
	if (COMMAND(RESOLVE_ROUTE))
		await_state(trial, trial->object, RBK_CM_ROUTED);
}

static void with_routed_id(struct trial *trial)
{
	with_resolved_id(trial);
	resolve_route(trial);
}

static uint32_t number_of(struct trial *trial, uint64_t qp)
{
	const Rbk__Reply *reply =
		ASK(&trial->client, LIST, list,
		    MESSAGE(List, list, .kind = RBK__LIST__KIND__QPS, .about = qp));

	return reply->listing->qps[0]->qpn;
}

static void ready_to_connect(struct trial *trial)
{
	with_routed_id(trial);
	trial->qpn = number_of(trial, trial->qp);
	trial->peer_qpn = number_of(trial, trial->peer_qp);
}

/* Up to the request's arrival at the listener. */
static void connect_id(struct trial *trial)
{
	const Rbk__Event *event = NULL;

	if (COMMAND(CONNECT, .param = MESSAGE(CmParam, cm_param, .qpn = trial->qpn)))
		event = await_event(trial, RBK__EVENT__KIND__CONNECT_REQUEST, trial->listener, 0);
	trial->request = event ? event->request : 0;
}

static void with_requested_id(struct trial *trial)
{
	ready_to_connect(trial);
	connect_id(trial);
	take_request(trial);
}

static void get_qp_attr(struct trial *trial)
{
	COMMAND_TO(trial->peer_id, QP_ATTR, .qp_state = IBV_QPS_RTR);
}

static void accept_id(struct trial *trial)
{
	if (!COMMAND_TO(trial->peer_id, ACCEPT,
			.param = MESSAGE(CmParam, cm_param, .qpn = trial->peer_qpn)))
		return;
	if (device_is_iwarp() || trial->cm_flags & RBK_CM_DATAGRAM)
		await_state(trial, trial->object, RBK_CM_ESTABLISHED);
	else if (!await_state(trial, trial->object, RBK_CM_RESPONDED) || !COMMAND(ESTABLISH))
		return;
	if (!(trial->cm_flags & RBK_CM_DATAGRAM))
		await_state(trial, trial->peer_id, RBK_CM_ESTABLISHED);
}

void with_connected_ids(struct trial *trial)
{
	with_requested_id(trial);
	accept_id(trial);
}

static void disconnect_id(struct trial *trial)
{
	if (COMMAND(DISCONNECT))
		await_state(trial, trial->peer_id, RBK_CM_ENDED);
}

static void with_taken_request(struct trial *trial)
{
	with_request(trial);
	take_request(trial);
}

static void reject_id(struct trial *trial)
{
	if (COMMAND_TO(trial->peer_id, REJECT))
		party_await_refusal(&trial->client, trial->connect_id, RBK_E_REJECTED);
}

static void with_datagram_request(struct trial *trial)
{
	trial->cm_flags = RBK_CM_DATAGRAM;
	with_requested_id(trial);
}

static void with_datagram_id(struct trial *trial)
{
	trial->cm_flags = RBK_CM_DATAGRAM;
	with_id(trial);
	resolve_id(trial);
}

static void join_group(struct trial *trial)
{
	if (COMMAND(JOIN, .address = GROUP, .send_only = true))
		await_event(trial, RBK__EVENT__KIND__CM_JOINED, trial->object, 0);
}

static void with_group(struct trial *trial)
{
	with_datagram_id(trial);
	join_group(trial);
}

static void leave_group(struct trial *trial)
{
	COMMAND(LEAVE, .address = GROUP);
}

const struct scenario id_scenarios[] = {
	{ "create_cm_id", KIND(CREATE_CM_ID), with_session, create_id },
	{ "create_cm_id for a request", KIND(CREATE_CM_ID), with_request, take_request, NULL,
	  SPENDS },
	{ "cm_command: bind", KIND(CM_COMMAND), with_id, bind_id, NULL, ON_DEVICE },
	{ "cm_command: resolve", KIND(CM_COMMAND), with_id, resolve_id, NULL, SPENDS },
	{ "cm_command: join", KIND(CM_COMMAND), with_datagram_id, join_group, NULL, WITH_UD },
	{ "destroy_cm_id", KIND(DESTROY_CM_ID), with_bound_id, destroy_id },
	{ "listen on an id", KIND(LISTEN), with_bound_id, listen_on_id, NULL, SPENDS | FULL_ONLY },
	{ "cm_command: resolve a route", KIND(CM_COMMAND), with_resolved_id, resolve_route, NULL,
	  SPENDS | FULL_ONLY },
	{ "cm_command: connect", KIND(CM_COMMAND), ready_to_connect, connect_id, NULL,
	  SPENDS | PEER_SUFFERS | FULL_ONLY },
	{ "cm_command: QP attributes", KIND(CM_COMMAND), with_requested_id, get_qp_attr, NULL,
	  FULL_ONLY },
	{ "cm_command: accept and establish", KIND(CM_COMMAND), with_requested_id, accept_id, NULL,
	  SPENDS | FULL_ONLY },
	{ "cm_command: accept a datagram id", KIND(CM_COMMAND), with_datagram_request, accept_id,
	  NULL, SPENDS | WITH_UD | FULL_ONLY },
	{ "cm_command: reject", KIND(CM_COMMAND), with_taken_request, reject_id, NULL, FULL_ONLY },
	{ "cm_command: disconnect", KIND(CM_COMMAND), with_connected_ids, disconnect_id, NULL,
	  FULL_ONLY },
	{ "cm_command: leave", KIND(CM_COMMAND), with_group, leave_group, NULL,
	  WITH_UD | FULL_ONLY },
	{ NULL },
};
