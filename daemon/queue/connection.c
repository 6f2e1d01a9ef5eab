#include "daemon/queue/connection.h"

#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/queue/connection-state.h"
#include "daemon/queue/qp-info.h"
#include "daemon/queue/request.h"
#include "daemon/queue/save.h"
#include "daemon/record/store.h"

#define DEFAULT_TIMEOUT_MS 10000

static void destroy_link(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, close_job);

	if (connection->link)
		connection->link->ops->destroy(connection->link);
}

static void connection_free(struct connection *connection)
{
	loop_cancel(&connection->timer);
	dialer_unlist(&connection->dialer);
	charge_refund(&connection->charge);
	free(connection->dialing);
	free(connection);
}

static void link_destroyed(struct job *job)
{
	connection_free(container_of(job, struct connection, close_job));
}

/* A QP that rdma_cm does not own stays in RTS after a disconnect, unless it is moved. */
static void fail_qp(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, close_job);

	if (connection->qp_moved)
		qp_fail(connection->qp);
}

static void qp_failed(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, close_job);
	struct call *call = connection->call;
	struct qp *qp = connection->qp;

	qp->connection = NULL;
	qp->connecting = false;
	if (call) {
		Rbk__Error wire;

		error_to_wire(&call->error, call->operation, &wire);
		wire.private_data = (ProtobufCBinaryData){ connection->peer_data.length,
							   connection->peer_data.bytes };
		call_refuse(call, &wire);
		counter_done(&call->pending);
	} else if (connection->tell_client && qp_is_live(qp)) {
		session_notify(qp->session, RBK__EVENT__KIND__DISCONNECTED, qp->dev.id, NULL);
	}
	save_qp(qp);
	if (connection->stored)
		store_remove(connection->link->fd);
	counter_done(&qp->users);
	job_submit(job, &connection->charge.domain->work_queue, &connection->link_serial_queue,
		   destroy_link, link_destroyed);
}

void connection_close(struct connection *connection, const struct error *error)
{
	struct qp *qp = connection->qp;

	if (connection->closing)
		return;
	connection->closing = true;
	dialing_advance(connection, DIALER_SPENT);
	loop_cancel(&connection->timer);
	if (connection->call) {
		connection->call->error = *error;
		if (connection->accepting)
			connection->link->ops->reject(connection->link, NULL, 0);
	}
	if (connection->link)
		connection->link->ops->stop(connection->link);
	counter_add(&qp->users);
	job_submit(&connection->close_job, &qp->session->domain->destroy_queue, &qp->serial_queue,
		   fail_qp, qp_failed);
}

void connection_cancel(struct connection *connection)
{
	struct error error;

	if (!connection)
		return;
	error_set(&error, RBK_E_CANCELLED, NULL,
		  "the QP was disconnected or destroyed while it was connecting");
	connection_close(connection, &error);
}

/* Takes the negative errno of a step of the handshake. */
static void check_step(struct connection *connection, int result)
{
	struct error error;

	if (result == 0)
		return;
	/* The connection manager refuses a step once the peer has given up. */
	if (result == -EINVAL || result == -ECONNABORTED || result == -ECONNRESET ||
	    result == -EPIPE)
		error_set(&error, RBK_E_CONNECTION_LOST, NULL, "%s gave up connecting",
			  netaddr_format(&connection->link->peer).text);
	else
		device_error(&error, qp_device(connection->qp), result, "connect");
	connection_close(connection, &error);
}

const struct rbk_private_data *connection_peer_data(const struct connection *connection)
{
	return connection && !connection->call ? &connection->peer_data : NULL;
}

void connection_reply(struct call *call, const struct rbk_private_data *peer_data)
{
	Rbk__Connected reply = RBK__CONNECTED__INIT;

	if (peer_data)
		reply.private_data =
			(ProtobufCBinaryData){ peer_data->length, (uint8_t *)peer_data->bytes };
	CALL_REPLY(call, -1, CONNECTED, connected, &reply);
}

static void established(struct connection *connection, const struct cm_offer *agreed)
{
	struct call *call = connection->call;
	struct qp *qp = connection->qp;

	if (!call)
		return;
	loop_cancel(&connection->timer);
	connection->call = NULL;
	dialer_unlist(&connection->dialer);
	free(connection->dialing);
	connection->dialing = NULL;
	connection->qp_moved = true;
	qp_note_path(qp, &connection->path);
	qp->peer.local = connection->link->local;
	qp->peer.address = connection->link->peer;
	if (!connection->path.rts_mask)
		qp_note_connection(qp, agreed->initiator_depth, agreed->responder_depth);
	qp->connecting = false;
	qp->last_move = call->id;
	connection->stored = qp->slot && connection->link->fd >= 0 &&
			     store_put(STORE_LINK, qp->dev.id, connection->link->fd);
	save_qp(qp);
	connection_reply(call, &connection->peer_data);
	counter_done(&call->pending);
}

static void follow_path(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, path_job);
	struct qp *qp = connection->qp;
	int result =
		connection->init_mask ? qp_modify(qp, &connection->init, connection->init_mask) : 0;

	if (result < 0)
		device_error(&connection->path_error, qp_device(qp), result,
			     "set a QP's partition");
	else
		qp_follow_path(qp, &connection->path, &connection->path_error);
}

static void path_followed(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, path_job);
	struct cm_link *link = connection->link;

	if (connection->closing)
		return;
	if (connection->path_error.code != RBK_OK) {
		connection_close(connection, &connection->path_error);
	} else if (connection->accepting) {
		check_step(connection, link->ops->accept(link, &connection->offer));
	} else {
		check_step(connection, link->ops->establish(link));
		if (!connection->closing)
			established(connection, &connection->offer);
	}
}

static void agree_on_depths(struct connection *connection, const struct cm_offer *peer)
{
	struct cm_offer *own = &connection->offer;

	own->initiator_depth = MIN(own->initiator_depth, peer->initiator_depth);
	own->responder_depth = MIN(own->responder_depth, peer->responder_depth);
	connection->peer_data = peer->data;
}

static void ready_qp(struct connection *connection, const struct cm_offer *peer)
{
	struct cm_link *link = connection->link;
	struct path *path = &connection->path;
	struct qp *qp = connection->qp;

	agree_on_depths(connection, peer);
	path->rtr.qp_state = IBV_QPS_RTR;
	path->rts.qp_state = IBV_QPS_RTS;
	/* The QP is in INIT already, but only now is its partition known. */
	connection->init.qp_state = IBV_QPS_INIT;
	int result = link->ops->qp_attr(link, &connection->init, &connection->init_mask);
	if (result == 0)
		result = link->ops->qp_attr(link, &path->rtr, &path->rtr_mask);
	if (result == 0)
		result = link->ops->qp_attr(link, &path->rts, &path->rts_mask);
	if (result < 0) {
		check_step(connection, result);
		return;
	}

	/* rdma_cm proposes every remote right. The QP keeps those that it was created with. */
	connection->init_mask &= ~IBV_QP_ACCESS_FLAGS;
	path->rtr_mask &= ~IBV_QP_ACCESS_FLAGS;
	path->rts_mask &= ~IBV_QP_ACCESS_FLAGS;
	path->rtr.max_dest_rd_atomic = connection->offer.responder_depth;
	path->rts.max_rd_atomic = connection->offer.initiator_depth;
	path_tune(path, &connection->tuning);
	connection->qp_moved = true;
	job_submit(&connection->path_job, session_work_queue(qp->session), &qp->serial_queue,
		   follow_path, path_followed);
}

static void on_link_event(void *owner, const struct cm_event *event)
{
	struct connection *connection = owner;
	struct cm_link *link = connection->link;
	struct error error = event->error;

	switch (event->type) {
	case CM_RESOLVED:
		check_step(connection, dialing_send(connection));
		break;
	case CM_SENT:
		dialing_advance(connection, DIALER_SENT);
		break;
	case CM_RESPONSE:
		if (!connection->qp_moved)
			ready_qp(connection, &event->offer);
		break;
	case CM_ESTABLISHED:
		/* On iWARP this is the first that the connecting side hears of its peer. */
		if (!connection->qp_moved)
			connection->peer_data = event->offer.data;
		established(connection, &event->offer);
		break;
	case CM_DISCONNECTED:
		connection->qp->peer.disconnected = !connection->call;
		error_set(&error, RBK_E_CONNECTION_LOST, NULL, "%s disconnected",
			  netaddr_format(&link->peer).text);
		/* fall through */
	default:
		connection->peer_data = event->offer.data;
		connection->tell_client = true;
		dialing_fail(connection, &error);
	}
}

static void on_timeout(int fd, short what, void *argument)
{
	struct connection *connection = argument;
	struct error error;

	/* An address that has answered gets more than its share. */
	if (connection->qp_moved && connection_time_left_ms(connection) &&
	    loop_timer_restart(connection->timer, connection_time_left_ms(connection)) == 0)
		return;
	if (!connection->link) {
		dialing_give_up(connection);
		return;
	}
	error_limit(&error, RBK_E_NO_ANSWER, "timeout_ms", connection->timeout_ms, 0,
		    "%s did not answer within %u ms", netaddr_format(&connection->link->peer).text,
		    connection->timeout_ms);
	dialing_fail(connection, &error);
}

/* It has no link yet. NULL, with the call's error filled, if refused. */
static struct connection *connection_new(struct call *call, const struct connection_terms *terms)
{
	const ProtobufCBinaryData *data = terms->private_data;
	const struct tuning *tuning = &terms->tuning;
	struct connection *connection = calloc(1, sizeof(*connection));

	if (connection) {
		connection->timeout_ms = terms->timeout_ms ? terms->timeout_ms : DEFAULT_TIMEOUT_MS;
		connection->deadline_ms = monotonic_ms() + connection->timeout_ms;
		serial_queue_init(&connection->link_serial_queue);
		connection->timer = loop_timer(connection->timeout_ms, on_timeout, connection);
	}
	if (!connection || !connection->timer) {
		free(connection);
		error_no_memory(&call->error);
		return NULL;
	}
	if (charge_take(&connection->charge, call->session->domain, COST([RESOURCE_FDS] = 1),
			&call->error) < 0) {
		connection_free(connection);
		return NULL;
	}
	connection->qp = terms->qp;
	connection->tuning = *tuning;
	connection->offer = (struct cm_offer){
		.qpn = terms->qp->dev.qpn,
		.initiator_depth = (uint8_t)tuning->initiator_depth,
		.responder_depth = (uint8_t)tuning->responder_depth,
		.retry_count = (uint8_t)tuning->retry_count,
		.rnr_retry = (uint8_t)tuning->rnr_retry,
		.data.length = (uint32_t)data->len,
	};
	if (data->len)
		memcpy(connection->offer.data.bytes, data->data, data->len);
	return connection;
}

void connection_take_link(struct connection *connection, struct cm_link *link)
{
	connection->qp->connection = connection;
	connection->link = link;
	link->handler = on_link_event;
	link->owner = connection;
}

int connection_inherit(struct qp *qp, int fd, const ProtobufCBinaryData *peer_data)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	struct cm_link *link = connection ? cm_link_inherit(qp_device(qp), fd) : NULL;
	struct error unused;

	if (!link) {
		store_remove(fd);
		close_fd(&fd);
		free(connection);
		return -ENOMEM;
	}
	charge_take(&connection->charge, qp->session->domain, COST([RESOURCE_FDS] = 1), &unused);
	serial_queue_init(&connection->link_serial_queue);
	connection->qp = qp;
	connection->qp_moved = connection->stored = true;
	connection->peer_data.length =
		(uint32_t)MIN(peer_data->len, sizeof(connection->peer_data.bytes));
	if (peer_data->len)
		memcpy(connection->peer_data.bytes, peer_data->data, connection->peer_data.length);
	link->peer = qp->peer.address;
	connection_take_link(connection, link);
	return 0;
}

static void connection_begin(struct connection *connection, struct call *call)
{
	connection->call = call;
	connection->qp->connecting = true;
	save_qp(connection->qp);
	counter_add(&call->pending);
	call_detach(call);
}

int connection_connect(struct call *call, const struct connection_terms *terms,
		       const struct address_list *peers)
{
	struct connection *connection = connection_new(call, terms);

	if (!connection)
		return error_result(&call->error);
	if (dialing_start(connection, peers, &call->error) < 0) {
		connection_free(connection);
		return error_result(&call->error);
	}
	connection_begin(connection, call);
	return 0;
}

int connection_accept(struct call *call, const struct connection_terms *terms,
		      struct request *request)
{
	struct connection *connection = connection_new(call, terms);
	struct cm_offer peer = request->offer;

	if (!connection)
		return error_result(&call->error);
	connection->accepting = true;
	connection_take_link(connection, request_take_link(request));
	connection_begin(connection, call);
	ready_qp(connection, &peer);
	return 0;
}
