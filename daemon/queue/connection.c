/* What a connection does as it enters each state. */
#include "daemon/queue/connection.h"

#include "daemon/base/loop.h"
#include "daemon/queue/connection-events.h"
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-info.h"
#include "daemon/queue/qp-state.h"
#include "daemon/record/store.h"

static void advance(struct connection *connection, enum connection_event event);
static cm_handler on_cm_event;

static uint32_t time_left_ms(const struct connection *connection)
{
	uint64_t now = monotonic_ms();

	return (uint32_t)(MAX(connection->deadline_ms, now) - now);
}

static void take_id(struct connection *connection, struct cm_id *id)
{
	connection->cm_id = id;
	id->handler = on_cm_event;
	id->owner = connection;
}

static void destroy_id_on_worker(struct job *job)
{
	struct cm_id *id = container_of(job, struct connection, destroy_job)->old_id;

	id->ops->destroy(id);
}

static void id_destroyed(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, destroy_job);

	connection->old_id = NULL;
	advance(connection, ON_ID_DESTROYED);
}

static void destroy_id(struct connection *connection)
{
	struct cm_id *id = connection->old_id = connection->cm_id;

	connection->cm_id = NULL;
	id->ops->stop(id);
	store_remove(id->fd);
	job_submit(&connection->destroy_job, &connection->charge.domain->work_queue,
		   &connection->id_serial_queue, destroy_id_on_worker, id_destroyed);
}

/* Each address gets an equal share of the time that is left. */
static int resolve_address(struct connection *connection, struct error *error)
{
	const struct address_list *peers = &connection->args->peers;
	const union netaddr *peer = &peers->address[peers->current];
	uint32_t timeout_ms = MAX(time_left_ms(connection) / (peers->count - peers->current), 1);
	struct session *session = connection->qp->object.session;
	struct device *device = qp_device(connection->qp);
	struct cm_workers workers = { &session->domain->path_queue, &session->domain->tcp_queue,
				      &connection->id_serial_queue };
	struct cm_target target = { .peer = *peer,
				    .timeout_ms = MIN(timeout_ms, RESOLVE_TIMEOUT_MAX_MS) };
	struct cm_id *id;

	if (loop_timer_restart(connection->timer, timeout_ms) < 0)
		return error_no_memory(error);
	if (peer_check_connect(session, device, peer, false, &connection->sent, error) < 0 ||
	    routing_check_device(session, device, peer, error) < 0 ||
	    device->cm->resolve(device, &target, &workers, &id, error) < 0)
		return error_result(error);
	take_id(connection, id);
	return 0;
}

static enum connection_event resolve(struct connection *connection)
{
	struct address_list *peers = &connection->args->peers;
	struct error error;

	/* On iWARP a peer that took the TCP connection and then fell silent has used up the QP. */
	if (peers->current && qp_state(connection->qp) != IBV_QPS_INIT)
		return event_from_error(connection, &peers->failure);
	while (resolve_address(connection, &error) < 0)
		if (!address_list_next(peers, &error))
			return event_from_error(connection, &peers->failure);
	return NO_EVENT;
}

static enum connection_event send_request(struct connection *connection)
{
	struct cm_id *id = connection->cm_id;
	int result = sent_request_add(&connection->sent, id, &connection->param);

	if (result == 0)
		result = id->ops->connect(id, &connection->param, &connection->qp->object.work);
	return event_from_result(connection, result,
				 id->device->transport == TRANSPORT_IWARP ? NO_EVENT : ON_SENT);
}

static enum connection_event leave_address(struct connection *connection)
{
	destroy_id(connection);
	if (loop_timer_restart(connection->timer, time_left_ms(connection)) < 0)
		return event_from_error(connection, &connection->args->peers.failure);
	return NO_EVENT;
}

/* The call is not answered before this is done, so its error is free for the worker. */
static void ready_qp_on_worker(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, ready_job);

	qp_follow_path(connection->qp, &connection->path, &connection->call->error);
}

static void qp_readied(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, ready_job);
	const struct call *call = connection->call;

	advance(connection,
		call_failed(call) ? event_from_error(connection, &call->error) : ON_QP_READY);
}

static enum connection_event ready_qp(struct connection *connection)
{
	struct cm_id *id = connection->cm_id;
	struct path *path = &connection->path;
	struct qp *qp = connection->qp;

	/* The QP is in INIT already, but only now is its partition known. */
	int result = id->ops->qp_attr(id, IBV_QPS_INIT, &path->init, &path->init_mask);
	if (path->init.pkey_index == qp->peer.pkey_index)
		path->init_mask = 0;
	if (result == 0)
		result = id->ops->qp_attr(id, IBV_QPS_RTR, &path->rtr, &path->rtr_mask);
	if (result == 0)
		result = id->ops->qp_attr(id, IBV_QPS_RTS, &path->rts, &path->rts_mask);
	path->rtr.max_dest_rd_atomic = connection->param.responder_depth;
	path->rts.max_rd_atomic = connection->param.initiator_depth;
	path_apply_options(path, &connection->args->options);
	if (result == 0)
		job_submit(&connection->ready_job, session_work_queue(qp->object.session),
			   &qp->serial_queue, ready_qp_on_worker, qp_readied);
	return event_from_result(connection, result, NO_EVENT);
}

/* The peer has answered in time, and the rest is up to this side. */
static enum connection_event take_response(struct connection *connection)
{
	loop_cancel(&connection->timer);
	return ready_qp(connection);
}

static enum connection_event confirm(struct connection *connection)
{
	struct cm_id *id = connection->cm_id;

	return event_from_result(connection, id->ops->establish(id), ON_ESTABLISHED);
}

static enum connection_event send_accept(struct connection *connection)
{
	struct cm_id *id = connection->cm_id;

	return event_from_result(connection, id->ops->accept(id, &connection->param), NO_EVENT);
}

void connection_reply(struct call *call, struct connection *connection)
{
	Rbk__Connected reply = RBK__CONNECTED__INIT;

	if (connection)
		reply.private_data = private_data_to_wire(&connection->peer_data);
	CALL_REPLY(call, -1, CONNECTED, connected, &reply);
}

static enum connection_event report_established(struct connection *connection)
{
	struct call *call = connection->call;
	struct cm_id *id = connection->cm_id;
	struct qp *qp = connection->qp;

	loop_cancel(&connection->timer);
	sent_request_remove(&connection->sent);
	connection->call = NULL;
	qp_note_path(qp, &connection->path);
	qp->peer.local = id->local;
	qp->peer.address = id->peer;
	if (!connection->path.rts_mask)
		qp_note_connection(qp, &connection->param);
	qp->last_move = call->id;
	if (qp->object.slot && id->fd >= 0)
		store_put(STORE_CM_ID, qp->object.id, id->fd);
	qp_save(qp);
	connection_reply(call, connection);
	counter_done(&call->pending);
	return NO_EVENT;
}

static void fail_qp_on_worker(struct job *job)
{
	qp_fail(container_of(job, struct connection, fail_job)->qp);
}

static void qp_failed(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, fail_job);
	struct qp *qp = connection->qp;

	advance(connection, ON_QP_FAILED);
	counter_done(&qp->object.work);
}

/* A QP that rdma_cm does not own stays in RTS after a disconnect, unless it is moved. */
static enum connection_event fail_qp(struct connection *connection)
{
	struct qp *qp = connection->qp;

	loop_cancel(&connection->timer);
	connection->cm_id->ops->stop(connection->cm_id);
	counter_add(&qp->object.work);
	job_submit(&connection->fail_job, &qp->object.session->domain->destroy_queue,
		   &qp->serial_queue, fail_qp_on_worker, qp_failed);
	return NO_EVENT;
}

static enum connection_event report_closed(struct connection *connection)
{
	struct call *call = connection->call;
	struct qp *qp = connection->qp;
	Rbk__Error wire;

	loop_cancel(&connection->timer);
	qp->connection = NULL;
	qp_save(qp);
	if (connection->cm_id)
		destroy_id(connection);
	if (call) {
		tally_connection_error(&call->session->domain->tally, connection->error.code);
		call->error = connection->error;
		error_to_wire(&call->error, call->operation, &wire);
		wire.private_data = private_data_to_wire(&connection->peer_data);
		call_refuse(call, &wire);
		counter_done(&call->pending);
	} else if (connection->error.code != RBK_E_CANCELLED && object_is_live(&qp->object)) {
		session_notify(qp->object.session, RBK__EVENT__KIND__DISCONNECTED, qp->object.id,
			       NULL);
	}
	return connection->old_id ? NO_EVENT : ON_ID_DESTROYED;
}

static enum connection_event free_connection(struct connection *connection)
{
	sent_request_remove(&connection->sent);
	charge_refund(&connection->charge);
	free(connection);
	return NO_EVENT;
}

/* Each gives the event that follows at once, or NO_EVENT. */
static enum connection_event (*const on_entering[CONNECTION_STATES])(struct connection *) = {
	[CONNECTION_RESOLVING] = resolve,      [CONNECTION_SENDING] = send_request,
	[CONNECTION_RETRYING] = leave_address, [CONNECTION_RESPONDED] = take_response,
	[CONNECTION_CONFIRMING] = confirm,     [CONNECTION_ACCEPTING] = ready_qp,
	[CONNECTION_ACCEPTED] = send_accept,   [CONNECTION_ESTABLISHED] = report_established,
	[CONNECTION_CLOSING] = fail_qp,	       [CONNECTION_CLOSED] = report_closed,
	[CONNECTION_FREED] = free_connection,
};

/* Makes every transition. A driver may be to blame for an impossible one, so that is not fatal. */
static void advance(struct connection *connection, enum connection_event event)
{
	while (event != NO_EVENT) {
		enum connection_state from = connection->state;
		enum connection_state to = connection_transitions[from][event];
		struct error error;

		if (to == from)
			return;
		if (to == CONNECTION_NO_STATE) {
			error_set(&error, RBK_E_DEVICE_FAILURE, NULL,
				  "a connection in state %d got the impossible event %d", from,
				  event);
			log_error("%s", error.message);
			event = event_from_error(connection, &error);
			continue;
		}
		connection->state = to;
		connection->sent.stage = to == CONNECTION_SENDING	       ? SENT_LEAVING
					 : connection_is_requested(connection) ? SENT_WAITING
									       : SENT_OVER;
		if (from == CONNECTION_SENDING)
			conn_requests_review();
		event = on_entering[to] ? on_entering[to](connection) : NO_EVENT;
	}
}

static void on_cm_event(void *owner, const struct cm_event *event)
{
	struct connection *connection = owner;

	if (event->type == CM_ADDRESS_RESOLVED)
		connection->cm_id->ops->resolve_route(connection->cm_id, NULL);
	else
		advance(connection, event_from_cm(connection, event));
}

static void on_timeout(int fd, short what, void *argument)
{
	advance(argument, event_from_timeout(argument));
}

void connection_cancel(struct connection *connection)
{
	struct error error;

	if (!connection)
		return;
	error_set(&error, RBK_E_CANCELLED, NULL,
		  "the QP was disconnected or destroyed while it was connecting");
	advance(connection, event_from_error(connection, &error));
}

/* NULL, with `error` filled, if refused. */
static struct connection *connection_new(struct qp *qp, enum connection_state state,
					 struct error *error)
{
	struct connection *connection =
		NEW_CHARGED(struct connection, qp->object.session->domain,
			    COST([RESOURCE_FDS] = connection_fds(qp)), error);

	if (!connection)
		return NULL;
	connection->state = state;
	connection->qp = qp;
	return connection;
}

int connection_start(struct call *call, struct qp *qp, struct connect_args *args,
		     struct conn_request *request)
{
	struct connection *connection = connection_new(qp, CONNECTION_NEW, &call->error);

	if (!connection)
		return error_result(&call->error);
	connection->timer = loop_timer(args->timeout_ms, on_timeout, connection);
	if (!connection->timer) {
		free_connection(connection);
		return error_no_memory(&call->error);
	}
	connection->call = call;
	connection->args = args;
	connection->deadline_ms = monotonic_ms() + args->timeout_ms;
	connection->param = (struct cm_param){
		.qpn = qp->dev.qpn,
		.initiator_depth = (uint8_t)args->options.initiator_depth,
		.responder_depth = (uint8_t)args->options.responder_depth,
		.retry_count = (uint8_t)args->options.retry_count,
		.rnr_retry = (uint8_t)args->options.rnr_retry,
		.data = args->private_data,
	};
	qp->connection = connection;
	qp_save(qp);
	counter_add(&call->pending);
	call_detach(call);
	if (request) {
		connection_agree(connection, &request->param);
		take_id(connection, conn_request_take_id(request));
	}
	advance(connection, request ? ON_ACCEPT : ON_CONNECT);
	return 0;
}

int connection_inherit(struct qp *qp, int fd, const ProtobufCBinaryData *peer_data)
{
	struct error unused;
	struct connection *connection = connection_new(qp, CONNECTION_ESTABLISHED, &unused);
	struct cm_id *id = connection ? cm_id_inherit(qp_device(qp), fd) : NULL;

	if (!id) {
		store_remove(fd);
		close(fd);
		if (connection)
			free_connection(connection);
		return -ENOMEM;
	}
	connection->peer_data = private_data_from_wire(peer_data);
	id->peer = qp->peer.address;
	take_id(connection, id);
	qp->connection = connection;
	return 0;
}
