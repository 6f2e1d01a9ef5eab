#include "daemon/device/direct/mlx5-address.h"

#include "proto/driver/mlx5.h"

#ifdef HAVE_MLX5
#include <rdma/mlx5-abi.h>

#include "daemon/base/random.h"
#include "daemon/device/direct/commands.h"

#define RATE_OFFSET 5
#define HAS_ROUTE_HEADER (1U << 30)
#define GID_INDEX_SHIFT 20

/* Every adapter has the rates of InfiniBand's first table. Another becomes the next of those, or 0
 * for no limit. */
static uint8_t rate_code(uint8_t rate)
{
	static const uint8_t rounded_up[] = {
		[IBV_RATE_14_GBPS] = IBV_RATE_20_GBPS,	 [IBV_RATE_25_GBPS] = IBV_RATE_30_GBPS,
		[IBV_RATE_28_GBPS] = IBV_RATE_30_GBPS,	 [IBV_RATE_50_GBPS] = IBV_RATE_60_GBPS,
		[IBV_RATE_56_GBPS] = IBV_RATE_60_GBPS,	 [IBV_RATE_100_GBPS] = IBV_RATE_120_GBPS,
		[IBV_RATE_112_GBPS] = IBV_RATE_120_GBPS,
	};

	if (rate > IBV_RATE_120_GBPS)
		rate = rate < ARRAY_SIZE(rounded_up) ? rounded_up[rate] : 0;
	return rate < IBV_RATE_2_5_GBPS ? 0 : (uint8_t)(rate + RATE_OFFSET);
}

static void write_route(struct mlx5_wqe_av *address, const struct ibv_global_route *route,
			uint32_t flags)
{
	address->tclass = route->traffic_class;
	address->hop_limit = route->hop_limit;
	address->grh_gid_fl = htobe32(flags | (uint32_t)route->sgid_index << GID_INDEX_SHIFT |
				      (route->flow_label & IB_GRH_FLOWLABEL_MASK));
	memcpy(address->rgid, route->dgid.raw, sizeof(address->rgid));
}

static void write_for_infiniband(struct mlx5_wqe_av *address, const struct ibv_ah_attr *attr)
{
	address->stat_rate_sl |= attr->sl & 0xf;
	address->fl_mlid = attr->src_path_bits & 0x7f;
	address->rlid = htobe16(attr->dlid);
	if (attr->is_global)
		write_route(address, &attr->grh, HAS_ROUTE_HEADER);
}

/* RoCE v2 has its UDP source port in the LID's place. Switches spread flows by it. */
static int write_for_roce(struct mlx5_wqe_av *address, const struct ibv_ah_attr *attr,
			  const struct device *device)
{
	uint32_t flow = attr->grh.flow_label & IB_GRH_FLOWLABEL_MASK;
	struct ibv_gid_entry source;
	int result = device->ops->query_gid(device, attr->grh.sgid_index, &source);

	if (result < 0)
		return result;
	address->stat_rate_sl |= (uint8_t)((attr->sl & 0x7) << 1);
	if (source.gid_type == IBV_GID_TYPE_ROCE_V2)
		address->rlid = htobe16(
			ibv_flow_label_to_udp_sport(flow ? flow : (uint32_t)random_number()));
	write_route(address, &attr->grh, 0);
	return 0;
}

/* The kernel's AH checks the address, and on RoCE finds the next hop's MAC. */
int mlx5_create_address(struct dev_client *client, struct dev_ah *ah)
{
	const struct device *device = client->context->device;
	struct mlx5_wqe_av address = { .stat_rate_sl =
					       (uint8_t)(rate_code(ah->attr.static_rate) << 4) };
	struct mlx5_ib_create_ah_resp made = { 0 };
	int result = 0;

	if (device->transport == TRANSPORT_ROCE)
		result = write_for_roce(&address, &ah->attr, device);
	else
		write_for_infiniband(&address, &ah->attr);
	if (result == 0)
		result = direct_create_ah(client, ah, DRIVER_PART(UVERBS_DRIVER_OUT(made)));
	memcpy(address.rmac, made.dmac, sizeof(address.rmac));
	SET_INFO(ah, address);
	return result;
}
#endif
