/* A peer's accesses and memory windows, with the checks that a device makes. */
#pragma once

#include "daemon/device/relay/span.h"

/* Returns false if the key does not give the QP's peer that right to all of the range. */
bool span_of_remote(struct span *span, const struct relay_qp *qp, uint32_t rkey, uint64_t address,
		    uint32_t length, uint32_t right);

bool local_bind(struct relay_qp *qp, const struct ring_send *entry);
bool local_invalidate(const struct relay_qp *qp, uint32_t rkey);
