/* What both sides know of reliable-connected queue pairs. */
#pragma once

#include "proto/error.h"

/* "RTS", or "unknown". */
const char *qp_state_name(uint32_t state);

/* `caps` may be NULL, for all zeros. */
struct ibv_qp_cap qp_caps_from_wire(const Rbk__QpCaps *caps);
void qp_caps_to_wire(const struct ibv_qp_cap *cap, Rbk__QpCaps *caps);

/* `wire` points into `attr` and `vectors`. */
void qp_attr_to_wire(const struct ibv_qp_attr *attr, int mask, Rbk__ModifyQp *wire,
		     Rbk__AddressVector vectors[2]);
/* Returns the bits of the mask whose values do not fit their fields. */
int qp_attr_from_wire(struct ibv_qp_attr *attr, const Rbk__ModifyQp *wire);

/* `wire` points into `endpoint`. */
void endpoint_to_wire(const struct rbk_endpoint *endpoint, Rbk__Endpoint *wire);
int endpoint_from_wire(struct rbk_endpoint *endpoint, const Rbk__Endpoint *wire,
		       struct error *error);
/* NULL past the last. */
const char *datapath_name(enum rbk_datapath datapath);
