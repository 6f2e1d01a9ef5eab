/* Which peers a session may connect to and accept. */
#pragma once

#include "daemon/queue/conn-request.h"
#include "daemon/queue/connection.h"

/* Whether connect-to allows the address. */
int peer_check_target(const struct session *session, const struct device *device,
		      const union netaddr *peer, struct error *error);
/* For a connect by rdma_cm. It notes in `sent` what the listener's side needs to know. */
int peer_check_connect(const struct session *session, const struct device *device,
		       const union netaddr *peer, bool is_datagram, struct sent_request *sent,
		       struct error *error);
/* For a request that is among its listener's waiting ones. `sender` is NULL if it is not ours. */
int peer_check_request(const struct conn_request *request, const struct sent_request *sender,
		       struct error *error);
/* Once its QP has been made, and so its cost is known. */
int peer_check_accept(const struct conn_request *request, struct error *error);
bool peer_is_by_loopback(const struct conn_request *request, const struct sent_request *sender);
/* For a QP that is connected without rdma_cm. */
int peer_check_address_vector(const struct session *session, const struct device *device,
			      const struct ibv_ah_attr *vector, struct error *error);
