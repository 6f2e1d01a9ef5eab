/* What both sides know of queue pairs. */
#pragma once

#include "proto/error.h"

/* What one type of QP is. */
struct qp_kind {
	const char *name;
	uint32_t feature;     /* the RBK_FEATURE_ that it needs, or 0 */
	uint32_t opcodes;     /* a bit for each that it may send, on any device */
	const char *requests; /* the same in words */
};

/* NULL unless the type is RC, UC or UD. */
const struct qp_kind *qp_kind(uint32_t type);
int qp_refuse_type(uint32_t type, struct error *error);
/* With the bits of the opcodes that only a device with some of the `features` has. */
uint32_t qp_opcodes(enum ibv_qp_type type, uint32_t features);

/* "RTS", or "unknown". */
const char *qp_state_name(uint32_t state);

/* `caps` may be NULL, for all zeros. */
struct ibv_qp_cap qp_caps_from_wire(const Rbk__QpCaps *caps);
void qp_caps_to_wire(const struct ibv_qp_cap *cap, Rbk__QpCaps *caps);

/* `wire` points into `vector`. */
Rbk__AddressVector *vector_to_wire(const struct ibv_ah_attr *vector, Rbk__AddressVector *wire);
/* False if it is missing, or a value does not fit its field. */
bool vector_from_wire(struct ibv_ah_attr *vector, const Rbk__AddressVector *wire);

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
