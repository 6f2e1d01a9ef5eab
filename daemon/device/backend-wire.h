/* What a client is told of a back end's objects. Each message points into its object. */
#pragma once

#include "daemon/device/backend.h"

struct cq_message {
	Rbk__Cq cq;
	Rbk__Ring ring;
};

struct qp_message {
	Rbk__Qp qp;
	Rbk__QpCaps caps;
	Rbk__Ring send_ring;
	Rbk__Ring recv_ring;
};

struct srq_message {
	Rbk__Srq srq;
	Rbk__Ring ring;
};

Rbk__Cq *cq_to_wire(const struct dev_cq *cq, struct cq_message *message);
Rbk__Qp *qp_to_wire(const struct dev_qp *qp, struct qp_message *message);
Rbk__Srq *srq_to_wire(const struct dev_srq *srq, struct srq_message *message);

static inline ProtobufCBinaryData driver_info_to_wire(const struct driver_info *info)
{
	return (ProtobufCBinaryData){ info->size, (uint8_t *)info->bytes };
}

void gid_to_wire(const struct ibv_gid_entry *entry, Rbk__Gid *wire);
