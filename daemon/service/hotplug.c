#include "daemon/service/hotplug.h"

#include <linux/netlink.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/device/adapter-query.h"
#include "daemon/device/backend.h"
#include "daemon/device/interfaces.h"
#include "daemon/device/local/device.h"
#include "daemon/service/device-watch.h"
#include "daemon/service/notify.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/datapath.h"
#include "proto/qp.h"

/* The kernel's own announcements, and udev's once it has set the node's permissions. */
#define UEVENT_GROUPS 3
#define SETTLE_MS 50
#define RETRY_MS 1000
#define RETRIES 3

static const struct options *options;
static int uevent_fd = -1;
static struct event *uevent_watch;
static struct event *timer;
static unsigned int retries_left;
static bool removal_seen;

/* The devices of the command line, else those of the configuration, else all. */
static size_t wanted_names(const char *names[DEVICE_OPTIONS_MAX])
{
	const struct policy *host = &admission_config()->host;

	for (size_t i = 0; i < options->device_count; i++)
		names[i] = options->devices[i];
	if (options->device_count)
		return options->device_count;
	for (size_t i = 0; i < host->device_count; i++)
		names[i] = host->devices[i];
	return host->device_count;
}

static void look_soon(struct retry *unused)
{
	static struct retry retry;

	if (timer && loop_timer_restart(timer, SETTLE_MS) < 0)
		loop_retry(&retry, look_soon);
}

static void rescan(void)
{
	retries_left = RETRIES;
	look_soon(NULL);
}

static void announce(struct device *device)
{
	enum rbk_datapath datapath = admission_config()->defaults.datapath;
	const struct backend *backend;
	struct error error;

	if (device_choose_backend(device, datapath, &backend, &error) < 0)
		log_warning("%s", error.message);
	else if (datapath == RBK_DATAPATH_AUTO && device->direct)
		log_info("serving %s (%s, port %s)", device->name, device->driver,
			 device_port_state(device));
	else
		log_info("serving %s (%s, port %s) on the %s data path", device->name,
			 device->driver, device_port_state(device),
			 datapath_name(backend->datapath));
	datapath_prepare(device, datapath);
	if (device_watch(device, rescan) < 0)
		log_warning("cannot follow the port of %s: out of memory", device->name);
	audit(NULL, NULL, "device-added", 0, device->name);
}

static int open_and_announce(const char *const *names, size_t count, struct error *error)
{
	struct list *last = devices.prev;
	int result = devices_open(names, count, error);

	for (struct list *link = last->next; link != &devices; link = link->next)
		announce(container_of(link, struct device, link));
	return result;
}

/* Then only the state record says which devices were served. */
static bool list_is_unknown(void)
{
	return admission_config()->is_deny_all && !options->device_count;
}

static int open_missing(struct error *error)
{
	const char *names[DEVICE_OPTIONS_MAX];

	return list_is_unknown() ? 0 : open_and_announce(names, wanted_names(names), error);
}

int hotplug_find_recorded(const char *name, struct device **device, struct error *error)
{
	if (list_is_unknown() && open_and_announce(&name, 1, error) < 0)
		return error_result(error);
	return device_find(name, device, error);
}

static bool is_listed(const struct device *device)
{
	const char *names[DEVICE_OPTIONS_MAX];
	size_t count = wanted_names(names);

	for (size_t i = 0; i < count; i++)
		if (device_has_name(device, names[i]))
			return true;
	return false;
}

static bool wants_kernel_devices(void)
{
	const char *names[DEVICE_OPTIONS_MAX];

	return wanted_names(names) != 1 || strcmp(names[0], LOCAL_DEVICE_NAME) != 0;
}

static bool is_wanted(const struct device *device)
{
	const char *names[DEVICE_OPTIONS_MAX];

	return wanted_names(names) ? is_listed(device) : device->verbs != NULL;
}

/* A device that the daemon was told to serve by its old name keeps that, until it is told anew. */
static void follow_renames(void)
{
	if (wants_kernel_devices())
		adapters_refresh_names();
	list_for_each(struct device, device, &devices, link) {
		struct device renamed = { .port = device->port };

		if (!device->verbs)
			continue;
		adapter_port_name(device->verbs->device, device->port, renamed.name);
		if (strcmp(renamed.name, device->name) == 0 ||
		    (is_listed(device) && !is_listed(&renamed)))
			continue;
		device_rename(device, renamed.name);
		device->retired &= !is_wanted(device);
	}
}

static void on_timer(int fd, short what, void *unused)
{
	struct error error;

	list_for_each(struct device, device, &devices, link)
		if (device->verbs && (device->failed || !device->ops->is_present(device)))
			device_withdraw(device);
	if (removal_seen)
		devices_forget_removed();
	removal_seen = false;
	follow_renames();
	if (open_missing(&error) < 0 && retries_left && retries_left-- &&
	    loop_timer_restart(timer, RETRY_MS) < 0)
		look_soon(NULL);
	notify_status();
}

static bool mentions(const char *message, ssize_t length, const char *text)
{
	/* A message that was lost could have said anything. */
	return length < 0 ? errno == ENOBUFS
			  : memmem(message, (size_t)length, text, strlen(text)) != NULL;
}

/* Nothing in a message is believed: it only prompts a look at the kernel's own list. */
static void on_uevent(int fd, short what, void *unused)
{
	char message[8192];
	ssize_t length = recv(fd, message, sizeof(message), 0);

	if (!mentions(message, length, "SUBSYSTEM=infiniband"))
		return;
	removal_seen |= mentions(message, length, "ACTION=remove");
	rescan();
}

static void watch_uevents(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = UEVENT_GROUPS };

	uevent_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
			   NETLINK_KOBJECT_UEVENT);
	if (uevent_fd >= 0 && bind(uevent_fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		uevent_watch = loop_watch(uevent_fd, on_uevent, NULL);
	if (!uevent_watch)
		log_warning("cannot watch for devices (%s); reload the daemon when one is added",
			    strerror(errno));

	int result = interfaces_watch(devices_review);
	if (result < 0)
		log_warning("cannot watch for addresses (%s); clients may not hear of changes",
			    strerror(-result));
}

void hotplug_configure(void)
{
	/* A reload can end after the order to stop. */
	if (!timer)
		return;
	follow_renames();
	list_for_each(struct device, device, &devices, link) {
		device->retired = !is_wanted(device);
		datapath_reconsider(device);
	}
	if (uevent_fd < 0 && wants_kernel_devices())
		watch_uevents();
	rescan();
}

int hotplug_start(const struct options *given, struct error *error)
{
	const struct backend *unused;

	options = given;
	timer = evtimer_new(loop, on_timer, NULL);
	if (!timer)
		return error_no_memory(error);
	if (wants_kernel_devices())
		watch_uevents();

	int result = open_missing(error);
	if (options->wait_for_devices) {
		if (result < 0)
			log_warning("waiting for a device: %s", error->message);
		return 0;
	}
	list_for_each(struct device, device, &devices, link)
		if (result == 0)
			result = device_choose_backend(device, options->datapath, &unused, error);
	return result;
}

void hotplug_stop(void)
{
	loop_cancel(&timer);
	loop_cancel(&uevent_watch);
	close_fd(&uevent_fd);
	interfaces_stop();
}
