#include "proto/qp.h"

#include <string.h>

#define OPCODE(name) (1U << IBV_WR_##name)
#define UD_OPCODES (OPCODE(SEND) | OPCODE(SEND_WITH_IMM))
#define UC_OPCODES                                                                                 \
	(UD_OPCODES | OPCODE(RDMA_WRITE) | OPCODE(RDMA_WRITE_WITH_IMM) | OPCODE(BIND_MW) |         \
	 OPCODE(LOCAL_INV))
#define RC_OPCODES                                                                                 \
	(UC_OPCODES | OPCODE(SEND_WITH_INV) | OPCODE(RDMA_READ) | OPCODE(ATOMIC_CMP_AND_SWP) |     \
	 OPCODE(ATOMIC_FETCH_AND_ADD))

const struct qp_kind *qp_kind(uint32_t type)
{
	static const struct qp_kind kinds[] = {
		[IBV_QPT_RC] = { "RC", 0, RC_OPCODES,
				 "a send, a write, a read, an atomic, a bind or an invalidation" },
		[IBV_QPT_UC] = { "UC", RBK_FEATURE_UC, UC_OPCODES,
				 "a send, a write, a bind or a local invalidation" },
		[IBV_QPT_UD] = { "UD", RBK_FEATURE_UD, UD_OPCODES, "a send" },
	};

	return type < ARRAY_SIZE(kinds) && kinds[type].name ? &kinds[type] : NULL;
}

int qp_refuse_type(uint32_t type, struct error *error)
{
	return error_limit(error, RBK_E_UNSUPPORTED, "type", type, 0,
			   "QPs of type %u are not supported; use IBV_QPT_RC, _UC or _UD", type);
}

uint32_t qp_opcodes(enum ibv_qp_type type, uint32_t features)
{
	bool writes_atomically = type == IBV_QPT_RC && features & RBK_FEATURE_ATOMIC_WRITE;

	return qp_kind(type)->opcodes | (writes_atomically ? OPCODE(ATOMIC_WRITE) : 0);
}

const char *qp_state_name(uint32_t state)
{
	static const char *const names[] = {
		[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR",
		[IBV_QPS_RTS] = "RTS",	   [IBV_QPS_SQD] = "SQD",   [IBV_QPS_SQE] = "SQE",
		[IBV_QPS_ERR] = "ERR",
	};

	return state < ARRAY_SIZE(names) ? names[state] : "unknown";
}

struct ibv_qp_cap qp_caps_from_wire(const Rbk__QpCaps *caps)
{
	if (!caps)
		return (struct ibv_qp_cap){ 0 };
	return (struct ibv_qp_cap){
		.max_send_wr = caps->send_depth,
		.max_recv_wr = caps->recv_depth,
		.max_send_sge = caps->send_sge,
		.max_recv_sge = caps->recv_sge,
		.max_inline_data = caps->max_inline,
	};
}

void qp_caps_to_wire(const struct ibv_qp_cap *cap, Rbk__QpCaps *caps)
{
	rbk__qp_caps__init(caps);
	caps->send_depth = cap->max_send_wr;
	caps->recv_depth = cap->max_recv_wr;
	caps->send_sge = cap->max_send_sge;
	caps->recv_sge = cap->max_recv_sge;
	caps->max_inline = cap->max_inline_data;
}

/* The scalar fields that the structure and the message share, each with its bit of the mask. */
#define QP_ATTR_FIELDS(X)                                                                          \
	X(qp_state, IBV_QP_STATE)                                                                  \
	X(cur_qp_state, IBV_QP_CUR_STATE)                                                          \
	X(path_mtu, IBV_QP_PATH_MTU)                                                               \
	X(path_mig_state, IBV_QP_PATH_MIG_STATE)                                                   \
	X(rq_psn, IBV_QP_RQ_PSN)                                                                   \
	X(sq_psn, IBV_QP_SQ_PSN)                                                                   \
	X(dest_qp_num, IBV_QP_DEST_QPN)                                                            \
	X(qp_access_flags, IBV_QP_ACCESS_FLAGS)                                                    \
	X(qkey, IBV_QP_QKEY)                                                                       \
	X(pkey_index, IBV_QP_PKEY_INDEX)                                                           \
	X(alt_pkey_index, IBV_QP_ALT_PATH)                                                         \
	X(en_sqd_async_notify, IBV_QP_EN_SQD_ASYNC_NOTIFY)                                         \
	X(max_rd_atomic, IBV_QP_MAX_QP_RD_ATOMIC)                                                  \
	X(max_dest_rd_atomic, IBV_QP_MAX_DEST_RD_ATOMIC)                                           \
	X(min_rnr_timer, IBV_QP_MIN_RNR_TIMER)                                                     \
	X(port_num, IBV_QP_PORT)                                                                   \
	X(timeout, IBV_QP_TIMEOUT)                                                                 \
	X(retry_cnt, IBV_QP_RETRY_CNT)                                                             \
	X(rnr_retry, IBV_QP_RNR_RETRY)                                                             \
	X(alt_port_num, IBV_QP_ALT_PATH)                                                           \
	X(alt_timeout, IBV_QP_ALT_PATH)

#define FLOW_LABEL_MASK 0xfffffU

#define VECTOR_FIELDS(X)                                                                           \
	X(grh.flow_label, flow_label)                                                              \
	X(grh.sgid_index, sgid_index)                                                              \
	X(grh.hop_limit, hop_limit)                                                                \
	X(grh.traffic_class, traffic_class)                                                        \
	X(dlid, dlid)                                                                              \
	X(sl, sl)                                                                                  \
	X(src_path_bits, src_path_bits)                                                            \
	X(static_rate, static_rate)                                                                \
	X(is_global, is_global)                                                                    \
	X(port_num, port_num)

/* Assigns, and tells whether the value was too wide. */
#define NARROWS(to, from) (((to) = (__typeof__(to))(from)), (uint32_t)(to) != (from))

Rbk__AddressVector *vector_to_wire(const struct ibv_ah_attr *vector, Rbk__AddressVector *wire)
{
	rbk__address_vector__init(wire);
	wire->dgid =
		(ProtobufCBinaryData){ sizeof(vector->grh.dgid), (uint8_t *)vector->grh.dgid.raw };
#define X(field, wire_field) wire->wire_field = vector->field;
	VECTOR_FIELDS(X)
#undef X
	return wire;
}

void qp_attr_to_wire(const struct ibv_qp_attr *attr, int mask, Rbk__ModifyQp *wire,
		     Rbk__AddressVector vectors[2])
{
	/* Programs leave the fields outside the mask uninitialised. */
	rbk__modify_qp__init(wire);
	wire->mask = (uint32_t)mask;
#define X(field, bit) wire->field = mask & (bit) ? (uint32_t)attr->field : 0;
	QP_ATTR_FIELDS(X)
#undef X
	if (mask & IBV_QP_AV)
		wire->ah_attr = vector_to_wire(&attr->ah_attr, &vectors[0]);
	if (mask & IBV_QP_ALT_PATH)
		wire->alt_ah_attr = vector_to_wire(&attr->alt_ah_attr, &vectors[1]);
}

bool vector_from_wire(struct ibv_ah_attr *vector, const Rbk__AddressVector *wire)
{
	bool fits = true;

	if (!wire || (wire->dgid.len && wire->dgid.len != sizeof(vector->grh.dgid)))
		return false;
	if (wire->dgid.len)
		memcpy(vector->grh.dgid.raw, wire->dgid.data, wire->dgid.len);
#define X(field, wire_field) fits &= !NARROWS(vector->field, wire->wire_field);
	VECTOR_FIELDS(X)
#undef X
	/* Programs leave junk in an unused route header, and UCX in a flow label's high bits. */
	if (!vector->is_global)
		vector->grh = (struct ibv_global_route){ 0 };
	vector->grh.flow_label &= FLOW_LABEL_MASK;
	return fits;
}

int qp_attr_from_wire(struct ibv_qp_attr *attr, const Rbk__ModifyQp *wire)
{
	int too_wide = 0;

	memset(attr, 0, sizeof(*attr));
#define X(field, bit) too_wide |= NARROWS(attr->field, wire->field) ? (bit) : 0;
	QP_ATTR_FIELDS(X)
#undef X
	if (!vector_from_wire(&attr->ah_attr, wire->ah_attr))
		too_wide |= IBV_QP_AV;
	if (!vector_from_wire(&attr->alt_ah_attr, wire->alt_ah_attr))
		too_wide |= IBV_QP_ALT_PATH;
	return too_wide & (int)wire->mask;
}

void endpoint_to_wire(const struct rbk_endpoint *endpoint, Rbk__Endpoint *wire)
{
	rbk__endpoint__init(wire);
	wire->gid = (ProtobufCBinaryData){ sizeof(endpoint->gid), (uint8_t *)endpoint->gid.raw };
	wire->lid = endpoint->lid;
	wire->qpn = endpoint->qpn;
	wire->psn = endpoint->psn;
	wire->mtu = endpoint->mtu;
	wire->initiator_depth = endpoint->initiator_depth;
	wire->responder_depth = endpoint->responder_depth;
}

int endpoint_from_wire(struct rbk_endpoint *endpoint, const Rbk__Endpoint *wire,
		       struct error *error)
{
	memset(endpoint, 0, sizeof(*endpoint));
	if (!wire || (wire->gid.len && wire->gid.len != sizeof(endpoint->gid)) ||
	    NARROWS(endpoint->lid, wire->lid) ||
	    NARROWS(endpoint->initiator_depth, wire->initiator_depth) ||
	    NARROWS(endpoint->responder_depth, wire->responder_depth))
		return error_set(error, RBK_E_BAD_ENDPOINT, "peer",
				 "the endpoint is missing or malformed; "
				 "its GID has 16 bytes, its LID 16 bits and each depth 8");
	if (wire->gid.len)
		memcpy(endpoint->gid.raw, wire->gid.data, wire->gid.len);
	endpoint->qpn = wire->qpn;
	endpoint->psn = wire->psn;
	endpoint->mtu = wire->mtu;
	return 0;
}

const char *datapath_name(enum rbk_datapath datapath)
{
	static const char *const names[] = {
		[RBK_DATAPATH_AUTO] = "auto",
		[RBK_DATAPATH_DIRECT] = "direct",
		[RBK_DATAPATH_RELAY] = "relay",
	};

	return datapath < ARRAY_SIZE(names) ? names[datapath] : NULL;
}
