/* Devices as verbs sees them: their list, and the attributes of each as a session can reach them.
 */
#include "proto/attributes.h"

#include <endian.h>

#include "daemon/device/backend-wire.h"
#include "daemon/queue/qp.h"
#include "daemon/requests/handlers.h"

#define DEVICES_LISTED_MAX 256
#define CAP_ATOMIC_WRITE (1ULL << 40) /* in device_cap_flags_ex, where the kernel has it */

/* The other flags stand for features that no brokered object has. */
#define KEPT_CAPS                                                                                  \
	(IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_AUTO_PATH_MIG |          \
	 IBV_DEVICE_UD_AV_PORT_ENFORCE | IBV_DEVICE_CURR_QP_STATE_MOD |                            \
	 IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |    \
	 IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A |   \
	 IBV_DEVICE_MEM_WINDOW_TYPE_2B)

struct device_list {
	Rbk__DeviceEntry entries[DEVICES_LISTED_MAX];
	Rbk__DeviceEntry *pointers[DEVICES_LISTED_MAX];
	size_t count;
};

static void add_entry(struct device_list *list, struct session *session,
		      const struct device *device)
{
	if (list->count == DEVICES_LISTED_MAX)
		return;

	Rbk__DeviceEntry *entry = &list->entries[list->count];
	list->pointers[list->count++] = entry;
	rbk__device_entry__init(entry);
	entry->name = (char *)session_device_name(session, device);
	entry->node_guid = be64toh(device->attr.node_guid);
	entry->port = device->port;
	entry->transport = device->transport;
}

static int list_devices(struct call *call)
{
	struct device_list list = { .count = 0 };
	Rbk__DeviceList reply = RBK__DEVICE_LIST__INIT;
	struct device *first = NULL;
	struct error none;

	/* Programs that are given no device take the first. */
	if (session_peek_device(call->session, "", &first, &none) == 0)
		add_entry(&list, call->session, first);
	list_for_each(struct device, device, &devices, link)
		if (device != first && session_may_use(call->session, device))
			add_entry(&list, call->session, device);
	reply.devices = list.pointers;
	reply.n_devices = list.count;
	return CALL_REPLY(call, -1, DEVICE_LIST, device_list, &reply);
}

const struct handler list_devices_handler = { .steps = { STEP(list_devices) } };

static uint64_t quota(const struct domain *domain, enum resource resource)
{
	return MIN(domain->policy.limit[resource], host_policy.limit[resource]);
}

static void lower(int *attribute, uint64_t limit)
{
	*attribute = (int)MIN((uint64_t)*attribute, limit);
}

static void lower_counts(struct ibv_device_attr *attr, const struct domain *domain,
			 uint32_t features)
{
	lower(&attr->max_qp, quota(domain, RESOURCE_QPS));
	lower(&attr->max_cq, quota(domain, RESOURCE_CQS));
	lower(&attr->max_mr, quota(domain, RESOURCE_REGIONS));
	lower(&attr->max_pd, quota(domain, RESOURCE_PDS));
	lower(&attr->max_mw, quota(domain, RESOURCE_WINDOWS));
	lower(&attr->max_srq, quota(domain, RESOURCE_SRQS));
	lower(&attr->max_ah, quota(domain, RESOURCE_AHS));
	lower(&attr->max_mcast_grp, quota(domain, RESOURCE_MEMBERSHIPS));
	lower(&attr->max_total_mcast_qp_attach, quota(domain, RESOURCE_MEMBERSHIPS));
	if (!(features & RBK_FEATURE_SRQ))
		attr->max_srq = attr->max_srq_wr = attr->max_srq_sge = 0;
	if (!(features & RBK_FEATURE_UD))
		attr->max_ah = 0;
	if (!(features & RBK_FEATURE_MULTICAST))
		attr->max_mcast_grp = attr->max_mcast_qp_attach = attr->max_total_mcast_qp_attach =
			0;
}

/* A ring has a power of two of entries, with one left free. */
static uint32_t next_smaller(uint32_t depth)
{
	return (uint32_t)(power_of_two_from(depth + 1ULL) / 2 - 1);
}

/* The deepest QP that fits in `bytes` with every other size at its limit. */
static uint32_t deepest_qp(const Rbk__DeviceLimits *limits, uint32_t depth, uint64_t bytes)
{
	while (depth > 1 &&
	       qp_memory(&(struct ibv_qp_cap){ depth, depth, limits->max_sge, limits->max_sge,
					       limits->max_inline }) > bytes)
		depth = next_smaller(depth);
	return depth;
}

static uint32_t deepest_cq(uint32_t entries, uint64_t bytes)
{
	while (entries > 1 && cq_memory(entries) > bytes)
		entries = next_smaller(entries);
	return entries;
}

/* The largest QP, CQ and SRQ fit in the quota together. */
static void set_sizes(struct ibv_device_attr *attr, const struct domain *domain,
		      const Rbk__DeviceLimits *limits)
{
	uint64_t share = quota(domain, RESOURCE_QUEUE_MEMORY) / 3;

	attr->max_mr_size = MIN(limits->max_region_length, quota(domain, RESOURCE_PINNED));
	attr->max_qp_wr = (int)deepest_qp(limits, limits->max_queue_depth, share);
	attr->max_srq_wr = (int)deepest_qp(limits, limits->max_srq_depth, share);
	attr->max_cqe = (int)deepest_cq(limits->max_cq_entries, share);
	attr->max_sge = (int)limits->max_sge;
	attr->max_srq_sge = (int)limits->max_srq_sge;
	lower(&attr->max_sge_rd, limits->max_sge);
	attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = (int)limits->max_read_depth;
}

/* What a query has found. The session's hold on the device keeps it for a worker. */
struct query {
	struct session_device *opened;
	struct ibv_port_attr port;
};

static int open_for_device(struct call *call)
{
	return session_device_obtain(call, call->request->query_device->device, call->state);
}

static int describe_device(struct call *call)
{
	const struct context *context = ((struct query *)call->state)->opened->context;
	const struct device *device = context->dev.device;
	Rbk__DeviceLimits limits = context_limits(context);
	struct ibv_device_attr_ex extended = { .orig_attr = device->attr };
	struct ibv_device_attr *attr = &extended.orig_attr;
	Rbk__DeviceAttributes reply;

	set_sizes(attr, context->domain, &limits);
	lower_counts(attr, context->domain, limits.features);
	attr->phys_port_cnt = device->port;
	attr->device_cap_flags &= KEPT_CAPS;
	extended.device_cap_flags_ex =
		attr->device_cap_flags |
		(limits.features & RBK_FEATURE_ATOMIC_WRITE ? CAP_ATOMIC_WRITE : 0);
	device_attr_to_wire(&extended, &reply);
	return CALL_REPLY(call, -1, DEVICE_ATTRIBUTES, device_attributes, &reply);
}

const struct handler query_device_handler = {
	.steps = { STEP(open_for_device), STEP(describe_device) },
	.state_size = sizeof(struct query),
};

static int open_for_port(struct call *call)
{
	return session_device_obtain(call, call->request->query_port->device, call->state);
}

/* An adapter asks its firmware. */
static int read_port(struct call *call)
{
	struct query *query = call->state;
	const struct device *device = query->opened->context->dev.device;
	int result = device->ops->query_port(device, &query->port);

	if (result < 0)
		return device_error(&call->error, device, result, "read its port's attributes");
	query->port.gid_tbl_len = MIN(query->port.gid_tbl_len, DEVICE_GIDS_MAX);
	query->port.max_msg_sz = (uint32_t)MIN(device->limits.max_message_length, UINT32_MAX);
	return 0;
}

static int describe_port(struct call *call)
{
	Rbk__PortAttributes reply;

	port_attr_to_wire(&((struct query *)call->state)->port, &reply);
	return CALL_REPLY(call, -1, PORT_ATTRIBUTES, port_attributes, &reply);
}

const struct handler query_port_handler = {
	.steps = { STEP(open_for_port), WORKER_STEP(read_port, NULL), STEP(describe_port) },
	.state_size = sizeof(struct query),
};

static int query_gids(struct call *call)
{
	struct ibv_gid_entry entries[DEVICE_GIDS_MAX];
	Rbk__Gid gids[DEVICE_GIDS_MAX];
	Rbk__Gid *pointers[DEVICE_GIDS_MAX];
	Rbk__GidTable reply = RBK__GID_TABLE__INIT;
	struct device *device;

	if (session_find_device(call->session, call->request->query_gids->device, &device,
				&call->error) < 0)
		return error_result(&call->error);

	int count = device->ops->query_gids(device, entries);
	if (count < 0)
		return device_error(&call->error, device, count, "read its GID table");
	for (int i = 0; i < count; i++) {
		pointers[i] = &gids[i];
		gid_to_wire(&entries[i], pointers[i]);
	}
	reply.gids = pointers;
	reply.n_gids = (size_t)count;
	return CALL_REPLY(call, -1, GID_TABLE, gid_table, &reply);
}

const struct handler query_gids_handler = { .steps = { STEP(query_gids) } };
