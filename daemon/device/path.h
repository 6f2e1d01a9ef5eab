/* The attributes that take a QP to a peer without a connection manager. */
#pragma once

#include "daemon/device/device.h"

#define PSN_MASK 0xffffffU

/* A client's choices, with the defaults filled in. */
struct tuning {
	int initiator_depth;
	int responder_depth;
	int retry_count;
	int rnr_retry;
	int ack_timeout;
	int min_rnr_timer;
};

/* Where a QP is, and what it can do. */
struct endpoint {
	union ibv_gid gid;
	uint32_t gid_index; /* known of a local one only */
	uint32_t qpn;
	uint32_t psn;
	uint16_t lid;
	enum ibv_mtu mtu;
	uint8_t initiator_depth;
	uint8_t responder_depth;
};

/* The two moves that connect a QP. An empty mask skips one. */
struct path {
	struct ibv_qp_attr rtr;
	struct ibv_qp_attr rts;
	int rtr_mask;
	int rts_mask;
};

/* `wire` may be NULL. */
int tuning_from_wire(struct tuning *tuning, const Rbk__Tuning *wire, const struct device *device,
		     struct error *error);
/* Fills in all but the QP's number and PSN. */
int endpoint_of_device(struct endpoint *endpoint, const struct device *device,
		       const struct tuning *tuning, struct error *error);
void path_between(struct path *path, const struct device *device, const struct endpoint *local,
		  const struct endpoint *peer, const struct tuning *tuning);

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
	return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : 0;
}
