#include "lib/cm/pair.h"

#include <string.h>
#include <sys/random.h>

#include "lib/cm/listener.h"
#include "lib/device/device.h"

#define CONNECT_TIMEOUT_MS 10000

struct meeting {
	struct request_taker taker;
	struct qp *acceptor;
	/* Any process of this host can reach the listener. This tells our own request. */
	uint8_t token[16];
};

static int join_directly(struct rbk_session *session, struct qp *pair[2], struct error *error)
{
	struct call call = { .session = session, .expect = RBK__REPLY__BODY_DONE };
	Rbk__PairQps ids = RBK__PAIR_QPS__INIT;

	ids.a = pair[0]->object.id;
	ids.b = pair[1]->object.id;
	return transport_call(&call, REQUEST(PAIR_QPS, pair_qps, &ids), error);
}

/* It does not wait: if the accept fails, so does the connect. */
static bool accept_own(struct request_taker *taker, const Rbk__Event *request)
{
	struct meeting *meeting = container_of(taker, struct meeting, taker);
	struct call call = { .session = meeting->acceptor->object.session,
			     .expect = RBK__REPLY__BODY_CONNECTED };
	Rbk__Accept accept = RBK__ACCEPT__INIT;

	if (request->private_data.len < sizeof(meeting->token) ||
	    memcmp(request->private_data.data, meeting->token, sizeof(meeting->token)) != 0)
		return false;
	accept.request = request->request;
	accept.qp = meeting->acceptor->object.id;
	transport_chore(&call, REQUEST(ACCEPT, accept, &accept));
	return true;
}

static int connect_own(struct qp *qp, struct address *address, struct meeting *meeting,
		       struct error *error)
{
	struct call call = { .session = qp->object.session,
			     .expect = RBK__REPLY__BODY_CONNECTED,
			     .extra_ms = CONNECT_TIMEOUT_MS };
	Rbk__Connect connect = RBK__CONNECT__INIT;
	struct wire_address wire_address;

	ADDRESS_PUT(&connect, address, &wire_address);
	connect.qp = qp->object.id;
	connect.private_data = (ProtobufCBinaryData){ sizeof(meeting->token), meeting->token };
	connect.timeout_ms = CONNECT_TIMEOUT_MS;
	return transport_call(&call, REQUEST(CONNECT, connect, &connect), error);
}

static int join_by_listener(struct rbk_session *session, struct qp *pair[2], struct error *error)
{
	struct meeting meeting = { .taker.take = accept_own, .acceptor = pair[1] };
	struct address loopback = { .count = 1, .ips = { { 4, { 127, 0, 0, 1 }, 0 } } };

	if (getrandom(meeting.token, sizeof(meeting.token), 0) < 0)
		return error_system(error, errno, "draw a random number");

	struct rbk_listener *listener =
		listener_open_own(session, pair[0]->device, &loopback, &meeting.taker, error);
	if (!listener)
		return error_result(error);

	int result = connect_own(pair[0], &loopback, &meeting, error);
	transport_settle(session);
	listener_close_own(listener);
	return result;
}

int pair_join(struct rbk_session *session, struct qp *pair[2], struct error *error)
{
	/* On iWARP only the connection manager can connect a QP. */
	bool by_hand = pair[0]->device->info.transport != RBK_TRANSPORT_IWARP;
	int result = by_hand ? join_directly(session, pair, error) : 0;

	if (!by_hand || (result < 0 && error->code == RBK_E_UNSUPPORTED))
		result = join_by_listener(session, pair, error);
	for (size_t i = 0; i < 2 && result == 0; i++)
		qp_set_state(pair[i], IBV_QPS_RTS);
	return result;
}
