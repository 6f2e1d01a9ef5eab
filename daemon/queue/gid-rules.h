/* Which peers a session may reach, and be reached by, where no connection manager asks. */
#pragma once

#include "daemon/device/device.h"
#include "daemon/tenant/session.h"

int peer_check_gid(const struct session *session, const struct device *device,
		   enum direction direction, const union ibv_gid *gid, struct error *error);
/* For an address handle or a multicast group. The GID is zero if the address has none. */
int peer_check_destination(const struct session *session, const struct device *device,
			   const union ibv_gid *gid, struct error *error);
/* For a UD QP: no device can refuse a datagram by its sender. */
int peer_check_any_sender(const struct session *session, const struct device *device,
			  struct error *error);
/* The kernel keeps some from unprivileged programs, and the daemon may be privileged. */
int peer_check_qkey(uint32_t qkey, struct error *error);
