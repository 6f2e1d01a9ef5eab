/* A QP's connection by address, from the first packet to the disconnect. */
#pragma once

#include "daemon/queue/connection-state.h"
#include "daemon/queue/qp.h"
#include "daemon/queue/routing.h"
#include "daemon/queue/sent-request.h"

struct conn_request;

/* What a client asks of a connect or an accept, once that has been checked. */
struct connect_args {
	struct conn_options options;
	struct rbk_private_data private_data;
	uint32_t timeout_ms;
	struct address_list peers; /* of a connect */
};

struct connection {
	enum connection_state state;
	struct qp *qp;	      /* until it is CLOSED */
	struct cm_id *cm_id;  /* NULL between two addresses */
	struct cm_id *old_id; /* while a worker destroys it */
	struct serial_queue id_serial_queue;
	struct rbk_private_data peer_data;
	struct error error; /* why it ends */
	struct charge charge;
	struct job ready_job;
	struct job fail_job;
	struct job destroy_job;

	/* For the handshake */
	struct call *call;	   /* the connect or accept, until it is answered */
	struct connect_args *args; /* in that call's state */
	struct event *timer;
	uint64_t deadline_ms;
	struct sent_request sent;
	struct cm_param param; /* this side's */
	struct path path;
};

/*
 * Connects the QP to `args->peers` or, given a request, accepts that and frees it. Unless this
 * fails, the connection answers the call when the handshake is over.
 */
int connection_start(struct call *call, struct qp *qp, struct connect_args *args,
		     struct conn_request *request);
/* Ends it from this side. `connection` may be NULL. */
void connection_cancel(struct connection *connection);
/* Answers a connect or an accept. `connection` is NULL if it has ended since. */
void connection_reply(struct call *call, struct connection *connection);
/* Takes over the channel of a connection that an earlier daemon established. */
int connection_inherit(struct qp *qp, int fd, const ProtobufCBinaryData *peer_data);

/* What a connection of the QP counts in max-fds. On `local` it has no rdma_cm channel. */
static inline unsigned int connection_fds(const struct qp *qp)
{
	return qp_device(qp)->verbs != NULL;
}

/* Whether its request has left, and waits for the peer's answer. */
static inline bool connection_is_requested(const struct connection *connection)
{
	return connection->state == CONNECTION_REQUESTED ||
	       connection->state == CONNECTION_REQUESTED_WITH_QP;
}
