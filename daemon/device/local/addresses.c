#include "daemon/device/local/addresses.h"

bool local_reaches(const struct ibv_ah_attr *address)
{
	union netaddr peer;

	netaddr_from_gid(&peer, &address->grh.dgid, 0);
	return netaddr_is_loopback(&peer) || (!address->is_global && address->dlid);
}

bool local_is_ipv4(const struct ibv_ah_attr *address)
{
	union netaddr peer;

	netaddr_from_gid(&peer, &address->grh.dgid, 0);
	return address->is_global && peer.any.sa_family == AF_INET;
}

bool local_is_multicast(const struct ibv_ah_attr *address)
{
	const uint8_t *bytes = address->grh.dgid.raw;

	if (local_is_ipv4(address))
		return IN_MULTICAST((uint32_t)bytes[12] << 24);
	return address->is_global && bytes[0] == 0xff;
}

int local_create_ah(struct dev_client *client, struct dev_ah *dev)
{
	if (!local_reaches(&dev->attr) && !local_is_multicast(&dev->attr))
		return -ENETUNREACH;
	return relay_create_ah(client, dev, NULL);
}

static struct local_group *find_group(struct local_device *device, const union ibv_gid *gid)
{
	struct local_group *group;

	HASH_FIND(hh, device->groups, gid, sizeof(*gid), group);
	return group;
}

uint32_t local_next_member(struct local_device *device, const union ibv_gid *gid, uint32_t after)
{
	const struct local_group *group = find_group(device, gid);
	uint32_t next = 0;

	for (uint32_t i = 0; group && i < group->count; i++)
		if (group->members[i] > after && (!next || group->members[i] < next))
			next = group->members[i];
	return next;
}

static struct local_group *add_group(struct local_device *device, const union ibv_gid *gid)
{
	struct local_group *group = calloc(1, sizeof(*group));

	if (!group)
		return NULL;
	group->gid = *gid;
	HASH_ADD(hh, device->groups, gid, sizeof(*gid), group);
	if (hash_added(group))
		return group;
	free(group);
	return NULL;
}

/* The group's count if the QP is not in it. */
static uint32_t index_in(const struct local_group *group, uint32_t qpn)
{
	uint32_t index = 0;

	while (index < group->count && group->members[index] != qpn)
		index++;
	return index;
}

/* As on RoCE, the LID means nothing. */
int local_attach_mcast(struct dev_client *client, struct dev_qp *dev, const union ibv_gid *gid,
		       uint16_t lid)
{
	struct local_qp *qp = local_qp_of(dev);
	ENGINE_LOCKED(qp->relay.context->engine);
	struct local_group *group = find_group(qp->device, gid) ?: add_group(qp->device, gid);

	if (!group)
		return -ENOMEM;
	if (group->count == LOCAL_GROUP_QPS_MAX)
		return -EXFULL;
	group->members[group->count++] = qp->relay.qpn;
	return 0;
}

int local_detach_mcast(struct dev_client *client, struct dev_qp *dev, const union ibv_gid *gid,
		       uint16_t lid)
{
	struct local_qp *qp = local_qp_of(dev);
	ENGINE_LOCKED(qp->relay.context->engine);
	struct local_group *group = find_group(qp->device, gid);
	uint32_t index = group ? index_in(group, qp->relay.qpn) : 0;

	if (!group || index == group->count)
		return 0;
	group->members[index] = group->members[--group->count];
	if (!group->count) {
		HASH_DEL(qp->device->groups, group);
		free(group);
	}
	return 0;
}
