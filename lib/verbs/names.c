/* Words for the enums of verbs, and the numbers of its rates. */
#include "lib/verbs/report.h"
#include "rdmabroker.h"

/* Older releases of verbs.h lack it. */
EXPORT const char *opcode_name(unsigned int opcode) __asm__("ibv_wr_opcode_str");

#define NAME_IN(names, value)                                                                      \
	((size_t)(value) < ARRAY_SIZE(names) && (names)[value] ? (names)[value] : "unknown")

EXPORT const char *ibv_node_type_str(enum ibv_node_type type)
{
	static const char *const names[] = {
		[IBV_NODE_CA] = "channel adapter",
		[IBV_NODE_SWITCH] = "switch",
		[IBV_NODE_ROUTER] = "router",
		[IBV_NODE_RNIC] = "iWARP adapter",
	};

	return NAME_IN(names, type);
}

EXPORT const char *ibv_port_state_str(enum ibv_port_state state)
{
	static const char *const names[] = {
		[IBV_PORT_NOP] = "unchanged", [IBV_PORT_DOWN] = "down",
		[IBV_PORT_INIT] = "init",     [IBV_PORT_ARMED] = "armed",
		[IBV_PORT_ACTIVE] = "active", [IBV_PORT_ACTIVE_DEFER] = "active, deferring errors",
	};

	return NAME_IN(names, state);
}

EXPORT const char *ibv_event_type_str(enum ibv_event_type type)
{
	static const char *const names[] = {
		[IBV_EVENT_CQ_ERR] = "CQ error",
		[IBV_EVENT_QP_FATAL] = "fatal QP error",
		[IBV_EVENT_QP_REQ_ERR] = "invalid request to a QP",
		[IBV_EVENT_QP_ACCESS_ERR] = "access violation on a QP",
		[IBV_EVENT_COMM_EST] = "communication established",
		[IBV_EVENT_SQ_DRAINED] = "send queue drained",
		[IBV_EVENT_PATH_MIG] = "path migrated",
		[IBV_EVENT_PATH_MIG_ERR] = "path migration failed",
		[IBV_EVENT_DEVICE_FATAL] = "fatal device error",
		[IBV_EVENT_PORT_ACTIVE] = "port active",
		[IBV_EVENT_PORT_ERR] = "port down",
		[IBV_EVENT_LID_CHANGE] = "LID changed",
		[IBV_EVENT_PKEY_CHANGE] = "partition keys changed",
		[IBV_EVENT_SM_CHANGE] = "subnet manager changed",
		[IBV_EVENT_SRQ_ERR] = "fatal SRQ error",
		[IBV_EVENT_SRQ_LIMIT_REACHED] = "SRQ limit reached",
		[IBV_EVENT_QP_LAST_WQE_REACHED] = "last WQE reached",
		[IBV_EVENT_CLIENT_REREGISTER] = "subnet manager asks to register again",
		[IBV_EVENT_GID_CHANGE] = "GIDs changed",
		[IBV_EVENT_WQ_FATAL] = "fatal work queue error",
	};

	return NAME_IN(names, type);
}

EXPORT const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	static const char *const names[] = {
		[IBV_WC_SUCCESS] = "success",
		[IBV_WC_LOC_LEN_ERR] = "local length error",
		[IBV_WC_LOC_QP_OP_ERR] = "local QP operation error",
		[IBV_WC_LOC_EEC_OP_ERR] = "local EE context operation error",
		[IBV_WC_LOC_PROT_ERR] = "local protection error",
		[IBV_WC_WR_FLUSH_ERR] = "work request flushed",
		[IBV_WC_MW_BIND_ERR] = "memory window bind error",
		[IBV_WC_BAD_RESP_ERR] = "bad response",
		[IBV_WC_LOC_ACCESS_ERR] = "local access error",
		[IBV_WC_REM_INV_REQ_ERR] = "remote invalid request error",
		[IBV_WC_REM_ACCESS_ERR] = "remote access error",
		[IBV_WC_REM_OP_ERR] = "remote operation error",
		[IBV_WC_RETRY_EXC_ERR] = "transport retry counter exceeded",
		[IBV_WC_RNR_RETRY_EXC_ERR] = "RNR retry counter exceeded",
		[IBV_WC_LOC_RDD_VIOL_ERR] = "local RDD violation",
		[IBV_WC_REM_INV_RD_REQ_ERR] = "remote invalid RD request",
		[IBV_WC_REM_ABORT_ERR] = "aborted by the peer",
		[IBV_WC_INV_EECN_ERR] = "invalid EE context number",
		[IBV_WC_INV_EEC_STATE_ERR] = "invalid EE context state",
		[IBV_WC_FATAL_ERR] = "fatal error",
		[IBV_WC_RESP_TIMEOUT_ERR] = "response timed out",
		[IBV_WC_GENERAL_ERR] = "general error",
		[IBV_WC_TM_ERR] = "tag matching error",
		[IBV_WC_TM_RNDV_INCOMPLETE] = "tag matching rendezvous unfinished",
	};

	return NAME_IN(names, status);
}

const char *opcode_name(unsigned int opcode)
{
	static const char *const names[] = {
		[IBV_WR_RDMA_WRITE] = "write",
		[IBV_WR_RDMA_WRITE_WITH_IMM] = "write with immediate",
		[IBV_WR_SEND] = "send",
		[IBV_WR_SEND_WITH_IMM] = "send with immediate",
		[IBV_WR_RDMA_READ] = "read",
		[IBV_WR_ATOMIC_CMP_AND_SWP] = "compare and swap",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "fetch and add",
		[IBV_WR_LOCAL_INV] = "local invalidate",
		[IBV_WR_BIND_MW] = "bind window",
		[IBV_WR_SEND_WITH_INV] = "send with invalidate",
		[IBV_WR_ATOMIC_WRITE] = "atomic write",
	};

	return NAME_IN(names, opcode);
}

/* The signalling rates of InfiniBand, by their codes. Some count as no multiple of the base. */
static const struct {
	int mbps;
	int multiple;
} rates[] = {
	[2] = { 2500, 1 },	[3] = { 10000, 4 },	 [4] = { 30000, 12 },
	[5] = { 5000, 2 },	[6] = { 20000, 8 },	 [7] = { 40000, 16 },
	[8] = { 60000, 24 },	[9] = { 80000, 32 },	 [10] = { 120000, 48 },
	[11] = { 14062, 0 },	[12] = { 56250, 0 },	 [13] = { 112500, 0 },
	[14] = { 168750, 0 },	[15] = { 25781, 0 },	 [16] = { 103125, 0 },
	[17] = { 206250, 0 },	[18] = { 309375, 0 },	 [19] = { 28125, 11 },
	[20] = { 53125, 20 },	[21] = { 425000, 160 },	 [22] = { 637500, 240 },
	[23] = { 850000, 320 }, [24] = { 1275000, 480 },
};

EXPORT int ibv_rate_to_mbps(enum ibv_rate rate)
{
	return rate < ARRAY_SIZE(rates) && rates[rate].mbps ? rates[rate].mbps : -1;
}

EXPORT int ibv_rate_to_mult(enum ibv_rate rate)
{
	return rate < ARRAY_SIZE(rates) && rates[rate].multiple ? rates[rate].multiple : -1;
}

EXPORT enum ibv_rate mbps_to_ibv_rate(int mbps)
{
	for (enum ibv_rate rate = 0; rate < ARRAY_SIZE(rates); rate++)
		if (rates[rate].mbps == mbps)
			return rate;
	return IBV_RATE_MAX;
}

EXPORT enum ibv_rate mult_to_ibv_rate(int multiple)
{
	for (enum ibv_rate rate = 0; rate < ARRAY_SIZE(rates); rate++)
		if (rates[rate].multiple == multiple)
			return rate;
	return IBV_RATE_MAX;
}
