#include "daemon/device/device.h"

#include <string.h>

#include "proto/access.h"
#include "proto/qp.h"
#include "proto/text.h"

struct list devices = LIST_INIT_STATIC(devices);

bool device_has_name(const struct device *device, const char *name)
{
	size_t length = strlen(device->name);

	/* The first port may be given with its number, too. */
	return strncmp(device->name, name, length) == 0 &&
	       (!name[length] || (device->port == 1 && strcmp(name + length, ":1") == 0));
}

struct device *device_by_name(const char *name)
{
	list_for_each(struct device, device, &devices, link)
		if (!*name || strcmp(device->name, name) == 0)
			return device;
	return NULL;
}

int device_find(const char *name, struct device **device, struct error *error)
{
	char served[256] = "";

	*device = device_by_name(name);
	if (*device)
		return 0;
	if (list_empty(&devices)) {
		error_set(error, RBK_E_NO_DEVICE, "device",
			  "the daemon is waiting for an RDMA device; `rdmabrokerctl doctor` says "
			  "what is missing");
		error->retry = true;
		return error_result(error);
	}
	list_for_each(struct device, other, &devices, link)
		text_append(served, sizeof(served), ", ", other->name);
	return error_set(error, RBK_E_NO_DEVICE, "device",
			 "the daemon has no device \"%.80s\"; choose from %s", name, served);
}

int device_choose_backend(const struct device *device, enum rbk_datapath datapath,
			  const struct backend **backend, struct error *error)
{
	if (datapath == RBK_DATAPATH_AUTO)
		datapath = device->direct_works ? RBK_DATAPATH_DIRECT : RBK_DATAPATH_RELAY;
	*backend = datapath == RBK_DATAPATH_DIRECT ? device->direct : device->relay;
	if (*backend)
		return 0;
	return error_set(error, RBK_E_DATAPATH, "datapath",
			 "%s (driver %s) has no %s data path; use datapath auto, or another device",
			 device->name, device->driver, datapath_name(datapath));
}

int device_check_access(const struct device *device, uint32_t access, struct error *error)
{
	const Rbk__DeviceLimits *limits = &device->limits;

	if (access & ~limits->access)
		return error_limit(error, RBK_E_ACCESS_UNSUPPORTED, "access", access,
				   limits->access, "%s is not supported by %s",
				   access_format(access & ~limits->access).text, device->name);
	return 0;
}

static int check_index(const struct device *device, const char *table, uint32_t index,
		       uint32_t count, struct error *error)
{
	if (index < count)
		return 0;
	return error_limit(error, RBK_E_BAD_INDEX, "index", index, count,
			   "index %u is past the end of the %s table of %s, whose length is %u",
			   index, table, device->name, count);
}

int device_query_gid(const struct device *device, uint32_t index, struct ibv_gid_entry *entry,
		     struct error *error)
{
	if (check_index(device, "GID", index, device->limits.gid_count, error) < 0)
		return error_result(error);

	int result = device->ops->query_gid(device, index, entry);
	if (result == -ENODATA)
		return error_limit(error, RBK_E_NO_GID, "index", index, 0,
				   "%s has no GID at index %u", device->name, index);
	return result < 0 ? device_error(error, device, result, "read its GID table") : 0;
}

int device_query_pkey(const struct device *device, uint32_t index, uint16_t *pkey,
		      struct error *error)
{
	if (check_index(device, "P_Key", index, device->limits.pkey_count, error) < 0)
		return error_result(error);

	int result = device->ops->query_pkey(device, index, pkey);
	return result < 0 ? device_error(error, device, result, "read its P_Key table") : 0;
}

int device_error(struct error *error, const struct device *device, int result, const char *action)
{
	char reason[128];

	switch (-result) {
	case ENOMEM:
	case EMFILE:
	case ENFILE:
		return error_system(error, -result, "%s on %s", action, device->name);
	/* The rdma control group refuses with EAGAIN. */
	case EAGAIN:
	case ENOSPC:
		return error_set(error, RBK_E_DEVICE_FULL, NULL,
				 "%s, or the daemon's rdma.max for it, has no room to %s",
				 device->name, action);
	case EOPNOTSUPP:
		return error_set(error, RBK_E_UNSUPPORTED, NULL, "%s cannot %s in this way",
				 device->name, action);
	default:
		return error_set(error, RBK_E_DEVICE_FAILURE, NULL, "%s failed to %s: %s",
				 device->name, action, strerror_r(-result, reason, sizeof(reason)));
	}
}

int error_no_network(struct error *error, enum rbk_code code, const union netaddr *address)
{
	return error_set(
		error, code, "address",
		"%s is not an address of local, which has no network; use 127.0.0.1 or ::1",
		netaddr_format_host(address).text);
}

const char *device_port_state(const struct device *device)
{
	static const char *const names[] = {
		[IBV_PORT_NOP] = "unknown", [IBV_PORT_DOWN] = "down",	  [IBV_PORT_INIT] = "init",
		[IBV_PORT_ARMED] = "armed", [IBV_PORT_ACTIVE] = "active",
	};
	struct ibv_port_attr port;

	if (device->ops->query_port(device, &port) < 0 || port.state >= ARRAY_SIZE(names))
		return "unknown";
	return names[port.state];
}

bool device_is_active(const struct device *device)
{
	struct ibv_port_attr port;

	return device->ops->query_port(device, &port) == 0 && port.state == IBV_PORT_ACTIVE;
}

int device_has_address(const struct device *device, const union netaddr *address)
{
	struct host_address own[DEVICE_ADDRESSES_MAX];
	int count = device->ops->query_addresses(device, own);

	for (int i = 0; i < count; i++)
		if (netaddr_same_host(&own[i].address, address) &&
		    (!netaddr_is_link_local(address) ||
		     address->v6.sin6_scope_id == own[i].interface))
			return 1;
	return MIN(count, 0);
}

int host_address_rank(const struct host_address *address, int family)
{
	int own_family = address->address.any.sa_family;

	/* Every interface has an IPv6 one of these, and an IPv4 one is seldom meant for RDMA. */
	if (!netaddr_is_routable(&address->address))
		return 1 + address->has_carrier + 2 * (own_family == AF_INET6);
	return 8 + (own_family == AF_INET) + 2 * (own_family == family) + 4 * address->has_carrier;
}

int device_best_address(const struct device *device, int family, union netaddr *address)
{
	struct host_address own[DEVICE_ADDRESSES_MAX];
	int count = device->ops->query_addresses(device, own);
	int best = 0;

	memset(address, 0, sizeof(*address));
	for (int i = 0; i < count; i++) {
		int rank = host_address_rank(&own[i], family);

		if (rank > best)
			*address = own[i].address;
		best = MAX(best, rank);
	}
	return count < 0 ? count : best ? 0 : -EADDRNOTAVAIL;
}
