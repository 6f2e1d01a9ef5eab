#include "daemon/requests/inspect/status.h"

#include "daemon/device/backend-wire.h"
#include "daemon/device/memlock.h"
#include "daemon/device/qp-rules.h"
#include "daemon/memory/reserve.h"
#include "daemon/record/store.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/inspect/counters.h"
#include "daemon/requests/inspect/rows.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/datapath.h"

#define GIDS_SHOWN_MAX 16

static char *const transports[] = {
	[TRANSPORT_ROCE] = "RoCE",
	[TRANSPORT_INFINIBAND] = "InfiniBand",
	[TRANSPORT_IWARP] = "iWARP",
};

static uint64_t started_ms;

void status_start(void)
{
	started_ms = monotonic_ms();
}

static void add_gids(struct page *page, const struct device *device, Rbk__DeviceInfo *row)
{
	struct ibv_gid_entry gids[DEVICE_GIDS_MAX];
	int count = device->ops->query_gids(device, gids);

	row->n_gids = (size_t)MIN(MAX(count, 0), GIDS_SHOWN_MAX);
	row->gids = page_allocate(page, row->n_gids * sizeof(void *));
	for (size_t i = 0; i < row->n_gids; i++) {
		struct ibv_gid_entry *entry = page_allocate(page, sizeof(*entry));

		*entry = gids[i];
		row->gids[i] = page_allocate(page, sizeof(Rbk__Gid));
		gid_to_wire(entry, row->gids[i]);
	}
}

static void add_counts(struct page *page, Rbk__Status *status)
{
	status->requests = request_count;
	status->reserve_bytes = reserve_bytes();
	status->reserve_memfds = reserve_count();
	status->memlock_limit = memlock_limit();
	status->counters = counters_of_host(page);
	status->refusals = status->counters->refusals;
	status->n_refusals = status->counters->n_refusals;
}

static Rbk__DeviceInfo *describe_device(struct page *page, const struct device *device,
					struct domain *domain)
{
	Rbk__DeviceInfo *row = page_message(page, &rbk__device_info__descriptor);
	const struct backend *backend;
	union netaddr address;
	struct ibv_port_attr port;
	struct error unused;

	device_best_address(device, AF_INET, &address);
	row->name = page_text(page, device->name);
	row->driver = page_text(page, device->driver);
	if (datapath_of_domain(domain, device, &backend, &unused) == 0)
		row->datapath = (Rbk__Datapath)backend->datapath;
	row->port = device->port;
	row->state = page_text(page, device_port_state(device));
	row->address = page_text(page, netaddr_format_host(&address).text);
	row->limits = (Rbk__DeviceLimits *)&device->limits;
	row->transport = device->verbs ? transports[device->transport] : "memory";
	row->has_direct = device->direct != NULL;
	if (domain->policy.datapath == RBK_DATAPATH_AUTO &&
	    row->datapath == RBK__DATAPATH__DATAPATH_RELAY)
		row->relay_reason = page_text(page, device->relay_reason);
	if (device->ops->query_port(device, &port) == 0) {
		row->mtu = mtu_bytes(port.active_mtu);
		row->lid = port.lid;
	}
	add_gids(page, device, row);
	return row;
}

static bool is_shown(const struct session *session, const struct device *device)
{
	return session_sees_all(session) ||
	       policy_allows_device(&session->domain->policy, device->name);
}

/* They start together and only once, or two that cannot be made would take turns for ever. */
static int start_self_tests(struct call *call)
{
	list_for_each(struct device, device, &devices, link)
		if (is_shown(call->session, device))
			datapath_prepare(device, call->session->domain->policy.datapath);
	return STEP_NEXT;
}

static int await_self_tests(struct call *call)
{
	list_for_each(struct device, device, &devices, link)
		if (is_shown(call->session, device) && datapath_await(call, device))
			return STEP_REPEAT;
	return STEP_NEXT;
}

static int reply(struct call *call)
{
	const struct session *session = call->session;
	const uint64_t *usage = session_sees_all(session) ? host_usage : session->domain->usage;
	CLEANUP(page_close) struct page page = { 0 };
	Rbk__Status status = RBK__STATUS__INIT;

	if (page_open(&page) < 0)
		return error_no_memory(&call->error);
	status.version = PACKAGE_VERSION;
	status.pid = (uint32_t)getpid();
	status.uptime_seconds = (monotonic_ms() - started_ms) / 1000;
	if (!session_sees_all(session))
		status.domain = session->domain->name;
	status.usage = usage_to_wire(
		&page, usage, session_sees_all(session) ? &host_policy : &session->domain->policy);
	status.n_usage = RESOURCE_COUNT;
	if (session_sees_all(session))
		add_counts(&page, &status);
	status.devices = page_allocate(&page, list_length(&devices) * sizeof(void *));
	list_for_each(struct device, device, &devices, link)
		if (page_has_spare(&page) && is_shown(session, device))
			status.devices[status.n_devices++] =
				describe_device(&page, device, session->domain);
	status.fd_store_capacity = store_capacity();
	status.fd_store_used = store_used();
	status.keeper_pid = store_keeper_pid();
	status.restarts = record_epoch() - 1;
	status.sessions = usage[RESOURCE_SESSIONS];
	status.regions = usage[RESOURCE_REGIONS];
	status.pinned_bytes = usage[RESOURCE_PINNED];
	status.cqs = usage[RESOURCE_CQS];
	status.qps = usage[RESOURCE_QPS];
	status.listeners = usage[RESOURCE_LISTENERS];
	CALL_REPLY(call, -1, STATUS, status, &status);
	return STEP_LAST;
}

const struct handler get_status_handler = {
	.steps = { STEP(start_self_tests), STEP(await_self_tests), STEP(reply) },
};
