/* Listeners and connections. One session has both ends, so a fault may strike either. */
#include "tests/faults/sweep.h"

static void listen_everywhere(struct trial *trial)
{
	const Rbk__Reply *reply =
		ASK(&trial->client, LISTEN, listen,
		    MESSAGE(Listen, listen, .address = MESSAGE(Address, address)));

	if (!reply)
		return;
	trial->listener = reply->listener->id;
	trial->port = port_of(reply->listener->address);
}

static void with_listener(struct trial *trial)
{
	with_session(trial);
	listen_everywhere(trial);
}

static void with_listener_and_qps(struct trial *trial)
{
	with_qps(trial);
	listen_everywhere(trial);
}

/* Up to the request's arrival at the listener. */
static void begin_connecting(struct trial *trial)
{
	Rbk__Address *loopback = MESSAGE(Address, address, .port = trial->port,
					 .ip = { 4, (uint8_t[]){ 127, 0, 0, 1 } });

	/* On iWARP a rejection uses up the QP. */
	if (trial->connect_id && device_is_iwarp()) {
		ASK(&trial->client, DESTROY_QP, destroy_qp, TARGET(trial->qp));
		trial->qp = ask_for_qp(trial)->qp->id;
	}
	trial->connect_id =
		party_send(&trial->client,
			   REQUEST(CONNECT, connect,
				   MESSAGE(Connect, connect, .qp = trial->qp, .address = loopback,
					   .timeout_ms = 2 * WAIT_LIMIT_MS)),
			   -1);

	const Rbk__Reply *reply =
		party_await(&trial->client, trial->connect_id, RBK__EVENT__KIND__CONNECT_REQUEST);
	if (reply)
		trial->request = assert_reply((Rbk__Reply *)reply, EVENT)->event->request;
}

static void with_request(struct trial *trial)
{
	with_listener_and_qps(trial);
	begin_connecting(trial);
}

static void accept_request(struct trial *trial)
{
	ASK(&trial->client, ACCEPT, accept,
	    MESSAGE(Accept, accept, .request = trial->request, .qp = trial->peer_qp,
		    .timeout_ms = 2 * WAIT_LIMIT_MS));
	party_await(&trial->client, trial->connect_id, 0);
}

static void both_are_ready(struct trial *trial)
{
	assert_qp_state(trial, trial->qp, IBV_QPS_RTS);
	assert_qp_state(trial, trial->peer_qp, IBV_QPS_RTS);
}

static void connection_completes(struct trial *trial)
{
	accept_request(trial);
	both_are_ready(trial);
}

static void listener_is_reached(struct trial *trial)
{
	with_cq(trial);
	trial->qp = ask_for_qp(trial)->qp->id;
	begin_connecting(trial);
}

/* The peer is rejected even if the request fails. */
static void reject_request(struct trial *trial)
{
	ASK(&trial->client, REJECT, reject, MESSAGE(Reject, reject, .request = trial->request));
	party_await_refusal(&trial->client, trial->connect_id, RBK_E_REJECTED);
}

static void destroy_listener(struct trial *trial)
{
	if (ASK(&trial->client, DESTROY_LISTENER, destroy_listener, TARGET(trial->listener)) &&
	    trial->request)
		party_await_refusal(&trial->client, trial->connect_id, RBK_E_REJECTED);
}

static void with_connection(struct trial *trial)
{
	with_request(trial);
	accept_request(trial);
}

static void disconnect(struct trial *trial)
{
	if (ASK(&trial->client, DISCONNECT, disconnect, TARGET(trial->qp)))
		party_await(&trial->client, 0, RBK__EVENT__KIND__DISCONNECTED);
}

static void both_have_stopped(struct trial *trial)
{
	assert_qp_state(trial, trial->qp, IBV_QPS_ERR);
	assert_qp_state(trial, trial->peer_qp, IBV_QPS_ERR);
}

static void find_route(struct trial *trial)
{
	/* The first has no route, on any device. */
	Rbk__Address *nowhere =
		MESSAGE(Address, address, .ip = { 4, (uint8_t[]){ 203, 0, 113, 1 } });
	Rbk__Address *loopback =
		MESSAGE(Address, address, .ip = { 4, (uint8_t[]){ 127, 0, 0, 1 } });
	const Rbk__Reply *reply = ASK(&trial->client, FIND_ROUTE, find_route,
				      MESSAGE(FindRoute, find_route, .address = nowhere,
					      .n_more_addresses = 1, .more_addresses = &loopback));

	if (reply)
		assert_string_equal(reply->route->device, test_device());
}

#define COMMAND(OP, ...)                                                                           \
	ASK(&trial->client, CM_COMMAND, cm_command,                                                \
	    MESSAGE(CmCommand, cm_command, .id = trial->object, .op = RBK__CM_COMMAND__OP__##OP,   \
		    __VA_ARGS__))
#define IPV4(number, ...)                                                                          \
	MESSAGE(Address, address, .port = (number), .ip = { 4, (uint8_t[]){ __VA_ARGS__ } })

static void create_id_with(struct trial *trial, uint32_t flags)
{
	const Rbk__Reply *reply =
		ASK(&trial->client, CREATE_CM_ID, create_cm_id,
		    MESSAGE(CreateCmId, create_cm_id, .flags = flags, .request = trial->request));

	if (reply)
		trial->object = reply->cm_id->id;
}

static void create_id(struct trial *trial)
{
	create_id_with(trial, 0);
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

static void destroy_id(struct trial *trial)
{
	ASK(&trial->client, DESTROY_CM_ID, destroy_cm_id, TARGET(trial->object));
}

static void await_id(struct trial *trial, enum rbk_cm_state state)
{
	const Rbk__Reply *reply = party_await(&trial->client, 0, RBK__EVENT__KIND__CM);

	if (reply)
		assert_int_equal(reply->event->cm_id->state, state);
}

static void resolve_id(struct trial *trial)
{
	if (COMMAND(RESOLVE, .address = IPV4(trial->port, 127, 0, 0, 1)))
		await_id(trial, RBK_CM_RESOLVED);
}

static void with_datagram_id(struct trial *trial)
{
	with_device(trial);
	create_id_with(trial, RBK_CM_DATAGRAM);
	resolve_id(trial);
}

static void join_group(struct trial *trial)
{
	if (COMMAND(JOIN, .address = IPV4(0, 239, 255, 0, 1), .send_only = true))
		party_await(&trial->client, 0, RBK__EVENT__KIND__CM_JOINED);
}

const struct scenario connection_scenarios[] = {
	{ "find_route", KIND(FIND_ROUTE), with_device, find_route, NULL, ON_DEVICE },
	{ "listen", KIND(LISTEN), with_device, listen_everywhere, listener_is_reached, ON_DEVICE },
	{ "destroy_listener", KIND(DESTROY_LISTENER), with_listener, destroy_listener },
	{ "destroy_listener with a request waiting", KIND(DESTROY_LISTENER), with_request,
	  destroy_listener },
	{ "connect, and its arrival", KIND(CONNECT), with_listener_and_qps, begin_connecting,
	  connection_completes, ON_DEVICE | PEER_SUFFERS },
	{ "accept", KIND(ACCEPT), with_request, accept_request, both_are_ready,
	  ON_DEVICE | SPENDS },
	{ "reject", KIND(REJECT), with_request, reject_request, NULL, ON_DEVICE | SPENDS },
	{ "disconnect", KIND(DISCONNECT), with_connection, disconnect, both_have_stopped,
	  ON_DEVICE },
	{ "create_cm_id", KIND(CREATE_CM_ID), with_session, create_id },
	{ "create_cm_id for a request", KIND(CREATE_CM_ID), with_request, create_id, NULL, SPENDS },
	{ "cm_command: bind", KIND(CM_COMMAND), with_id, bind_id, NULL, ON_DEVICE },
	{ "cm_command: resolve", KIND(CM_COMMAND), with_id, resolve_id },
	{ "cm_command: join", KIND(CM_COMMAND), with_datagram_id, join_group },
	{ "destroy_cm_id", KIND(DESTROY_CM_ID), with_bound_id, destroy_id },
	{ NULL },
};
