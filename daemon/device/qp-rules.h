/* Which changes a reliable-connected QP takes. Verbs refuses all the others with a bare EINVAL. */
#pragma once

#include "daemon/device/device.h"

#define PSN_MASK 0xffffffU

struct qp_change {
	enum ibv_qp_state state; /* the present one */
	const struct ibv_qp_attr *attr;
	int mask;
	int too_wide; /* attributes whose values did not even fit their fields */
};

/* Fills `faults` with all that is wrong, and `error` with the words for it. */
int qp_change_check(const struct qp_change *change, const struct device *device,
		    struct rbk_qp_faults *faults, struct error *error);

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
	return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : 0;
}
