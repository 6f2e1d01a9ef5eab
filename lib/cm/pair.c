/* Making two QPs of one session that are connected to each other. */
#include <string.h>
#include <sys/random.h>

#include "lib/cm/listener.h"
#include "lib/core/lifecycle.h"
#include "lib/queue/queues.h"

#define CONNECT_TIMEOUT_MS 10000

struct acceptor {
	struct request_handler handler;
	struct qp *qp;
	/* Any process of this host can reach the listener. This tells our own request. */
	uint8_t token[16];
};

/* It does not wait: if the accept fails, so does the connect. */
static bool accept_own(struct request_handler *handler, const Rbk__Event *request)
{
	const struct acceptor *acceptor = container_of(handler, struct acceptor, handler);
	const struct object *qp = &acceptor->qp->object;
	Rbk__Accept *accept = MESSAGE(Accept, accept, .request = request->request, .qp = qp->id);

	if (request->private_data.len < sizeof(acceptor->token) ||
	    memcmp(request->private_data.data, acceptor->token, sizeof(acceptor->token)) != 0)
		return false;
	call_post(CALL(qp->session, CONNECTED), REQUEST(ACCEPT, accept, accept));
	return true;
}

/* The first QP connects. */
static int join_by_listener(struct rbk_session *session, struct qp *pair[2], struct error *error)
{
	struct acceptor acceptor = { .handler.take = accept_own, .qp = pair[1] };
	struct address loopback = { .count = 1, .ips = { { 4, { 127, 0, 0, 1 }, 0 } } };
	struct rbk_listen_opts opts = { .device = pair[0]->device->info.name };
	Rbk__Connect connect = RBK__CONNECT__INIT;
	struct error ignored;

	if (getrandom(acceptor.token, sizeof(acceptor.token), 0) < 0)
		return error_system(error, errno, "draw a random number");

	struct rbk_listener *listener =
		listener_create(session, &loopback, &opts, &acceptor.handler, error);
	if (!listener)
		return error_result(error);

	const char *colon = strrchr(listener->address, ':');
	loopback.port = colon ? (uint16_t)strtoul(colon + 1, NULL, 10) : 0;
	ADDRESS_PUT(&connect, &loopback);
	connect.qp = pair[0]->object.id;
	connect.private_data = (ProtobufCBinaryData){ sizeof(acceptor.token), acceptor.token };
	connect.timeout_ms = CONNECT_TIMEOUT_MS;

	int result = call_run(CALL(session, CONNECTED, .extra_ms = CONNECT_TIMEOUT_MS),
			      REQUEST(CONNECT, connect, &connect), error);
	wait_for_background(session);
	object_end(&listener->object, &ignored);
	object_free(&listener->object);
	return result;
}

static int join(struct rbk_session *session, struct qp *pair[2], struct error *error)
{
	Rbk__PairQps *ids =
		MESSAGE(PairQps, pair_qps, .a = pair[0]->object.id, .b = pair[1]->object.id);
	/* On iWARP only the connection manager can connect a QP. */
	bool needs_cm = pair[0]->device->info.transport == RBK_TRANSPORT_IWARP;
	int result =
		needs_cm ? 0
			 : call_run(CALL(session, DONE), REQUEST(PAIR_QPS, pair_qps, ids), error);

	if (needs_cm || (result < 0 && error->code == RBK_E_UNSUPPORTED))
		result = join_by_listener(session, pair, error);
	for (size_t i = 0; i < 2 && result == 0; i++)
		qp_set_state(pair[i], IBV_QPS_RTS);
	return result;
}

int rbk_qp_pair(struct rbk_session *session, const struct rbk_qp_opts *opts, struct ibv_qp **a,
		struct ibv_qp **b)
{
	struct error error, ignored;
	ENTERED struct rbk_session *entered = session_enter(session, &session_type, &error);
	struct rbk_qp_opts options;
	struct qp *pair[2];

	if (!entered || qp_read_options(session, &options, opts, &error) < 0 ||
	    api_require(a, "a", &error) < 0 || api_require(b, "b", &error) < 0)
		return api_fail(__func__, &error);
	pair[0] = qp_create(session, options, &error);
	pair[1] = pair[0] ? qp_create(session, options, &error) : NULL;
	if (!pair[1] || join(session, pair, &error) < 0 || qp_check_alive(pair[0], &error) < 0) {
		for (size_t i = 0; i < ARRAY_SIZE(pair) && pair[i]; i++)
			qp_destroy(pair[i], &ignored);
		return api_fail(__func__, &error);
	}
	*a = &pair[0]->verbs;
	*b = &pair[1]->verbs;
	return 0;
}
