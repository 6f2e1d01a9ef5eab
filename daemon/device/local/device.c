#include "daemon/device/local/device.h"

#include "daemon/device/cm/cm.h"
#include "daemon/device/local/local.h"
#include "daemon/device/local/memory.h"
#include "proto/access.h"

#define GID_COUNT 16
#define DEFAULT_PKEY 0xffff

/* The IPv6 loopback address, then the IPv4 one. */
static const union ibv_gid loopback_gids[] = {
	{ .raw = { [15] = 1 } },
	{ .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
};

static int query_port(const struct device *device, struct ibv_port_attr *port)
{
	*port = (struct ibv_port_attr){ .state = IBV_PORT_ACTIVE,
					.max_mtu = LOCAL_MTU,
					.active_mtu = LOCAL_MTU };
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
		/* No more than rxe's, so that what runs here runs there. */
		.limits = {
			.base = PROTOBUF_C_MESSAGE_INIT(&rbk__device_limits__descriptor),
			.access = ACCESS_RIGHTS,
			.max_queue_depth = 1 << 14,
			.max_sge = RING_SGE_MAX,
			.max_inline = RING_INLINE_MAX,
			.max_cq_entries = (1 << 15) - 1,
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
		.ops = &local_ops,
		.cm = &local_cm_ops,
		.relay = &local_backend,
	};
	span_guard_install();
	list_append(&devices, &local->device.link);
	return 0;
}
