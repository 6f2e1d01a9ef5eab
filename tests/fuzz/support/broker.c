#include "tests/fuzz/support/broker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "daemon/base/loop.h"
#include "daemon/device/local/shortcut.h"
#include "daemon/memory/reserve.h"
#include "daemon/queue/qp.h"
#include "daemon/record/inheritance.h"
#include "daemon/record/keeper-link.h"
#include "daemon/region/region-end.h"
#include "daemon/region/window.h"
#include "daemon/requests/inspect/status.h"
#include "daemon/restart/restore.h"
#include "daemon/server/client.h"
#include "daemon/server/object-types.h"
#include "daemon/service/notify.h"
#include "daemon/service/reload.h"
#include "daemon/tenant/admission.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/created-domain.h"
#include "proto/wire.h"
#include "tests/fuzz/support/cgroups.h"
#include "tests/fuzz/support/direct-device.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/simulation.h"

#define INHERITED_MAX 32
#define KEEPER_CAPACITY 40
/* By then the daemon has looked again at sockets that it keeps for their unread fds. */
#define LAST_TIMERS_MS 2000

#define HOST "[broker]\n max-pinned=4M\n max-queue-memory=16M\n max-fds=256\n reserve=256K\n"

static const char *const policies[] = {
	HOST "[default]\n datapath=relay\n"
	     "[domain a]\n socket=/nonexistent/a\n"
	     "[domain b]\n socket=/nonexistent/b\n max-pinned=64K\n max-regions=2\n max-holds=3\n"
	     " max-windows=1\n max-cqs=1\n max-qps=2\n max-listeners=1\n max-fds=16\n"
	     " listen-ports=7000\n allow-access=local-write,remote-read\n"
	     "[domain d]\n socket=/nonexistent/d\n datapath=direct\n"
	     "[pods]\n socket=/nonexistent/pods\n max-pods=1\n",
	HOST "[default]\n max-sessions=1\n max-fds=8\n max-pinned=4K\n"
	     "[domain d]\n socket=/nonexistent/d\n devices=none0\n",
	HOST "[domain a]\n users=alice\n groups=staff\n"
	     "[user bob]\n max-qps=0\n"
	     "[domain c]\n users=root\n"
	     "[pods]\n socket=/nonexistent/pods\n cgroup=/kubepods\n users=alice\n",
	"[mistake]\n",
};

static size_t inherited_count;
static int loop_own_events;
static uint64_t noted_usage[RESOURCE_COUNT];

__typeof__(keeper_link_send) __wrap_keeper_link_send;
__typeof__(keeper_link_capacity) __wrap_keeper_link_capacity;

/* The daemon's own count of the store is what is checked, so the fds need not be kept. */
int __wrap_keeper_link_send(const struct keeper_message *message, int fd)
{
	require(message->type == KEEPER_PUT && message->kind != STORE_DEADLINE
			? fcntl(fd, F_GETFD) >= 0
			: fd < 0);
	return 0;
}

uint64_t __wrap_keeper_link_capacity(void)
{
	return KEEPER_CAPACITY;
}

void broker_inherit(enum store_kind kind, uint64_t id, int fd)
{
	/* There is always room for the record. */
	if (inherited_count == INHERITED_MAX - 1 && kind != STORE_STATE) {
		close(fd);
		return;
	}
	inherited_count++;
	require(inheritance_add(&(struct keeper_message){ .kind = kind, .id = id }, fd) == 0);
}

static const char *write_policy(unsigned int number)
{
	const char *text = policies[number % ARRAY_SIZE(policies)];

	return file_with(text, strlen(text));
}

void broker_choose_policy(unsigned int number)
{
	write_policy(number);
}

/* The daemon is to have no socket to send notifications to. */
__attribute__((constructor)) static void prepare_process(void)
{
	unsetenv("NOTIFY_SOCKET");
	write_policy(0);
	shortcuts_start();
	fuzz_silence();
}

static void start(const char *path, const struct backend *direct)
{
	struct config *config = reload_first(&(struct config_source){ .path = path });
	struct device *device;
	struct error error;

	require(config);
	simulation_reset();
	cgroups_reset();
	admission_configure(config);
	require(loop_start() == 0);
	loop_own_events = event_base_get_num_events(loop, EVENT_BASE_COUNT_ADDED);
	require(workers_start() == 0);
	status_start();
	objects_start(object_types);
	require(devices_open((const char *[]){ "local" }, 1, &error) == 0);
	require(device_find("local", &device, &error) == 0);
	device->direct = direct;
	device->direct_works = direct;
	require(inheritance_index() == 0);
	restore_all(&(struct restore_hooks){ device_find, notify_needs_time });
	inherited_count = 0;
}

void broker_start(void)
{
	start(write_policy(0), &direct_backend);
}

void broker_start_plain(void)
{
	start(file_with(HOST, strlen(HOST)), NULL);
}

void broker_settle(void)
{
	for (event_base_loop(loop, EVLOOP_NONBLOCK); !workers_idle();
	     event_base_loop(loop, EVLOOP_NONBLOCK))
		simulation_run_workers();
}

int broker_connect(const char *name)
{
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
	require(fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0);
	client_admit(ends[1], strcmp(name, WIRE_MONITOR_SOCKET) == 0 ? ROLE_MONITOR : ROLE_CLIENT,
		     "");
	return ends[0];
}

void broker_note_usage(void)
{
	memcpy(noted_usage, host_usage, sizeof(noted_usage));
}

static void require_usage(const uint64_t *expected)
{
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		if (host_usage[resource] != expected[resource])
			fail("%" PRId64 " of %s is still charged",
			     (int64_t)(host_usage[resource] - expected[resource]),
			     resource_kinds[resource].key);
}

void broker_require_usage(void)
{
	require_usage(noted_usage);
}

static void require_no_objects(void)
{
	require(!sessions.count && !holds.count && !windows.count);
	require(!cqs.count && !qps.count && !regions.count);
	require_usage((uint64_t[RESOURCE_COUNT]){ 0 });
	require(!reserve_count() && !reserve_bytes());
	require(store_used() == 1);
}

void broker_stop(void)
{
	broker_settle();
	host_policy.reserve = 0;
	reserve_review();
	simulation_pass_time(LAST_TIMERS_MS);
	broker_settle();
	registry_for_each(struct region, region, &regions)
		require(region->kept && !region->hold_count);
	registry_for_each(struct domain, domain, &domains)
		if (domain->created)
			domain_destroy(domain, NULL);
	regions_end_all();
	broker_settle();
	require_no_objects();

	workers_stop();
	record_close();
	store_stop();
	admission_stop();
	require(!domains.count);
	audit_stop();
	require(!refusals.count);
	devices_close();
	addresses_reset();
	require(event_base_get_num_events(loop, EVENT_BASE_COUNT_ADDED) == loop_own_events);
	loop_stop();
}
