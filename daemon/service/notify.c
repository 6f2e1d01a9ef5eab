#include "daemon/service/notify.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/device/device.h"
#include "daemon/tenant/quota.h"
#include "proto/text.h"

#define HEARTBEATS_PER_TIMEOUT 3
#define PINNING_MS_PER_MIB 50
#define START_SLACK_MS 30000

static struct event *heartbeat;
static bool stopping;

static void send_with_status(const char *state)
{
	char served[256] = "";

	list_for_each(struct device, device, &devices, link)
		text_append(served, sizeof(served), ", ", device->name);
	sd_notifyf(0,
		   "%sSTATUS=%s%s: %" PRIu64 " clients, %" PRIu64 " regions (%s), %" PRIu64 " QPs",
		   state, *served ? "Serving " : "Waiting for an RDMA device", served,
		   host_usage[RESOURCE_SESSIONS], host_usage[RESOURCE_REGIONS],
		   size_format(host_usage[RESOURCE_PINNED]).text, host_usage[RESOURCE_QPS]);
}

static void on_heartbeat(int fd, short what, void *unused)
{
	send_with_status("WATCHDOG=1\n");
}

void notify_ready(void)
{
	uint64_t timeout_us;

	/* A reload can end after the order to stop. */
	if (stopping)
		return;
	send_with_status("READY=1\n");
	if (heartbeat || sd_watchdog_enabled(0, &timeout_us) <= 0)
		return;
	heartbeat = event_new(loop, -1, EV_PERSIST, on_heartbeat, NULL);
	if (!heartbeat ||
	    loop_timer_restart(heartbeat, MAX(1, timeout_us / 1000 / HEARTBEATS_PER_TIMEOUT)) < 0)
		log_error("cannot start the watchdog's heartbeat: out of memory");
}

void notify_needs_time(uint64_t bytes)
{
	static uint64_t granted_until_ms;
	uint64_t needed_ms = bytes / MIB * PINNING_MS_PER_MIB + START_SLACK_MS;

	if (monotonic_ms() + needed_ms <= granted_until_ms)
		return;
	granted_until_ms = monotonic_ms() + 2 * needed_ms;
	sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%" PRIu64 "\nSTATUS=Registering regions again",
		   2000 * needed_ms);
}

void notify_status(void)
{
	send_with_status("");
}

void notify_reloading(void)
{
	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_ns() / 1000);
}

void notify_stopping(void)
{
	stopping = true;
	loop_cancel(&heartbeat);
	sd_notify(0, "STOPPING=1\nSTATUS=Stopping");
}
