/* A domain for each pod that connects to the socket of [pods]. */
#pragma once

#include "daemon/tenant/session.h"

bool pod_socket_was_used(const struct session *session);
/* Makes it if need be, and returns a reference. NULL, with `error` filled, if refused. */
struct domain *pod_domain(const struct session *session, const char *asked, struct error *error);
