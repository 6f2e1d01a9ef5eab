/* A QP's connection by address, from the first packet to the disconnect. */
#pragma once

#include "daemon/queue/qp.h"
#include "daemon/queue/routing.h"

struct request;

/* What a client asks of a connection, once that has been checked. */
struct connection_terms {
	struct qp *qp;
	struct tuning tuning;
	const ProtobufCBinaryData *private_data;
	uint32_t timeout_ms; /* 0 for the default */
};

/* Unless they fail at once, these two answer the call when the handshake is over. */
int connection_connect(struct call *call, const struct connection_terms *terms,
		       const struct address_list *peers);
int connection_accept(struct call *call, const struct connection_terms *terms,
		      struct request *request);
/* Ends it from this side. `connection` may be NULL. */
void connection_cancel(struct connection *connection);

/* NULL unless it is established. `connection` may be NULL. */
const struct rbk_private_data *connection_peer_data(const struct connection *connection);
/* Answers a connect or an accept. `peer_data` may be NULL. */
void connection_reply(struct call *call, const struct rbk_private_data *peer_data);
/* Takes over the channel of a connection that an earlier daemon established. */
int connection_inherit(struct qp *qp, int fd, const ProtobufCBinaryData *peer_data);
