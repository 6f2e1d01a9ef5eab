#include "daemon/queue/qp-info.h"

#include <string.h>

#include "daemon/queue/qp-state.h"
#include "daemon/tenant/audit.h"
#include "proto/message.h"
#include "proto/qp.h"

static void note_addresses(struct qp *qp, const struct ibv_ah_attr *vector)
{
	struct ibv_gid_entry gid;
	struct error unused;

	qp->peer.gid_index = vector->grh.sgid_index;
	qp->peer.traffic_class = vector->grh.traffic_class;
	qp->peer.service_level = vector->sl;
	qp->peer.lid = vector->dlid;
	qp->peer.path_bits = vector->src_path_bits;
	qp->peer.static_rate = vector->static_rate;
	qp->peer.is_global = vector->is_global;
	qp->peer.flow_label = vector->grh.flow_label;
	qp->peer.hop_limit = vector->grh.hop_limit;
	memcpy(qp->peer.gid, &vector->grh.dgid, sizeof(qp->peer.gid));
	netaddr_from_gid(&qp->peer.address, &vector->grh.dgid, 0);
	if (device_query_gid(qp_device(qp), vector->grh.sgid_index, &gid, &unused) == 0)
		netaddr_from_gid(&qp->peer.local, &gid.gid, 0);
}

static void note_move(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct qp_peer *peer = &qp->peer;

	mask &= qp_type_attributes(qp->dev.type);
	if (mask & IBV_QP_PKEY_INDEX)
		peer->pkey_index = attr->pkey_index;
	if (mask & IBV_QP_QKEY)
		peer->qkey = attr->qkey;
	if (mask & IBV_QP_RQ_PSN)
		peer->rq_psn = attr->rq_psn;
	if (mask & IBV_QP_SQ_PSN)
		peer->sq_psn = attr->sq_psn;
	if (mask & IBV_QP_ACCESS_FLAGS)
		qp->access = attr->qp_access_flags;
	if (mask & IBV_QP_AV)
		note_addresses(qp, &attr->ah_attr);
	if (mask & IBV_QP_DEST_QPN)
		peer->qpn = attr->dest_qp_num;
	if (mask & IBV_QP_PATH_MTU)
		peer->mtu = mtu_bytes(attr->path_mtu);
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC)
		peer->responder_depth = attr->max_dest_rd_atomic;
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
		peer->initiator_depth = attr->max_rd_atomic;
	if (mask & IBV_QP_TIMEOUT)
		peer->ack_timeout = attr->timeout;
	if (mask & IBV_QP_RETRY_CNT)
		peer->retry_count = attr->retry_cnt;
	if (mask & IBV_QP_RNR_RETRY)
		peer->rnr_retry = attr->rnr_retry;
	if (mask & IBV_QP_MIN_RNR_TIMER)
		peer->min_rnr_timer = attr->min_rnr_timer;
}

static void audit_connected(struct qp *qp)
{
	audit(qp->object.session, qp->object.session->domain, "qp-connected", qp->object.id,
	      netaddr_format_host(&qp->peer.address).text);
}

void qp_note_path(struct qp *qp, const struct path *path)
{
	/* Only the partition is new in that move. */
	note_move(qp, &path->init, path->init_mask & IBV_QP_PKEY_INDEX);
	note_move(qp, &path->rtr, path->rtr_mask);
	note_move(qp, &path->rts, path->rts_mask);
	if ((path->rtr_mask | path->rts_mask) & IBV_QP_SQ_PSN && qp->dev.type != IBV_QPT_UD)
		audit_connected(qp);
}

void qp_note_connection(struct qp *qp, const struct cm_param *agreed)
{
	struct ibv_port_attr port;

	qp->peer.initiator_depth = agreed->initiator_depth;
	qp->peer.responder_depth = agreed->responder_depth;
	if (qp_device(qp)->ops->query_port(qp_device(qp), &port) == 0)
		qp->peer.mtu = mtu_bytes(port.active_mtu);
	audit_connected(qp);
}

/* A QP that was connected without rdma_cm has addresses without ports. */
static struct netaddr_text address_text(const union netaddr *address)
{
	return netaddr_port(address) ? netaddr_format(address) : netaddr_format_host(address);
}

Rbk__QpInfo *qp_describe(struct qp *qp, struct qp_info *info)
{
	const struct qp_peer *peer = &qp->peer;
	Rbk__QpInfo *wire = &info->wire;

	rbk__qp_info__init(wire);
	qp_caps_to_wire(&qp->dev.cap, &info->caps);
	info->local = address_text(&peer->local);
	info->peer = address_text(&peer->address);
	wire->id = qp->object.id;
	wire->qpn = qp->dev.qpn;
	wire->state = qp_state(qp);
	wire->datapath = (Rbk__Datapath)qp_backend(qp)->datapath;
	wire->device = qp_device(qp)->name;
	wire->domain = qp->object.session->domain->name;
	wire->uid = qp->object.session->identity.credentials.uid;
	wire->pid = (uint32_t)qp->object.session->identity.credentials.pid;
	wire->session = qp->object.session->id;
	wire->pd = qp->pd->pd->id;
	wire->access = qp->access;
	wire->caps = &info->caps;
	wire->mtu = peer->mtu;
	wire->initiator_depth = peer->initiator_depth;
	wire->responder_depth = peer->responder_depth;
	wire->peer_qpn = peer->qpn;
	wire->local = info->local.text;
	wire->peer = info->peer.text;
	wire->gid_index = peer->gid_index;
	wire->traffic_class = peer->traffic_class;
	wire->service_level = peer->service_level;
	wire->ack_timeout = peer->ack_timeout;
	wire->retry_count = peer->retry_count;
	wire->rnr_retry = peer->rnr_retry;
	wire->min_rnr_timer = peer->min_rnr_timer;
	wire->peer_disconnected = peer->disconnected;
	wire->type = qp->dev.type;
	wire->srq = qp->srq ? qp->srq->object.id : 0;
	wire->qkey = peer->qkey;
	wire->groups = (uint32_t)list_length(&qp->memberships);
	return wire;
}

/* `wire` points into `vector` and the QP. */
static void describe_attributes(struct qp *qp, Rbk__ModifyQp *wire, Rbk__AddressVector *vector)
{
	struct qp_peer *peer = &qp->peer;

	*vector = *MESSAGE(AddressVector, address_vector,
			   .dgid = { sizeof(peer->gid), (uint8_t *)peer->gid },
			   .flow_label = peer->flow_label, .sgid_index = peer->gid_index,
			   .hop_limit = peer->hop_limit, .traffic_class = peer->traffic_class,
			   .dlid = peer->lid, .sl = peer->service_level,
			   .src_path_bits = peer->path_bits, .static_rate = peer->static_rate,
			   .is_global = peer->is_global, .port_num = qp_device(qp)->port);
	*wire = *MESSAGE(ModifyQp, modify_qp, .rq_psn = peer->rq_psn, .sq_psn = peer->sq_psn,
			 .dest_qp_num = peer->qpn, .qp_access_flags = qp->access, .ah_attr = vector,
			 .pkey_index = peer->pkey_index, .max_rd_atomic = peer->initiator_depth,
			 .max_dest_rd_atomic = peer->responder_depth,
			 .min_rnr_timer = peer->min_rnr_timer, .port_num = qp_device(qp)->port,
			 .timeout = peer->ack_timeout, .retry_cnt = peer->retry_count,
			 .rnr_retry = peer->rnr_retry, .qkey = peer->qkey);
	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
		if (mtu_bytes(mtu) == peer->mtu)
			wire->path_mtu = mtu;
}

void qp_reply_with_info(struct call *call, struct qp *qp, enum ibv_qp_state presumed)
{
	struct qp_info info;
	Rbk__QpInfo *reply = qp_describe(qp, &info);
	Rbk__AddressVector vector;
	Rbk__ModifyQp attributes;

	describe_attributes(qp, &attributes, &vector);
	reply->attributes = &attributes;
	if (reply->state == IBV_QPS_UNKNOWN)
		reply->state = presumed;
	if (reply->state == IBV_QPS_UNKNOWN)
		qp_refuse_unknown_state(qp, &call->error);
	else
		CALL_REPLY(call, -1, QP_INFO, qp_info, reply);
}
