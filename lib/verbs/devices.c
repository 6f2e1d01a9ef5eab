#include "lib/verbs/devices.h"

#include <stdatomic.h>
#include <string.h>

#include "lib/verbs/report.h"

#define DEVICE_VARIABLE "RDMABROKER_DEVICE"
#define LISTED_MAX 256
#define PROVIDER_PADDING 128

struct known_device {
	struct ibv_device verbs;
	/* libmlx5 and its like read a pointer here, to see whether the device is theirs. */
	char zeros[PROVIDER_PADDING];
	struct rbk_device_entry entry;
	struct known_device *next;
};

/* Entries are only added, so it needs no lock, which fork() would have to take. */
static struct known_device *_Atomic known;

static struct known_device *remember(const struct rbk_device_entry *entry)
{
	struct known_device *device = known;

	while (device && (strcmp(device->entry.name, entry->name) != 0 ||
			  device->entry.node_guid != entry->node_guid))
		device = device->next;
	if (device)
		return device;
	device = calloc(1, sizeof(*device));
	if (!device)
		return NULL;

	struct ibv_device *verbs = &device->verbs;
	bool is_iwarp = entry->transport == RBK_TRANSPORT_IWARP;

	device->entry = *entry;
	verbs->node_type = is_iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
	verbs->transport_type = is_iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
	snprintf(verbs->name, sizeof(verbs->name), "%.*s", IBV_SYSFS_NAME_MAX - 1, entry->name);
	copy_string(verbs->dev_name, sizeof(verbs->dev_name), DEVICE_NODE_NAME);
	copy_string(verbs->dev_path, sizeof(verbs->dev_path),
		    "/sys/class/infiniband_verbs/" DEVICE_NODE_NAME);
	snprintf(verbs->ibdev_path, sizeof(verbs->ibdev_path), "/sys/class/infiniband/%.*s",
		 (int)strcspn(entry->name, ":"), entry->name);
	device->next = known;
	while (!atomic_compare_exchange_weak(&known, &device->next, device))
		;
	return device;
}

/* With `only`, the list has no other device. */
static struct ibv_device **list_devices(struct rbk_session *session, const char *only, int *count)
{
	CLEANUP(free_pointer)
	struct rbk_device_entry *entries = calloc(LISTED_MAX, sizeof(*entries));
	size_t listed;

	if (!entries)
		return NULL;
	if (rbk_device_list(session, entries, LISTED_MAX, &listed) < 0) {
		rbkv_failed("ibv_get_device_list");
		return NULL;
	}
	listed = MIN(listed, LISTED_MAX);

	struct ibv_device **list = calloc(listed + 1, sizeof(struct ibv_device *));
	for (size_t i = 0; list && i < listed; i++) {
		if (only && *only && strcmp(only, entries[i].name) != 0)
			continue;

		struct known_device *device = remember(&entries[i]);
		if (!device) {
			free(list);
			return NULL;
		}
		list[(*count)++] = &device->verbs;
	}
	return list;
}

struct ibv_device *devices_find(struct rbk_session *session, const char *name)
{
	for (struct known_device *device = known; device; device = device->next)
		if (strcmp(device->entry.name, name) == 0)
			return &device->verbs;

	int count = 0;
	CLEANUP(free_pointer) struct ibv_device **list = list_devices(session, name, &count);
	if (list && !count)
		errno = ENODEV;
	return list ? list[0] : NULL;
}

static const struct known_device *known_of(const struct ibv_device *verbs)
{
	const struct known_device *device = known;

	while (device && &device->verbs != verbs)
		device = device->next;
	return device;
}

const char *devices_broker_name(const struct ibv_device *device)
{
	if (known_of(device))
		return known_of(device)->entry.name;
	refuse("ibv_open_device", ENODEV, "the device is not from ibv_get_device_list()");
	return NULL;
}

bool devices_are_local(void)
{
	for (const struct known_device *device = known; device; device = device->next)
		if (strcmp(device->entry.name, "local") != 0)
			return false;
	return known;
}

EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **list = NULL;
	struct rbk_session *session;
	int count = 0;

	if (rbk_open(RBK_OPTS(rbk_open_opts, .pd_name = ""), &session) < 0) {
		rbkv_failed(__func__);
	} else {
		list = list_devices(session, secure_getenv(DEVICE_VARIABLE), &count);
		rbk_close(session);
	}
	if (num_devices)
		*num_devices = list ? count : 0;
	return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
	return device ? device->name : NULL;
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
	const struct known_device *found = known_of(device);

	/* That of a context of the program's own session has only its name in common. */
	if (device && !known)
		free(ibv_get_device_list(NULL));
	for (const struct known_device *other = known; device && other; other = other->next)
		if (!found && strcmp(other->entry.name, device->name) == 0)
			found = other;
	return found ? found->entry.node_guid : 0;
}

/* The value that stands for a kernel without such numbers. */
EXPORT int ibv_get_device_index(struct ibv_device *device)
{
	return -1;
}
