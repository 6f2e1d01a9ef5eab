#include "daemon/inspect/status.h"

#include "daemon/broker/context.h"
#include "daemon/inspect/page.h"

static uint64_t started_ms;

void status_start(void)
{
	started_ms = monotonic_ms();
}

static Rbk__DeviceInfo *describe_device(struct page *page, const struct device *device,
					const struct domain *domain)
{
	Rbk__DeviceInfo *row = page_message(page, &rbk__device_info__descriptor);
	const struct backend *backend;
	union netaddr address;
	struct error unused;

	device->ops->query_address(device, AF_INET, &address);
	row->name = page_text(page, device->name);
	row->driver = page_text(page, device->driver);
	if (device_choose_backend(device, domain->policy.datapath, &backend, &unused) == 0)
		row->datapath = (Rbk__Datapath)backend->datapath;
	row->port = device->port;
	row->state = page_text(page, device_port_state(device));
	row->address = page_text(page, netaddr_format_host(&address).text);
	row->limits = page_allocate(page, sizeof(*row->limits));
	limits_to_wire(&device->limits, row->limits);
	return row;
}

int handle_get_status(struct call *call)
{
	const struct session *session = call->session;
	const uint64_t *usage = session->admin ? host_usage : session->domain->usage;
	CLEANUP(page_close) struct page page = { 0 };
	Rbk__Status status = RBK__STATUS__INIT;

	if (page_open(&page) < 0)
		return error_no_memory(&call->error);
	status.version = PACKAGE_VERSION;
	status.pid = (uint32_t)getpid();
	status.uptime_seconds = (monotonic_ms() - started_ms) / 1000;
	if (!session->admin)
		status.domain = session->domain->name;
	status.devices = page_allocate(&page, list_length(&devices) * sizeof(void *));
	list_for_each(struct device, device, &devices, link)
		if (page_has_room(&page))
			status.devices[status.n_devices++] =
				describe_device(&page, device, session->domain);
	status.sessions = usage[RESOURCE_SESSIONS];
	status.regions = usage[RESOURCE_REGIONS];
	status.pinned_bytes = usage[RESOURCE_PINNED];
	status.cqs = usage[RESOURCE_CQS];
	status.qps = usage[RESOURCE_QPS];
	status.listeners = usage[RESOURCE_LISTENERS];
	CALL_REPLY(call, -1, STATUS, status, &status);
	return 0;
}
