/* Describing a QP, to its owner and in listings. */
#pragma once

#include "daemon/device/cm/cm.h"
#include "daemon/queue/qp.h"

/* A message with room for what it points to. */
struct qp_info {
	Rbk__QpInfo wire;
	Rbk__QpCaps caps;
	struct netaddr_text local;
	struct netaddr_text peer;
};

Rbk__QpInfo *qp_describe(struct qp *qp, struct qp_info *info);
/* `presumed` is the state to give if the device cannot say. IBV_QPS_UNKNOWN fails the call then. */
void qp_reply_with_info(struct call *call, struct qp *qp, enum ibv_qp_state presumed);
/* Remembers the attributes that a move gave the QP. */
void qp_note_path(struct qp *qp, const struct path *path);
/* For a QP that the kernel has moved itself, as on iWARP. */
void qp_note_connection(struct qp *qp, const struct cm_param *agreed);
