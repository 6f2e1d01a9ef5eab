/* Which changes a QP takes. Verbs refuses all the others with a bare EINVAL. */
#pragma once

#include "daemon/device/device.h"

#define PSN_MASK 0xffffffU
/* The bit of the Q_Keys that are for the fabric's management. */
#define CONTROLLED_QKEY 0x80000000U

/* The attributes that each of the three usual moves of an RC QP needs. */
#define TO_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR                                                                                     \
	(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |                           \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RETRIES (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY)
#define TO_RTS (RETRIES | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)

struct qp_change {
	enum ibv_qp_type type;
	enum ibv_qp_state state; /* the present one */
	const struct ibv_qp_attr *attr;
	int mask;
	int too_wide; /* attributes whose values did not even fit their fields */
};

/* The bits of a mask that a QP of this type has any use for. */
int qp_type_attributes(enum ibv_qp_type type);
/* Fills `faults` with all that is wrong, and `error` with the words for it. */
int qp_change_check(const struct qp_change *change, const struct device *device,
		    struct rbk_qp_faults *faults, struct error *error);

/* For an address handle. */
int vector_check(const struct ibv_ah_attr *vector, const struct device *device,
		 struct error *error);
bool gid_is_multicast(const union ibv_gid *gid);

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
	return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : 0;
}
