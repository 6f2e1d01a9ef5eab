#include "daemon/device/adapter-query.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "daemon/device/adapter.h"

/* The kernel fails the query unless the valid entries of all ports fit. */
#define GID_TABLE_MAX 1024

static int query_port(const struct device *device, struct ibv_port_attr *port)
{
	return verbs_result(ibv_query_port(device->verbs, device->port, port));
}

static int query_gids(const struct device *device, struct ibv_gid_entry gids[DEVICE_GIDS_MAX])
{
	struct ibv_gid_entry table[GID_TABLE_MAX];
	ssize_t count = ibv_query_gid_table(device->verbs, table, GID_TABLE_MAX, 0);
	int used = 0;

	if (count < 0)
		return (int)count;
	for (ssize_t i = 0; i < count && used < DEVICE_GIDS_MAX; i++)
		if (table[i].port_num == device->port && table[i].gid_index < DEVICE_GIDS_MAX)
			gids[used++] = table[i];
	return used;
}

static int query_gid(const struct device *device, uint32_t index, struct ibv_gid_entry *entry)
{
	return verbs_result(ibv_query_gid_ex(device->verbs, device->port, index, entry, 0));
}

static int query_pkey(const struct device *device, uint32_t index, uint16_t *pkey)
{
	__be16 big_endian = 0;

	errno = 0;
	int result =
		verbs_result(ibv_query_pkey(device->verbs, device->port, (int)index, &big_endian));
	*pkey = be16toh(big_endian);
	return result;
}

/* A routable address beats a link-local one, then the wanted family wins, and then IPv4. */
static int rank(const union netaddr *address, int family)
{
	if (address->any.sa_family == AF_UNSPEC)
		return 0;
	return 1 + (address->any.sa_family == AF_INET) + 2 * (address->any.sa_family == family) +
	       4 * !netaddr_is_link_local(address);
}

static void consider(union netaddr *best, const union netaddr *candidate, int family)
{
	if (rank(candidate, family) > rank(best, family))
		*best = *candidate;
}

static bool interface_is_of_port(const struct device *device, const char *interface,
				 uint32_t gid_interface)
{
	char path[IBV_SYSFS_PATH_MAX + 64];
	char port[16] = "";

	if (gid_interface)
		return if_nametoindex(interface) == gid_interface;
	snprintf(path, sizeof(path), "%s/device/net/%s/dev_port", device->verbs->device->ibdev_path,
		 interface);
	FILE *file = fopen(path, "re");
	if (!file)
		return false;
	bool found = fgets(port, sizeof(port), file) && strtol(port, NULL, 10) + 1 == device->port;
	fclose(file);
	return found;
}

/* On InfiniBand and iWARP the GIDs are not IP addresses, so ask the port's network interface. */
static int address_of_interface(const struct device *device, uint32_t gid_interface, int family,
				union netaddr *address)
{
	struct ifaddrs *interfaces;

	if (getifaddrs(&interfaces) < 0)
		return -errno;
	for (struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
		union netaddr candidate;

		if (!entry->ifa_addr ||
		    !interface_is_of_port(device, entry->ifa_name, gid_interface))
			continue;
		netaddr_from_socket(&candidate, entry->ifa_addr);
		consider(address, &candidate, family);
	}
	freeifaddrs(interfaces);
	return 0;
}

static int query_address(const struct device *device, int family, union netaddr *address)
{
	struct ibv_gid_entry gids[DEVICE_GIDS_MAX];
	int count = query_gids(device, gids);

	memset(address, 0, sizeof(*address));
	if (count < 0)
		return count;
	if (device->transport == TRANSPORT_ROCE) {
		for (int i = 0; i < count; i++) {
			union netaddr candidate;

			netaddr_from_gid(&candidate, &gids[i].gid, gids[i].ndev_ifindex);
			consider(address, &candidate, family);
		}
	} else {
		int result = address_of_interface(device, count ? gids[0].ndev_ifindex : 0, family,
						  address);

		if (result < 0)
			return result;
	}
	return address->any.sa_family == AF_UNSPEC ? -EADDRNOTAVAIL : 0;
}

static int next_event(struct device *device, enum ibv_event_type *type)
{
	struct ibv_async_event event;

	errno = 0;
	if (ibv_get_async_event(device->verbs, &event) < 0)
		return verbs_null_result();
	*type = event.event_type;
	ibv_ack_async_event(&event);
	/* This context has no queues, so all else is about a port. */
	return *type == IBV_EVENT_DEVICE_FATAL || event.element.port_num == device->port ? 0
											 : -ENOMSG;
}

/* The node goes first, while the device itself waits for its contexts to close. */
static bool is_present(const struct device *device)
{
	return access(device->verbs->device->dev_path, F_OK) == 0 || errno != ENOENT;
}

static void close_adapter(struct device *device)
{
	if (device->verbs)
		ibv_close_device(device->verbs);
	free(device);
}

const struct device_ops adapter_ops = {
	.query_port = query_port,
	.query_gids = query_gids,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.query_address = query_address,
	.next_event = next_event,
	.is_present = is_present,
	.close = close_adapter,
};
