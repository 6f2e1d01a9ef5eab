#include "daemon/queue/connection-events.h"

enum connection_event event_from_error(struct connection *connection, const struct error *error)
{
	if (connection->error.code == RBK_OK)
		connection->error = *error;
	return ON_END;
}

enum connection_event event_from_result(struct connection *connection, int result,
					enum connection_event success)
{
	struct error error;

	if (result == 0)
		return success;
	/* The connection manager refuses to go on once the peer has given up. */
	if (result == -EINVAL || result == -ECONNABORTED || result == -ECONNRESET ||
	    result == -EPIPE)
		cm_explain(connection->cm_id, RBK_E_CONNECTION_LOST, &error);
	else
		device_error(&error, qp_device(connection->qp), result, "connect");
	return event_from_error(connection, &error);
}

/*
 * A host that has the port on another of its addresses rejects too. Only private data shows that
 * the answer is the program's.
 */
static bool is_programs_reject(const struct connection *connection, const struct error *error)
{
	for (uint32_t i = 0; error->code == RBK_E_REJECTED && i < connection->peer_data.length; i++)
		if (connection->peer_data.bytes[i])
			return true;
	return false;
}

static enum connection_event retry_or_end(struct connection *connection, const struct error *error)
{
	if (!connection_transitions[connection->state][ON_ADDRESS_FAILED] ||
	    is_programs_reject(connection, error))
		return event_from_error(connection, error);

	struct address_list *peers = &connection->args->peers;
	return address_list_next(peers, error) ? ON_ADDRESS_FAILED
					       : event_from_error(connection, &peers->failure);
}

void connection_agree(struct connection *connection, const struct cm_param *peer)
{
	struct cm_param *own = &connection->param;

	own->initiator_depth = MIN(own->initiator_depth, peer->initiator_depth);
	own->responder_depth = MIN(own->responder_depth, peer->responder_depth);
	connection->peer_data = peer->data;
}

enum connection_event event_from_cm(struct connection *connection, const struct cm_event *event)
{
	struct error error = event->error;

	switch (event->type) {
	case CM_RESOLVED:
		return ON_RESOLVED;
	case CM_SENT:
		return ON_SENT;
	case CM_SENT_WITH_QP:
		return ON_SENT_WITH_QP;
	case CM_RESPONSE:
		connection_agree(connection, &event->param);
		return ON_RESPONSE;
	case CM_ESTABLISHED:
		/* On iWARP this is the first that the connecting side hears of its peer. */
		if (connection_is_requested(connection))
			connection->peer_data = event->param.data;
		connection->param = event->param;
		return ON_ESTABLISHED;
	case CM_DISCONNECTED:
		connection->qp->peer.disconnected = connection->state == CONNECTION_ESTABLISHED;
		error_set(&error, RBK_E_CONNECTION_LOST, NULL, "%s disconnected",
			  netaddr_format(&connection->cm_id->peer).text);
		/* fall through */
	default:
		connection->peer_data = event->param.data;
		return retry_or_end(connection, &error);
	}
}

enum connection_event event_from_timeout(struct connection *connection)
{
	uint32_t timeout_ms = connection->args->timeout_ms;
	struct error error = connection->args->peers.failure;

	if (connection->cm_id)
		error_limit(&error, RBK_E_NO_ANSWER, "timeout_ms", timeout_ms, 0,
			    "%s did not answer within %u ms",
			    netaddr_format(&connection->cm_id->peer).text, timeout_ms);
	return retry_or_end(connection, &error);
}
