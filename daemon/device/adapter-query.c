#include "daemon/device/adapter-query.h"

#include <net/ethernet.h>
#include <string.h>

#include "daemon/device/adapter.h"

/* The kernel fails the query unless the valid entries of all ports fit. */
#define GID_TABLE_MAX 1024
/* It also zeroes as much room as it is offered, and each connect asks. */
#define GID_TABLE_USUAL 32

static int query_port(const struct device *device, struct ibv_port_attr *port)
{
	return verbs_result(ibv_query_port(device->verbs, device->port, port));
}

static int query_gids(const struct device *device, struct ibv_gid_entry gids[DEVICE_GIDS_MAX])
{
	struct ibv_gid_entry table[GID_TABLE_MAX];
	ssize_t count = ibv_query_gid_table(device->verbs, table, GID_TABLE_USUAL, 0);
	int used = 0;

	if (count == -EINVAL)
		count = ibv_query_gid_table(device->verbs, table, GID_TABLE_MAX, 0);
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

/* Reads a file of one line, without its newline. */
static int read_attribute(const char *folder, const char *name, char *text, int size)
{
	char path[2 * IBV_SYSFS_PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);

	FILE *file = fopen(path, "re");
	if (!file)
		return -errno;

	bool has_line = fgets(text, size, file);
	fclose(file);
	if (!has_line)
		return -EIO;
	text[strcspn(text, "\n")] = '\0';
	return 0;
}

static int query_pkey(const struct device *device, uint32_t index, uint16_t *pkey)
{
	__be16 big_endian = 0;
	char name[64];
	char text[16];

	errno = 0;
	int result =
		verbs_result(ibv_query_pkey(device->verbs, device->port, (int)index, &big_endian));
	*pkey = be16toh(big_endian);
	if (result != -ENOENT)
		return result;

	/* After a rename libibverbs looks in the old folder. */
	snprintf(name, sizeof(name), "ports/%u/pkeys/%u", device->port, index);
	result = read_attribute(device->verbs->device->ibdev_path, name, text, sizeof(text));
	if (result == 0)
		*pkey = (uint16_t)strtoul(text, NULL, 16);
	return result;
}

/* Whether it is this GID that carries the traffic of the address. */
static bool carries(const struct device *device, const struct ibv_gid_entry *gid,
		    const struct host_address *host)
{
	const size_t guid_size = sizeof(gid->gid.global.interface_id);
	union netaddr address;

	switch (device->transport) {
	case TRANSPORT_ROCE:
		/* The table also has addresses of containers and of interfaces that are down. */
		netaddr_from_gid(&address, &gid->gid, 0);
		return gid->ndev_ifindex == host->interface &&
		       netaddr_same_host(&address, &host->address);
	case TRANSPORT_IWARP:
		/* The GID begins with the MAC address, which a VLAN inherits. */
		return gid->ndev_ifindex == host->interface ||
		       (host->link_address_length == ETH_ALEN &&
			!netaddr_is_loopback(&host->address) &&
			memcmp(host->link_address, gid->gid.raw, ETH_ALEN) == 0);
	default:
		/* The link address of each partition's interface ends with the port's GUID. */
		return host->link_address_length == LINK_ADDRESS_MAX &&
		       memcmp(host->link_address + LINK_ADDRESS_MAX - guid_size,
			      &gid->gid.global.interface_id, guid_size) == 0;
	}
}

struct collection {
	const struct device *device;
	struct ibv_gid_entry gids[DEVICE_GIDS_MAX];
	int gid_count;
	struct host_address *addresses;
	int count;
};

static void collect(const struct host_address *host, void *argument)
{
	struct collection *found = argument;

	for (int i = 0; i < found->gid_count && found->count < DEVICE_ADDRESSES_MAX; i++)
		if (carries(found->device, &found->gids[i], host)) {
			found->addresses[found->count++] = *host;
			return;
		}
}

static int query_addresses(const struct device *device,
			   struct host_address addresses[DEVICE_ADDRESSES_MAX])
{
	struct collection found = { .device = device, .addresses = addresses };

	found.gid_count = query_gids(device, found.gids);

	int result = found.gid_count < 0 ? found.gid_count : interfaces_visit(collect, &found);
	return result < 0 ? result : found.count;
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
	.query_addresses = query_addresses,
	.next_event = next_event,
	.is_present = is_present,
	.close = close_adapter,
};

static void refresh_name(struct ibv_device *adapter)
{
	char *folder_name = strrchr(adapter->ibdev_path, '/');
	char name[sizeof(adapter->name)];

	if (!folder_name || read_attribute(adapter->dev_path, "ibdev", name, sizeof(name)) < 0 ||
	    strcmp(name, adapter->name) == 0)
		return;
	folder_name++;
	copy_string(adapter->name, sizeof(adapter->name), name);
	copy_string(folder_name,
		    sizeof(adapter->ibdev_path) - (size_t)(folder_name - adapter->ibdev_path),
		    name);
}

void adapters_refresh_names(void)
{
	struct ibv_device **adapters = ibv_get_device_list(NULL);

	if (!adapters)
		return;
	for (size_t i = 0; adapters[i]; i++)
		refresh_name(adapters[i]);
	ibv_free_device_list(adapters);
}

void adapter_port_name(const struct ibv_device *adapter, uint8_t port,
		       char name[RBK_DEVICE_NAME_SIZE])
{
	snprintf(name, RBK_DEVICE_NAME_SIZE, port == 1 ? "%s" : "%s:%u", adapter->name, port);
}
