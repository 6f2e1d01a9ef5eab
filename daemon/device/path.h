/* The attributes that take a QP to a peer without a connection manager. */
#pragma once

#include "daemon/device/conn-options.h"
#include "daemon/device/qp-rules.h"

struct local_end {
	struct rbk_endpoint endpoint;
	struct ibv_gid_entry gid;
	bool needs_route_header;
};

/* The moves that connect a QP. An empty mask skips one. */
struct path {
	struct ibv_qp_attr init;
	struct ibv_qp_attr rtr;
	struct ibv_qp_attr rts;
	int init_mask;
	int rtr_mask;
	int rts_mask;
};

/* Fills in all but the QP's number and PSN. */
int local_end_choose(struct local_end *local, const struct device *device,
		     const struct conn_options *options, struct error *error);
int path_between(struct path *path, const struct device *device, const struct local_end *local,
		 const struct rbk_endpoint *peer, const struct conn_options *options,
		 struct error *error);
/* Whether a move to RTR failed as the kernel looked up the peer's link address. */
static inline bool is_unreachable(int result)
{
	return result == -ETIMEDOUT || result == -ENETUNREACH || result == -EHOSTUNREACH;
}

/* As device_error(), for a call that was given this address. */
int path_error(struct error *error, const struct device *device, const struct ibv_ah_attr *vector,
	       int result, const char *action);
/* Overrides what a path has with the client's choices. */
void path_apply_options(struct path *path, const struct conn_options *options);
