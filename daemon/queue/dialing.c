/* Trying a host's addresses in turn. Each gets an equal share of the time that is left. */
#include "daemon/base/loop.h"
#include "daemon/queue/connection-state.h"
#include "daemon/queue/peer-rules.h"
#include "daemon/queue/qp-state.h"

#define RESOLVE_TIMEOUT_MAX_MS 60000

struct dialing {
	struct address_list peers;
	size_t tried;
	struct error nearest; /* of the failures so far */
	struct cm_link *failed_link;
	struct connection *connection;
	struct job job;
};

void dialing_give_up(struct connection *connection)
{
	connection_close(connection, &connection->dialing->nearest);
}

static int dial(struct connection *connection, const union netaddr *peer, uint32_t timeout_ms,
		struct error *error)
{
	struct qp *qp = connection->qp;
	struct device *device = qp_device(qp);
	struct cm_workers workers = { &qp->session->domain->path_queue,
				      &qp->session->domain->tcp_queue,
				      &connection->link_serial_queue, &qp->users };
	struct cm_link *link;

	if (loop_timer_restart(connection->timer, timeout_ms) < 0)
		return error_no_memory(error);
	if (peer_check_dial(qp->session, device, peer, &connection->dialer, error) < 0 ||
	    routing_check_device(qp->session, device, peer, error) < 0 ||
	    device->cm->resolve(device, peer, MIN(timeout_ms, RESOLVE_TIMEOUT_MAX_MS), &workers,
				&link, error) < 0)
		return error_result(error);
	connection_take_link(connection, link);
	return 0;
}

int dialing_send(struct connection *connection)
{
	struct cm_link *link = connection->link;
	int result =
		dialer_list(&connection->dialer, connection->qp->session, link, &connection->offer);

	return result < 0 ? result : link->ops->connect(link, &connection->offer);
}

void dialing_advance(struct connection *connection, enum dialer_state state)
{
	connection->dialer.state = state;
	requests_review();
}

/* Starts on the next address that has a route. If this fails, `nearest` says why. */
static int dial_next(struct connection *connection)
{
	struct dialing *dialing = connection->dialing;
	struct error error;

	do {
		uint32_t left = (uint32_t)(dialing->peers.count - dialing->tried);

		if (dial(connection, &dialing->peers.address[dialing->tried++],
			 MAX(connection_time_left_ms(connection) / left, 1), &error) == 0)
			return 0;
		routing_keep_nearest(&dialing->nearest, &error);
	} while (dialing->tried < dialing->peers.count && routing_may_try_next(&error));
	return error_result(&dialing->nearest);
}

static void destroy_failed_link(struct job *job)
{
	struct cm_link *link = container_of(job, struct dialing, job)->failed_link;

	link->ops->destroy(link);
}

static void failed_link_destroyed(struct job *job)
{
	struct dialing *dialing = container_of(job, struct dialing, job);
	struct connection *connection = dialing->connection;

	/* On iWARP a peer that took the TCP connection and then fell silent has used up the QP. */
	if (!connection->closing &&
	    (qp_state(connection->qp) != IBV_QPS_INIT || dial_next(connection) < 0))
		dialing_give_up(connection);
}

static bool has_data(const struct rbk_private_data *data)
{
	for (uint32_t i = 0; i < data->length; i++)
		if (data->bytes[i])
			return true;
	return false;
}

void dialing_fail(struct connection *connection, const struct error *error)
{
	struct dialing *dialing = connection->dialing;

	connection->qp_moved |= connection->link->has_used_qp;
	/*
	 * A host that has the port on another of its addresses rejects too. Only private data shows
	 * that the answer is the program's.
	 */
	if (!dialing || connection->qp_moved ||
	    (error->code == RBK_E_REJECTED && has_data(&connection->peer_data))) {
		connection_close(connection, error);
		return;
	}
	routing_keep_nearest(&dialing->nearest, error);
	if (dialing->tried == dialing->peers.count || !routing_may_try_next(error) ||
	    loop_timer_restart(connection->timer, connection_time_left_ms(connection)) < 0) {
		dialing_give_up(connection);
		return;
	}
	connection->tell_client = false;
	dialing_advance(connection, DIALER_SPENT);
	dialing->failed_link = connection->link;
	connection->link->ops->stop(connection->link);
	connection->link = NULL;
	job_submit(&dialing->job, session_work_queue(connection->qp->session),
		   &connection->link_serial_queue, destroy_failed_link, failed_link_destroyed);
}

int dialing_start(struct connection *connection, const struct address_list *peers,
		  struct error *error)
{
	struct dialing *dialing = calloc(1, sizeof(*dialing));

	if (!dialing)
		return error_no_memory(error);
	dialing->connection = connection;
	dialing->peers = *peers;
	connection->dialing = dialing;
	if (dial_next(connection) == 0)
		return 0;
	*error = dialing->nearest;
	return error_result(error);
}
