/* A client's choices for a connection, with the defaults filled in. */
#pragma once

#include "daemon/device/device.h"

#define OPTION_UNSET (-1)

struct conn_options {
	union {
		int32_t recorded[11]; /* so the order below is part of the record's format */
		struct {
			int32_t initiator_depth, responder_depth;
			int32_t retry_count, rnr_retry, ack_timeout, min_rnr_timer;
			/* These may be OPTION_UNSET, to leave them to the port or to rdma_cm. */
			int32_t traffic_class, service_level, gid_index, ip_version, mtu;
		};
	};
	/* The GID that the peer has been told, which may since have left `gid_index`; or zeros. */
	struct ibv_gid_entry announced;
};

/* `wire` may be NULL. */
int conn_options_from_wire(struct conn_options *options, const Rbk__Tuning *wire,
			   const struct device *device, struct error *error);
/* Refuses the choices that a connection manager makes itself. */
int conn_options_check_for_cm(const struct conn_options *options, struct error *error);
