#include "daemon/device/backend-wire.h"

#include "proto/qp.h"

static Rbk__Ring *ring_to_wire(const struct dev_ring *ring, Rbk__Ring *wire)
{
	rbk__ring__init(wire);
	wire->offset = ring->offset;
	wire->size = ring->size;
	return wire;
}

Rbk__Cq *cq_to_wire(const struct dev_cq *cq, struct cq_message *message)
{
	Rbk__Cq *wire = &message->cq;

	rbk__cq__init(wire);
	wire->id = cq->id;
	wire->handle = cq->handle;
	wire->entries = cq->entries;
	wire->ring = ring_to_wire(&cq->ring, &message->ring);
	wire->driver = driver_info_to_wire(&cq->info);
	return wire;
}

Rbk__Qp *qp_to_wire(const struct dev_qp *qp, struct qp_message *message)
{
	Rbk__Qp *wire = &message->qp;

	rbk__qp__init(wire);
	qp_caps_to_wire(&qp->cap, &message->caps);
	wire->id = qp->id;
	wire->handle = qp->handle;
	wire->qpn = qp->qpn;
	wire->caps = &message->caps;
	wire->send_ring = ring_to_wire(&qp->send_ring, &message->send_ring);
	wire->recv_ring = ring_to_wire(&qp->recv_ring, &message->recv_ring);
	wire->driver = driver_info_to_wire(&qp->info);
	return wire;
}

Rbk__Srq *srq_to_wire(const struct dev_srq *srq, struct srq_message *message)
{
	Rbk__Srq *wire = &message->srq;

	rbk__srq__init(wire);
	wire->id = srq->id;
	wire->handle = srq->handle;
	wire->number = srq->number;
	wire->depth = srq->depth;
	wire->sge = srq->sge;
	wire->ring = ring_to_wire(&srq->ring, &message->ring);
	wire->driver = driver_info_to_wire(&srq->info);
	return wire;
}

void gid_to_wire(const struct ibv_gid_entry *entry, Rbk__Gid *wire)
{
	rbk__gid__init(wire);
	wire->gid = (ProtobufCBinaryData){ sizeof(entry->gid), (uint8_t *)entry->gid.raw };
	wire->index = entry->gid_index;
	wire->port = entry->port_num;
	wire->type = entry->gid_type;
	wire->interface = entry->ndev_ifindex;
}
