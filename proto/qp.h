/* What both sides know of reliable-connected queue pairs. */
#pragma once

#include "proto/error.h"

/* "RTS", or "unknown". */
const char *qp_state_name(uint32_t state);

/* `caps` may be NULL, for all zeros. */
struct ibv_qp_cap qp_caps_from_wire(const Rbk__QpCaps *caps);
void qp_caps_to_wire(const struct ibv_qp_cap *cap, Rbk__QpCaps *caps);
