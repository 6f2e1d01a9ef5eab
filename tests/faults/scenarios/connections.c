/* Listeners and connections. One session has both ends, so a fault may strike either. */
#include "tests/faults/sweep.h"

static void listen_everywhere(struct trial *trial)
{
	const Rbk__Reply *reply = ASK(&trial->client, LISTEN, listen,
				      MESSAGE(Listen, listen, .cm_flags = trial->cm_flags,
					      .address = MESSAGE(Address, address)));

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

void with_listener_and_qps(struct trial *trial)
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

void with_request(struct trial *trial)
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
	{ NULL },
};
