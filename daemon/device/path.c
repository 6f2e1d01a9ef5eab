#include "daemon/device/path.h"

#include <string.h>

#define DEFAULT_READ_DEPTH 16
#define DEFAULT_ACK_TIMEOUT 16	 /* 268 ms */
#define DEFAULT_MIN_RNR_TIMER 12 /* 0.64 ms */
#define RETRIES_MAX 7
#define HOP_LIMIT 64

static int choose(int *choice, int32_t asked, int usual, int limit, const char *field,
		  struct error *error)
{
	if (asked < RBK_ZERO || asked > limit)
		return error_limit(error, RBK_E_DEVICE_LIMIT, field, (uint64_t)(int64_t)asked,
				   (uint64_t)limit, "%s is %d, and must be from 0 to %d", field,
				   asked, limit);
	*choice = asked == 0 ? MIN(usual, limit) : MAX(asked, 0);
	return 0;
}

int tuning_from_wire(struct tuning *tuning, const Rbk__Tuning *wire, const struct device *device,
		     struct error *error)
{
	static const Rbk__Tuning none = RBK__TUNING__INIT;
	int depth = (int)device->limits.max_read_depth;

	if (!wire)
		wire = &none;
	tuning->ack_timeout = DEFAULT_ACK_TIMEOUT;
	tuning->min_rnr_timer = DEFAULT_MIN_RNR_TIMER;
#define CHOOSE(field, usual, limit)                                                                \
	(choose(&tuning->field, wire->field, usual, limit, #field, error) < 0)
	if (CHOOSE(initiator_depth, DEFAULT_READ_DEPTH, depth) ||
	    CHOOSE(responder_depth, DEFAULT_READ_DEPTH, depth) ||
	    CHOOSE(retry_count, RETRIES_MAX, RETRIES_MAX) ||
	    CHOOSE(rnr_retry, RETRIES_MAX, RETRIES_MAX))
		return error_result(error);
#undef CHOOSE
	return 0;
}

/* RoCE v2 with a routable address works across the most networks, and IPv4 is the likeliest. */
static int rank_gid(const struct ibv_gid_entry *entry)
{
	union netaddr address;

	netaddr_from_gid(&address, &entry->gid, 0);
	return 4 * (entry->gid_type == IBV_GID_TYPE_ROCE_V2) +
	       2 * !netaddr_is_link_local(&address) + (address.any.sa_family == AF_INET);
}

int endpoint_of_device(struct endpoint *endpoint, const struct device *device,
		       const struct tuning *tuning, struct error *error)
{
	struct ibv_gid_entry gids[DEVICE_GIDS_MAX] = { 0 };
	const struct ibv_gid_entry *best = gids;
	struct ibv_port_attr port;

	if (device->transport == TRANSPORT_IWARP)
		return error_set(error, RBK_E_UNSUPPORTED, "device",
				 "%s is an iWARP device, whose QPs connect only by rdma_cm; "
				 "use rbk_connect() and rbk_accept()",
				 device->name);

	int count = device->ops->query_port(device, &port);
	if (count == 0)
		count = device->ops->query_gids(device, gids);
	if (count < 0)
		return device_error(error, device, count, "report its port");
	if (count == 0)
		return error_set(error, RBK_E_NO_ROUTE, "gid_index",
				 "%s has no GID; bring its interface up and give it an address",
				 device->name);
	for (int i = 1; i < count; i++)
		if (rank_gid(&gids[i]) > rank_gid(best))
			best = &gids[i];
	*endpoint = (struct endpoint){
		.gid = best->gid,
		.gid_index = best->gid_index,
		.lid = port.lid,
		.mtu = port.active_mtu,
		.initiator_depth = (uint8_t)tuning->initiator_depth,
		.responder_depth = (uint8_t)tuning->responder_depth,
	};
	return 0;
}

void path_between(struct path *path, const struct device *device, const struct endpoint *local,
		  const struct endpoint *peer, const struct tuning *tuning)
{
	/* InfiniBand needs a route header only to leave its subnet. */
	bool global = device->transport != TRANSPORT_INFINIBAND ||
		      local->gid.global.subnet_prefix != peer->gid.global.subnet_prefix;

	path->rtr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTR,
		.path_mtu = MIN(local->mtu, peer->mtu),
		.dest_qp_num = peer->qpn,
		.rq_psn = peer->psn,
		.max_dest_rd_atomic = MIN(local->responder_depth, peer->initiator_depth),
		.min_rnr_timer = (uint8_t)tuning->min_rnr_timer,
		.ah_attr = {
			.grh = { .dgid = peer->gid, .sgid_index = (uint8_t)local->gid_index, .hop_limit = HOP_LIMIT },
			.dlid = peer->lid,
			.is_global = global,
			.port_num = device->port,
		},
	};
	path->rtr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	path->rts = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTS,
		.sq_psn = local->psn,
		.timeout = (uint8_t)tuning->ack_timeout,
		.retry_cnt = (uint8_t)tuning->retry_count,
		.rnr_retry = (uint8_t)tuning->rnr_retry,
		.max_rd_atomic = MIN(local->initiator_depth, peer->responder_depth),
	};
	path->rts_mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
}
