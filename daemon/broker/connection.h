/* A QP's connection by address, from the first packet to the disconnect. */
#pragma once

#include "daemon/broker/qp.h"

/* Ends it from this side. `connection` may be NULL. */
void connection_cancel(struct connection *connection);

/* NULL unless it is established. `connection` may be NULL. */
const struct rbk_private_data *connection_peer_data(const struct connection *connection);
/* Answers a connect or an accept. `peer_data` may be NULL. */
void connection_reply(struct call *call, const struct rbk_private_data *peer_data);
/* Takes over the channel of a connection that an earlier daemon established. */
int connection_inherit(struct qp *qp, int fd, const ProtobufCBinaryData *peer_data);

int private_data_check(const ProtobufCBinaryData *data, size_t limit, const char *message,
		       struct error *error);

call_handler handle_connect, handle_accept, handle_disconnect;
