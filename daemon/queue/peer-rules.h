/* Which peers a session may connect to and accept. */
#pragma once

#include "daemon/queue/dialer.h"
#include "daemon/queue/request.h"

/* For a connect by rdma_cm. It notes in `dialer` what the listener's side needs to know. */
int peer_check_dial(const struct session *session, const struct device *device,
		    const union netaddr *peer, struct dialer *dialer, struct error *error);
/* For a request that is among its listener's waiting ones. `dialer` may be NULL. */
int peer_check_request(const struct request *request, const struct dialer *dialer,
		       struct error *error);
/* Once its QP has been made, and so its cost is known. */
int peer_check_accept(const struct request *request, struct error *error);
bool peer_is_by_loopback(const struct request *request, const struct dialer *dialer);
/* For a QP that is connected by hand. */
int peer_check_vector(const struct session *session, const struct device *device,
		      const struct ibv_ah_attr *vector, struct error *error);
