/* What connection.c shares with dialing.c. */
#pragma once

#include "daemon/queue/connection.h"
#include "daemon/queue/dialer.h"

struct connection {
	struct qp *qp;
	struct cm_link *link; /* NULL between two addresses */
	struct serial_queue link_serial_queue;
	struct call *call;	 /* the connect or accept, until it is answered */
	struct dialing *dialing; /* likewise, for a connect */
	struct dialer dialer;
	struct event *timer;
	uint32_t timeout_ms;
	uint64_t deadline_ms;
	bool accepting;
	bool qp_moved;
	bool closing;
	bool stored;
	bool tell_client;
	struct tuning tuning;
	struct cm_offer offer;
	struct rbk_private_data peer_data;
	struct ibv_qp_attr init;
	int init_mask;
	struct path path;
	struct error path_error;
	struct charge charge;
	struct job path_job;
	struct job close_job;
};

static inline uint32_t connection_time_left_ms(const struct connection *connection)
{
	uint64_t now = monotonic_ms();

	return (uint32_t)(MAX(connection->deadline_ms, now) - now);
}

/* `error` is for a connect or accept that is still waiting. */
void connection_close(struct connection *connection, const struct error *error);
/* Notes how far its request has got, which a listener of this daemon may be waiting to know. */
void dialing_advance(struct connection *connection, enum dialer_state state);
void connection_take_link(struct connection *connection, struct cm_link *link);

/* Gives the connection a link to the first address that has a route. */
int dialing_start(struct connection *connection, const struct address_list *peers,
		  struct error *error);
/* Sends the request, once the link has a route. Returns a negative errno. */
int dialing_send(struct connection *connection);
/* The link has failed: goes on to the next address if there is one to try, else closes. */
void dialing_fail(struct connection *connection, const struct error *error);
/* Closes it, with the failure that came nearest to the peer. */
void dialing_give_up(struct connection *connection);
