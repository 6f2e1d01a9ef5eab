#include "proto/qp.h"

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
