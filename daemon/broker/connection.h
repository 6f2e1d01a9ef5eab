/* A QP's connection by address, from the first packet to the disconnect. */
#pragma once

#include "daemon/broker/qp.h"

/* Ends it from this side. `connection` may be NULL. */
void connection_cancel(struct connection *connection);

int private_data_check(const ProtobufCBinaryData *data, size_t limit, const char *message,
		       struct error *error);

call_handler handle_connect, handle_accept, handle_disconnect;
