#include "daemon/device/local/device.h"

#include <endian.h>
#include <limits.h>

#include "daemon/device/cm/cm.h"
#include "daemon/device/local/local.h"
#include "daemon/device/local/memory.h"
#include "proto/access.h"

#define GID_COUNT 16
#define DEFAULT_PKEY 0xffff
/* Locally administered, so that they are no vendor's. */
#define VENDOR_ID 0x027262
#define NODE_GUID 0x027262fffe6b0001
/* In the encoding of a port's attributes. Programs rank devices by speed, and memory has about
 * this. */
#define WIDTH_1X 1
#define SPEED_25_GBPS 32
#define LINK_UP 5

/* The IPv6 loopback address, then the IPv4 one. */
static const union ibv_gid loopback_gids[] = {
	{ .raw = { [15] = 1 } },
	{ .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
};

static int query_port(const struct device *device, struct ibv_port_attr *port)
{
	*port = (struct ibv_port_attr){ .state = IBV_PORT_ACTIVE,
					.max_mtu = LOCAL_MTU,
					.active_mtu = LOCAL_MTU,
					.gid_tbl_len = GID_COUNT,
					.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
					.pkey_tbl_len = 1,
					.lid = LOCAL_LID,
					.max_vl_num = 1,
					.active_width = WIDTH_1X,
					.active_speed = SPEED_25_GBPS,
					.phys_state = LINK_UP,
					.link_layer = IBV_LINK_LAYER_ETHERNET };
	return 0;
}

static int query_gid(const struct device *device, uint32_t index, struct ibv_gid_entry *entry)
{
	if (index >= ARRAY_SIZE(loopback_gids))
		return -ENODATA;
	*entry = (struct ibv_gid_entry){ loopback_gids[index], index, device->port,
					 IBV_GID_TYPE_ROCE_V2, 0 };
	return 0;
}

static int query_gids(const struct device *device, struct ibv_gid_entry gids[DEVICE_GIDS_MAX])
{
	for (uint32_t index = 0; index < ARRAY_SIZE(loopback_gids); index++)
		query_gid(device, index, &gids[index]);
	return ARRAY_SIZE(loopback_gids);
}

static int query_pkey(const struct device *device, uint32_t index, uint16_t *pkey)
{
	*pkey = DEFAULT_PKEY;
	return 0;
}

static int query_addresses(const struct device *device,
			   struct host_address addresses[DEVICE_ADDRESSES_MAX])
{
	for (size_t i = 0; i < ARRAY_SIZE(loopback_gids); i++) {
		addresses[i] = (struct host_address){ .has_carrier = true };
		netaddr_from_gid(&addresses[i].address, &loopback_gids[i], 0);
	}
	return ARRAY_SIZE(loopback_gids);
}

static void close_local(struct device *device)
{
	free(container_of(device, struct local_device, device));
}

static const struct device_ops local_ops = {
	.query_port = query_port,
	.query_gids = query_gids,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.query_addresses = query_addresses,
	.close = close_local,
};

/* It has as many of each object as the quotas allow. */
static struct ibv_device_attr attributes(void)
{
	return (struct ibv_device_attr){
		.fw_ver = PACKAGE_VERSION,
		.node_guid = htobe64(NODE_GUID),
		.sys_image_guid = htobe64(NODE_GUID),
		.page_size_cap = ~(base_page_size() - 1),
		.vendor_id = VENDOR_ID,
		.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID |
				    IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_MEM_MGT_EXTENSIONS |
				    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_qp = INT_MAX,
		.max_cq = INT_MAX,
		.max_mr = INT_MAX,
		.max_pd = INT_MAX,
		.max_mw = INT_MAX,
		.max_ah = INT_MAX,
		.max_srq = INT_MAX,
		.max_sge_rd = RING_SGE_MAX,
		.max_res_rd_atom = INT_MAX,
		.max_mcast_grp = INT_MAX,
		.max_mcast_qp_attach = LOCAL_GROUP_QPS_MAX,
		.max_total_mcast_qp_attach = INT_MAX,
		.max_pkeys = 1,
	};
}

int local_device_open(struct error *error)
{
	struct local_device *local = calloc(1, sizeof(*local));

	if (!local)
		return error_no_memory(error);
	local->device = (struct device){
		.name = LOCAL_DEVICE_NAME,
		.driver = LOCAL_DEVICE_NAME,
		.port = 1,
		.transport = TRANSPORT_ROCE,
		.checks_qp_access = true,
		.moves_mrs = true,
		/* No more than rxe's, but for CQs: programs written for adapters want those large. */
		.limits = {
			.base = PROTOBUF_C_MESSAGE_INIT(&rbk__device_limits__descriptor),
			.access = ACCESS_RIGHTS,
			.max_queue_depth = 1 << 14,
			.max_sge = RING_SGE_MAX,
			.max_inline = RING_INLINE_MAX,
			.max_cq_entries = (1 << 22) - 1,
			.max_read_depth = 128,
			.max_region_length = UINT64_MAX,
			.max_message_length = 2 * GIB,
			.gid_count = GID_COUNT,
			.pkey_count = 1,
			.features = RBK_FEATURE_SRQ | RBK_FEATURE_UC | RBK_FEATURE_UD |
				    RBK_FEATURE_MULTICAST | RBK_FEATURE_ATOMIC_WRITE,
			.max_srq_depth = 1 << 14,
			.max_srq_sge = RING_SGE_MAX,
		},
		.attr = attributes(),
		.ops = &local_ops,
		.cm = &local_cm_ops,
		.relay = &local_backend,
	};
	span_guard_install();
	shortcuts_start();
	list_append(&devices, &local->device.link);
	return 0;
}
