#include "tests/fuzz/broker.h"

#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/inherited.h"
#include "daemon/base/loop.h"
#include "daemon/broker/admission.h"
#include "daemon/broker/audit.h"
#include "daemon/broker/hold.h"
#include "daemon/broker/qp.h"
#include "daemon/broker/reserve.h"
#include "daemon/broker/window.h"
#include "daemon/inspect/status.h"
#include "daemon/record/store.h"
#include "daemon/restart/restore.h"
#include "daemon/service/reload.h"
#include "tests/fuzz/direct-device.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/simulation.h"

#define INHERITED_MAX 32
/* By then the daemon has looked again at sockets that it keeps for their unread fds. */
#define LAST_TIMERS_MS 2000

#define HOST "[broker]\n max-pinned=4M\n max-queue-memory=16M\n max-fds=256\n reserve=256K\n"

static const char *const policies[] = {
	HOST "[default]\n datapath=relay\n"
	     "[domain a]\n socket=/nonexistent/a\n"
	     "[domain b]\n socket=/nonexistent/b\n max-pinned=64K\n max-regions=2\n max-holds=3\n"
	     " max-windows=1\n max-cqs=1\n max-qps=2\n max-listeners=1\n max-fds=16\n"
	     " listen-ports=7000\n allow-access=local-write,remote-read\n"
	     "[domain d]\n socket=/nonexistent/d\n datapath=direct\n",
	HOST "[default]\n max-sessions=1\n max-fds=8\n max-pinned=4K\n"
	     "[domain d]\n socket=/nonexistent/d\n devices=none0\n",
	HOST "[domain a]\n users=alice\n groups=staff\n"
	     "[user bob]\n max-qps=0\n",
	"[mistake]\n",
};

static struct {
	char name[48];
	int fd;
} inherited[INHERITED_MAX];
static size_t inherited_count;
static int loop_own_events;

__typeof__(inherited_find) __wrap_inherited_find;
__typeof__(inherited_take) __wrap_inherited_take;
__typeof__(sd_pid_notify_with_fds) __wrap_sd_pid_notify_with_fds;

const char *__wrap_inherited_find(const char *prefix)
{
	for (size_t i = 0; i < inherited_count; i++)
		if (inherited[i].fd >= 0 && strncmp(inherited[i].name, prefix, strlen(prefix)) == 0)
			return inherited[i].name;
	return NULL;
}

int __wrap_inherited_take(const char *name)
{
	for (size_t i = 0; i < inherited_count; i++)
		if (inherited[i].fd >= 0 && strcmp(inherited[i].name, name) == 0)
			return take_fd(&inherited[i].fd);
	return -1;
}

/* The daemon's own count of the store is what is checked, so the fds need not be kept. */
int __wrap_sd_pid_notify_with_fds(pid_t pid, int unset, const char *state, const int *fds,
				  unsigned int count)
{
	require(count == 1 && *fds >= 0);
	return 1;
}

void broker_inherit(const char *kind, uint64_t id, int fd)
{
	/* There is always room for the record. */
	if (inherited_count == INHERITED_MAX - 1 && strcmp(kind, STORE_STATE) != 0) {
		close(fd);
		return;
	}
	snprintf(inherited[inherited_count].name, sizeof(inherited->name), "%s-%" PRIu64, kind, id);
	inherited[inherited_count++].fd = fd;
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

/* The daemon is to believe in a small fd store, and to have no socket to send news to. */
__attribute__((constructor)) static void prepare_process(void)
{
	setenv("FDSTORE", "16", true);
	setenv("NOTIFY_SOCKET", "", true);
	store_start();
	unsetenv("NOTIFY_SOCKET");
	write_policy(0);
	if (!getenv("RBK_FUZZ_TRACE"))
		stderr = fopen("/dev/null", "we");
}

void broker_start(void)
{
	struct config *config = reload_first(&(struct config_source){ .path = write_policy(0) });
	struct device *device;
	struct error error;

	require(config);
	simulation_reset();
	admission_configure(config);
	require(loop_start() == 0);
	loop_own_events = event_base_get_num_events(loop, EVENT_BASE_COUNT_ADDED);
	require(workers_start() == 0);
	status_start();
	require(devices_open((const char *[]){ "local" }, 1, &error) == 0);
	require(device_find("local", &device, &error) == 0);
	device->direct = &direct_backend;
	device->direct_works = true;
	restore_all();
	require(!__wrap_inherited_find(""));
	inherited_count = 0;
}

void broker_settle(void)
{
	for (event_base_loop(loop, EVLOOP_NONBLOCK); !workers_idle();
	     event_base_loop(loop, EVLOOP_NONBLOCK))
		simulation_run_workers();
}

static void require_no_objects(void)
{
	require(!sessions.count && !holds.count && !windows.count);
	require(!cqs.count && !qps.count && !regions.count);
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		if (host_usage[resource])
			fail("%" PRIu64 " of %s is still charged", host_usage[resource],
			     resource_kinds[resource].key);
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
	regions_end_all();
	broker_settle();
	require_no_objects();

	workers_stop();
	record_close();
	admission_stop();
	require(!domains.count);
	audit_stop();
	require(!refusals.count);
	devices_close();
	addresses_reset();
	require(event_base_get_num_events(loop, EVENT_BASE_COUNT_ADDED) == loop_own_events);
	loop_stop();
}
