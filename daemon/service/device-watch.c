#include "daemon/service/device-watch.h"

#include <string.h>

#include "daemon/base/bytes.h"
#include "daemon/base/loop.h"
#include "daemon/queue/listener.h"
#include "daemon/region/region.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/datapath.h"
#include "daemon/tenant/session-device.h"
#include "daemon/tenant/session-end.h"

static void (*fatal_handler)(void);

static void announce(struct device *device, Rbk__Event__Kind kind, const char *activity)
{
	datapath_reconsider(device);
	audit(NULL, NULL, activity, 0, device->name);
	registry_for_each(struct session, session, &sessions) {
		struct session_device *session_device = session_device_find(session, device);

		if (!session_device)
			continue;
		if (kind == RBK__EVENT__KIND__ADDRESS_CHANGED)
			session_device->pending_address_event = kind;
		else
			session_device->pending_port_event = kind;
		session_send_device_events(session);
	}
}

static void pass_on(const struct device *device, enum ibv_event_type type)
{
	registry_for_each(struct session, session, &sessions) {
		struct session_device *session_device = session_device_find(session, device);

		if (!session_device)
			continue;
		session_device->pending_async |= 1U << type;
		session_send_device_events(session);
	}
}

/* Returns whether they have changed, and then moves the listeners on them. */
static bool note_addresses(struct device *device)
{
	struct host_address own[DEVICE_ADDRESSES_MAX];
	int count = device->ops->query_addresses(device, own);
	uint64_t before = device->address_digest;

	if (count < 0)
		return false;
	device->address_digest = 0;
	for (int i = 0; i < count; i++) {
		struct netaddr_text host = netaddr_format_host(&own[i].address);

		device->address_digest =
			fnv_add(device->address_digest, host.text, strlen(host.text) + 1);
	}
	if (device->address_digest == before)
		return false;
	listeners_follow_addresses();
	return true;
}

static void note_port(struct device *device, bool up)
{
	static struct rate_limit notices;

	if (device->port_is_up == up)
		return;
	device->port_is_up = up;
	if (rate_limit_allows(&notices, 10))
		log_message(up ? LOG_INFO : LOG_WARNING, "the port of %s is %s", device->name,
			    up ? "up" : "down");
	announce(device, up ? RBK__EVENT__KIND__PORT_UP : RBK__EVENT__KIND__PORT_DOWN,
		 up ? "port-up" : "port-down");
}

void devices_review(void)
{
	list_for_each(struct device, device, &devices, link) {
		struct ibv_port_attr port;

		if (!device->watch)
			continue;
		/* siw reports an interface that is set down, but not one that loses its carrier. */
		if (device->transport == TRANSPORT_IWARP &&
		    device->ops->query_port(device, &port) == 0)
			note_port(device, port.state == IBV_PORT_ACTIVE);
		if (note_addresses(device))
			announce(device, RBK__EVENT__KIND__ADDRESS_CHANGED, "address-changed");
	}
}

static void on_device_event(int fd, short what, void *argument)
{
	struct device *device = argument;
	enum ibv_event_type type;
	int result = device->ops->next_event(device, &type);

	if (result == -EAGAIN || result == -ENOMSG)
		return;
	if (result < 0 || type == IBV_EVENT_DEVICE_FATAL) {
		loop_cancel(&device->watch);
		device->failed = true;
		fatal_handler();
	} else if (type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR) {
		note_port(device, type == IBV_EVENT_PORT_ACTIVE);
	} else if (type == IBV_EVENT_GID_CHANGE || type == IBV_EVENT_LID_CHANGE ||
		   type == IBV_EVENT_PKEY_CHANGE) {
		note_addresses(device);
		announce(device, RBK__EVENT__KIND__ADDRESS_CHANGED, "address-changed");
		if (type != IBV_EVENT_GID_CHANGE)
			pass_on(device, type);
	} else if (type == IBV_EVENT_SM_CHANGE || type == IBV_EVENT_CLIENT_REREGISTER) {
		pass_on(device, type);
	}
}

int device_watch(struct device *device, void (*on_fatal)(void))
{
	fatal_handler = on_fatal;
	if (!device->verbs)
		return 0;
	device->port_is_up = device_is_active(device);
	note_addresses(device);
	device->watch = loop_watch(device->verbs->async_fd, on_device_event, device);
	return device->watch ? 0 : -ENOMEM;
}

static void follow_rename(struct session *session, const struct device *device, const char *former)
{
	if (!session_device_find(session, device)) {
		if (strcmp(session->device, former) != 0)
			return;
		copy_string(session->device, sizeof(session->device), device->name);
	}
	session_save(session);
}

void device_rename(struct device *device, const char *name)
{
	char former[RBK_DEVICE_NAME_SIZE];

	copy_string(former, sizeof(former), device->name);
	copy_string(device->name, sizeof(device->name), name);
	log_info("%s is now called %s", former, name);
	audit(NULL, NULL, "device-renamed", 0, name);
	registry_for_each(struct domain, domain, &domains)
		list_for_each(struct context, context, &domain->contexts, link)
			if (context->dev.device == device && context->slot)
				context_save(context);
	registry_for_each(struct session, session, &sessions)
		follow_rename(session, device, former);
}

static void unregister_from(struct region *region, const struct device *device)
{
	list_for_each(struct registration, registration, &region->registrations, link) {
		if (registration->context->dev.device != device)
			continue;
		/* Its clients did nothing wrong, and may want to save the bytes. */
		region->keep_pages |= !region->kept;
		if (!registration->holds)
			registration_destroy(registration, NULL);
	}
}

void device_withdraw(struct device *device)
{
	Rbk__Event event = RBK__EVENT__INIT;
	struct error reason;

	log_warning("%s has been removed, or has failed; ending the sessions that use it",
		    device->name);
	audit(NULL, NULL, "device-removed", 0, device->name);
	device->failed = true;
	listeners_withdraw(device);
	registry_for_each(struct region, region, &regions)
		unregister_from(region, device);

	event.kind = RBK__EVENT__KIND__DEVICE_REMOVED;
	error_set(&reason, RBK_E_DEVICE_REMOVED, "device", "%s has been removed", device->name);
	registry_for_each(struct session, session, &sessions)
		if (session_device_find(session, device)) {
			event.device = (char *)session_device_name(session, device);
			session_send_event(session, &event);
			session_end(session, &reason);
		}
	device_unlist(device);
}
