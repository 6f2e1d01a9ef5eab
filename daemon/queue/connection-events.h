/* Turning what happens to a connection into events, and noting in it what they carry. */
#pragma once

#include "daemon/queue/connection.h"

enum connection_event event_from_cm(struct connection *connection, const struct cm_event *event);
enum connection_event event_from_timeout(struct connection *connection);
/* Always ON_END. The first reason stands. */
enum connection_event event_from_error(struct connection *connection, const struct error *error);
/* Gives `success`, unless `result`, of a call to the CM id, is a negative errno. */
enum connection_event event_from_result(struct connection *connection, int result,
					enum connection_event success);
/* Takes the peer's private data, and the smaller of each two depths. */
void connection_agree(struct connection *connection, const struct cm_param *peer);
