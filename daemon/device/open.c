/* Opening the devices that the daemon serves, and closing them. */
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/device/adapter.h"
#include "daemon/device/cm/cm.h"
#include "daemon/device/local/device.h"

/* Devices that are off the list, and still open. */
static unsigned int closing_count;

int devices_open(const char *const *names, size_t count, struct error *error)
{
	int result = count ? 0 : adapters_open(NULL, error);
	struct error later;

	/* One that is missing does not hold up the others; the first failure is the one told. */
	for (size_t i = 0; i < count; i++) {
		struct error *told = result < 0 ? &later : error;
		int opened = device_by_name(names[i]) ? 0
			     : strcmp(names[i], LOCAL_DEVICE_NAME) == 0
				     ? local_device_open(told)
				     : adapters_open(names[i], told);

		result = result < 0 ? result : opened;
	}
	return result;
}

void devices_forget_removed(void)
{
	bool has_contexts = closing_count;

	list_for_each(struct device, device, &devices, link)
		has_contexts |= device->verbs != NULL;
	rdma_cm_forget_removed(has_contexts);
}

static void close_if_unused(struct device *device)
{
	if (device->contexts || !list_empty(&device->link))
		return;

	bool failed = device->failed;
	device->ops->close(device);
	closing_count--;
	if (failed)
		devices_forget_removed();
}

void device_unlist(struct device *device)
{
	list_remove(&device->link);
	closing_count++;
	loop_cancel(&device->watch);
	close_if_unused(device);
}

void device_drop_context(struct device *device)
{
	device->contexts--;
	close_if_unused(device);
}

void devices_close(void)
{
	list_for_each(struct device, device, &devices, link)
		device_unlist(device);
}
