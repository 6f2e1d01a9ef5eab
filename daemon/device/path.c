#include "daemon/device/path.h"

#include <string.h>

#define HOP_LIMIT 64

/* 4 or 6, as RoCE reads the GID. */
static int gid_ip_version(const union ibv_gid *gid)
{
	return gid->global.subnet_prefix == 0 && be64toh(gid->global.interface_id) >> 32 == 0xffff
		       ? 4
		       : 6;
}

struct gid_choice {
	const struct device *device;
	const struct conn_options *options;
	struct host_address own[DEVICE_ADDRESSES_MAX];
	int own_count;
};

static bool is_announced(const struct conn_options *options)
{
	return options->announced.gid.global.subnet_prefix ||
	       options->announced.gid.global.interface_id;
}

/* NULL for the address of a container, or of an interface that is down. */
static const struct host_address *find_own(const struct ibv_gid_entry *entry,
					   const struct gid_choice *choice)
{
	union netaddr address;

	netaddr_from_gid(&address, &entry->gid, 0);
	for (int i = 0; i < choice->own_count; i++)
		if (choice->own[i].interface == entry->ndev_ifindex &&
		    netaddr_same_host(&choice->own[i].address, &address))
			return &choice->own[i];
	return NULL;
}

static int rank_by_address(const struct ibv_gid_entry *entry, const struct gid_choice *choice)
{
	const struct host_address *own = find_own(entry, choice);
	/* RoCE v2 crosses the most networks. */
	int rank = entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 * HOST_ADDRESS_RANK_MAX : 0;
	struct host_address unlisted = { 0 };

	if (own)
		return rank + 2 * host_address_rank(own, AF_INET);
	/* The GID that the kernel makes from the MAC address works without being an IP address. */
	netaddr_from_gid(&unlisted.address, &entry->gid, 0);
	if (netaddr_is_link_local(&unlisted.address))
		return rank + 2 * host_address_rank(&unlisted, AF_INET) - 1;
	return 0;
}

/* 0 if it will not do. */
static int rank_gid(const struct ibv_gid_entry *entry, const struct gid_choice *choice)
{
	const struct conn_options *options = choice->options;

	if (is_announced(options)) {
		if (memcmp(entry->gid.raw, options->announced.gid.raw, sizeof(entry->gid.raw)) !=
			    0 ||
		    entry->gid_type != options->announced.gid_type)
			return 0;
		return entry->ndev_ifindex == options->announced.ndev_ifindex
			       ? 2
			       : !!find_own(entry, choice);
	}
	if (options->ip_version != OPTION_UNSET &&
	    gid_ip_version(&entry->gid) != options->ip_version)
		return 0;
	if (options->gid_index != OPTION_UNSET)
		return entry->gid_index == (uint32_t)options->gid_index;
	return choice->device->transport == TRANSPORT_ROCE ? rank_by_address(entry, choice) : 1;
}

static int refuse_lost_gid(const struct device *device, const struct conn_options *options,
			   struct error *error)
{
	union netaddr address;

	netaddr_from_gid(&address, &options->announced.gid, 0);
	return error_set(error, RBK_E_NO_GID, "gid",
			 "%s no longer has the GID %s, which the QP's endpoint names; "
			 "get the endpoint again, and give the peer the new one",
			 device->name, netaddr_format_host(&address).text);
}

static int choose_gid(struct local_end *local, const struct device *device,
		      const struct conn_options *options, struct error *error)
{
	struct gid_choice choice = { .device = device, .options = options };
	struct ibv_gid_entry gids[DEVICE_GIDS_MAX];
	int count = device->ops->query_gids(device, gids);
	char place[32] = "";
	int best = 0;

	choice.own_count = count < 0 ? count : device->ops->query_addresses(device, choice.own);
	if (choice.own_count < 0)
		return device_error(error, device, choice.own_count, "report its GIDs");
	for (int i = 0; i < count; i++) {
		int rank = rank_gid(&gids[i], &choice);

		if (rank > best) {
			best = rank;
			local->endpoint.gid = gids[i].gid;
			local->gid = gids[i];
		}
	}
	if (best)
		return 0;
	if (is_announced(options))
		return refuse_lost_gid(device, options, error);
	if (options->gid_index != OPTION_UNSET)
		snprintf(place, sizeof(place), " at index %d", options->gid_index);
	return error_limit(error, RBK_E_NO_GID, "gid_index", (uint64_t)MAX(options->gid_index, 0),
			   0, "%s has no %sGID%s", device->name,
			   options->ip_version == OPTION_UNSET ? ""
			   : options->ip_version == 4	       ? "IPv4 "
							       : "IPv6 ",
			   place);
}

static int refuse_mtu(int asked, uint32_t limit, const char *whose, struct error *error)
{
	return error_limit(
		error, RBK_E_DEVICE_LIMIT, "mtu", (uint64_t)asked, limit,
		"mtu is %d, and that of %s is %u; leave it out to get the smaller of the two ends'",
		asked, whose, limit);
}

int local_end_choose(struct local_end *local, const struct device *device,
		     const struct conn_options *options, struct error *error)
{
	struct ibv_port_attr port;

	if (device->transport == TRANSPORT_IWARP)
		return error_set(error, RBK_E_UNSUPPORTED, "device",
				 "%s is an iWARP device, whose QPs connect only by rdma_cm; "
				 "use rbk_connect() and rbk_accept()",
				 device->name);

	int result = device->ops->query_port(device, &port);
	if (result < 0)
		return device_error(error, device, result, "report its port");
	if (options->mtu > (int)mtu_bytes(port.active_mtu))
		return refuse_mtu(options->mtu, mtu_bytes(port.active_mtu), device->name, error);
	local->endpoint = (struct rbk_endpoint){
		.lid = port.lid,
		.mtu = options->mtu == OPTION_UNSET ? mtu_bytes(port.active_mtu)
						    : (uint32_t)options->mtu,
		.initiator_depth = (uint8_t)options->initiator_depth,
		.responder_depth = (uint8_t)options->responder_depth,
	};
	local->needs_route_header =
		device->transport != TRANSPORT_INFINIBAND || port.flags & IBV_QPF_GRH_REQUIRED;
	return choose_gid(local, device, options, error);
}

void path_apply_options(struct path *path, const struct conn_options *options)
{
	if (options->traffic_class != OPTION_UNSET)
		path->rtr.ah_attr.grh.traffic_class = (uint8_t)options->traffic_class;
	if (options->service_level != OPTION_UNSET)
		path->rtr.ah_attr.sl = (uint8_t)options->service_level;
	path->rtr.min_rnr_timer = (uint8_t)options->min_rnr_timer;
	path->rts.timeout = (uint8_t)options->ack_timeout;
	path->rts.retry_cnt = (uint8_t)options->retry_count;
	path->rts.rnr_retry = (uint8_t)options->rnr_retry;
}

static int agree_on_mtu(enum ibv_mtu *mtu, uint32_t own, uint32_t peer,
			const struct conn_options *options, struct error *error)
{
	bool valid = peer == 0;

	for (enum ibv_mtu candidate = IBV_MTU_256; candidate <= IBV_MTU_4096; candidate++) {
		valid |= mtu_bytes(candidate) == peer;
		if (mtu_bytes(candidate) == (peer ? MIN(own, peer) : own))
			*mtu = candidate;
	}
	if (!valid)
		return error_limit(
			error, RBK_E_QP_ATTR_VALUE, "mtu", peer, mtu_bytes(IBV_MTU_4096),
			"the peer's mtu is %u; give it in bytes, as 256, 512, 1024, 2048 or 4096",
			peer);
	return peer && options->mtu > (int)peer ? refuse_mtu(options->mtu, peer, "the peer", error)
						: 0;
}

int path_between(struct path *path, const struct device *device, const struct local_end *local,
		 const struct rbk_endpoint *peer, const struct conn_options *options,
		 struct error *error)
{
	const struct rbk_endpoint *own = &local->endpoint;
	uint8_t gid_index = (uint8_t)local->gid.gid_index;
	uint64_t subnet = peer->gid.global.subnet_prefix;
	struct rbk_qp_faults faults;

	path->rtr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTR,
		.dest_qp_num = peer->qpn,
		.rq_psn = peer->psn,
		.max_dest_rd_atomic = MIN(own->responder_depth, peer->initiator_depth),
		.ah_attr = {
			.grh = { .dgid = peer->gid, .sgid_index = gid_index, .hop_limit = HOP_LIMIT },
			.dlid = peer->lid,
			/* Most InfiniBand ports need it only to leave their subnet. */
			.is_global = local->needs_route_header ||
				     (subnet && subnet != own->gid.global.subnet_prefix),
			.port_num = device->port,
		},
	};
	path->rtr_mask = IBV_QP_STATE | TO_RTR;
	path->rts = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTS,
		.sq_psn = own->psn,
		.max_rd_atomic = MIN(own->initiator_depth, peer->responder_depth),
	};
	path->rts_mask = IBV_QP_STATE | TO_RTS;
	path_apply_options(path, options);

	struct qp_change change = { .type = IBV_QPT_RC,
				    .state = IBV_QPS_INIT,
				    .attr = &path->rtr,
				    .mask = path->rtr_mask };
	if (agree_on_mtu(&path->rtr.path_mtu, own->mtu, peer->mtu, options, error) < 0 ||
	    qp_change_check(&change, device, &faults, error) < 0)
		return error_result(error);
	if (device->transport == TRANSPORT_ROCE &&
	    gid_ip_version(&own->gid) != gid_ip_version(&peer->gid))
		return error_set(error, RBK_E_QP_ATTR_VALUE, "gid",
				 "this end's GID is IPv%d and the peer's is IPv%d; "
				 "ask for the same family at both ends",
				 gid_ip_version(&own->gid), gid_ip_version(&peer->gid));
	return 0;
}

int path_error(struct error *error, const struct device *device, const struct ibv_ah_attr *vector,
	       int result, const char *action)
{
	union netaddr peer;

	if (!is_unreachable(result))
		return device_error(error, device, result, action);
	netaddr_from_gid(&peer, &vector->grh.dgid, 0);
	return error_set(error, RBK_E_NO_ROUTE, "gid", "%s cannot be reached from %s: %s",
			 netaddr_format_host(&peer).text, device->name, strerror(-result));
}
