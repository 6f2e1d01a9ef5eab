/* A client's choices for a connection, with the defaults filled in. */
#pragma once

#include "daemon/device/device.h"

#define TUNING_UNSET (-1)

struct tuning {
	int initiator_depth;
	int responder_depth;
	int retry_count;
	int rnr_retry;
	int ack_timeout;
	int min_rnr_timer;
	/* These may be TUNING_UNSET, to leave them to the port or the connection manager. */
	int traffic_class;
	int service_level;
	int gid_index;
	int ip_version;
	int mtu;
	/* The GID that the peer has been told, which may since have left `gid_index`; or zeros. */
	union ibv_gid gid;
	uint32_t gid_type;
	uint32_t gid_interface;
};

/* `wire` may be NULL. */
int tuning_from_wire(struct tuning *tuning, const Rbk__Tuning *wire, const struct device *device,
		     struct error *error);
/* Refuses the choices that a connection manager makes itself. */
int tuning_check_managed(const struct tuning *tuning, struct error *error);
