/* doctor: which checks to run, and those of the daemon itself. */
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/cli/report.h"
#include "client/commands/commands.h"
#include "client/commands/doctor/kernel.h"
#include "client/commands/doctor/loopback.h"
#include "client/query/session.h"
#include "proto/text.h"
#include "proto/wire.h"

#define LOCAL_DEVICE "local"
/* The kernel's default of 8 MiB is well below this. */
#define MEMLOCK_USABLE (64 * MIB)
#define MEMLOCK_FIX "set LimitMEMLOCK=infinity in its unit, or start it after `ulimit -l unlimited`"

static void check_socket(struct findings *findings, const char *path, bool is_control)
{
	struct stat status;

	if (stat(path, &status) < 0)
		finding(findings, "sockets", errno == ENOENT ? VERDICT_SKIPPED : VERDICT_FAILED,
			"%s: %s%s", path, strerror(errno),
			errno == ENOENT ? ""
					: "; make its directory one that every user can search");
	else if (!S_ISSOCK(status.st_mode))
		finding(findings, "sockets", VERDICT_FAILED,
			"%s is not a socket; remove it, and restart the daemon", path);
	else if (is_control && status.st_mode & S_IWOTH)
		finding(findings, "sockets", VERDICT_FAILED,
			"%s makes every user an administrator; run `chmod 600 %s`", path, path);
	else if (!is_control && access(path, W_OK) < 0)
		finding(findings, "sockets", VERDICT_FAILED,
			"uid %u may not connect to %s (mode %04o, gid %u); %s", getuid(), path,
			status.st_mode & ALLPERMS, status.st_gid, wire_access_remedy(path));
	else
		finding(findings, "sockets", VERDICT_OK, "%s, mode %04o", path,
			status.st_mode & ALLPERMS);
}

static void check_sockets(struct findings *findings, const char *dir)
{
	char path[PATH_MAX];
	struct stat status;

	/* A domain's own socket may be given in place of the directory. */
	if (stat(dir, &status) == 0 && S_ISSOCK(status.st_mode)) {
		check_socket(findings, dir, false);
		return;
	}
	snprintf(path, sizeof(path), "%s/" WIRE_BROKER_SOCKET, dir);
	check_socket(findings, path, false);
	snprintf(path, sizeof(path), "%s/" WIRE_CONTROL_SOCKET, dir);
	check_socket(findings, path, true);
}

/* The status lasts until the connection's next call, and is NULL if there is none. */
static const Rbk__Status *check_daemon(struct findings *findings, const struct invocation *call,
				       struct control *control)
{
	if (session_open_with_keys(call, control) < 0 || session_get_status(control) < 0) {
		finding(findings, "daemon", VERDICT_FAILED, ERROR_FORMAT,
			ERROR_WORDS(rbk_last_error()));
		return NULL;
	}
	finding(findings, "daemon", VERDICT_OK, "version %s, pid %u",
		control->reply->status->version, control->reply->status->pid);
	return control->reply->status;
}

static void check_own_memlock(struct findings *findings)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY || geteuid() == 0)
		finding(findings, "memlock", VERDICT_OK, "a daemon started from here has no limit");
	else
		finding(findings, "memlock", VERDICT_WARNING,
			"a daemon started from here can pin only %s; " MEMLOCK_FIX,
			size_format(limit.rlim_cur).text);
}

static void check_memlock(struct findings *findings, const Rbk__Status *daemon)
{
	uint64_t limit = daemon->memlock_limit;
	uint64_t promised = 0;

	for (size_t i = 0; i < daemon->n_usage; i++)
		if (strcmp(daemon->usage[i]->key, "max-pinned") == 0)
			promised = daemon->usage[i]->limit;
	if (*daemon->domain)
		finding(findings, "memlock", VERDICT_SKIPPED,
			"only an administrator sees the daemon's limit");
	else if (limit >= promised)
		finding(findings, "memlock", VERDICT_OK, "the daemon can pin all of max-pinned, %s",
			size_format(promised).text);
	else
		finding(findings, "memlock",
			limit < MEMLOCK_USABLE ? VERDICT_FAILED : VERDICT_WARNING,
			"the daemon can pin only %s, and max-pinned is %s; " MEMLOCK_FIX,
			size_format(limit).text, size_format(promised).text);
}

static void check_keeper(struct findings *findings, const Rbk__Status *daemon)
{
	if (daemon->keeper_pid)
		finding(findings, "keeper", VERDICT_OK, "pid %u holds %ju fds, of at most %ju",
			daemon->keeper_pid, (uintmax_t)daemon->fd_store_used,
			(uintmax_t)daemon->fd_store_capacity);
	else
		finding(findings, "keeper", VERDICT_WARNING,
			"no keeper has the daemon's regions, so they would end with it; see the "
			"logs of rdmabrokerd and rdmabroker-keeper");
}

static bool is_local(const char *device)
{
	return device && strcmp(device, LOCAL_DEVICE) == 0;
}

static bool needs_kernel(const Rbk__Status *daemon, const char *device)
{
	if (device || !daemon || !daemon->n_devices)
		return !is_local(device);
	for (size_t i = 0; i < daemon->n_devices; i++)
		if (!is_local(daemon->devices[i]->name))
			return true;
	return false;
}

static void check_kernel(struct findings *findings, const Rbk__Status *daemon, const char *device)
{
	bool serves = daemon && daemon->n_devices;

	check_modules(findings, serves);
	if (serves) {
		finding(findings, "device-nodes", VERDICT_OK,
			"the daemon has opened them, and its clients need none");
	} else {
		check_device_nodes(findings, device);
		check_kernel_devices(findings, device);
	}
	if (daemon)
		check_memlock(findings, daemon);
	else
		check_own_memlock(findings);
}

static bool is_active_port(const Rbk__DeviceInfo *device)
{
	return !is_local(device->name) && strcmp(device->state, "active") == 0;
}

static bool has_active_port(const Rbk__Status *daemon)
{
	for (size_t i = 0; i < daemon->n_devices; i++)
		if (is_active_port(daemon->devices[i]))
			return true;
	return false;
}

static void check_served_devices(struct findings *findings, const struct invocation *call,
				 const Rbk__Status *daemon)
{
	const char *only = call->option[OPTION_DEVICE];
	size_t count = 0;

	for (size_t i = 0; i < daemon->n_devices; i++) {
		const Rbk__DeviceInfo *device = daemon->devices[i];

		if (only && strcmp(device->name, only) != 0)
			continue;
		count++;
		if (!is_local(device->name)) {
			bool spare = !only && !is_active_port(device) && has_active_port(daemon);

			judge_port(findings, device->name, device->state, spare);
			if (spare)
				continue;
			judge_gids(findings, device->name, device->n_gids);
		}
		if (*device->relay_reason)
			finding(findings, "datapath", VERDICT_WARNING,
				"%s gets the relay, which is slower, since %s; `rdmabrokerctl "
				"reload` "
				"repeats the test, and `datapath = direct` goes without it",
				device->name, device->relay_reason);
		check_loopback(findings, call, device->name);
	}
	if (!count)
		finding(findings, "loopback", VERDICT_FAILED,
			"the daemon offers no device to try; check its --device options, the "
			"policy's devices and its log");
}

int run_doctor(const struct invocation *call)
{
	CLEANUP(control_close) struct control control = { 0 };
	struct findings findings = { .as_json = call->option[OPTION_JSON] };
	const char *device = call->option[OPTION_DEVICE];

	if (findings.as_json)
		findings.list = json_object_new_array();

	const Rbk__Status *daemon = check_daemon(&findings, call, &control);
	check_sockets(&findings, wire_runtime_dir(call->option[OPTION_RUNTIME_DIR]));
	if (needs_kernel(daemon, device))
		check_kernel(&findings, daemon, device);
	else
		finding(&findings, "modules", VERDICT_SKIPPED,
			"the local device needs no modules, device nodes, ports or memlock limit");
	check_huge_pages(&findings);
	if (daemon)
		check_keeper(&findings, daemon);
	if (daemon)
		check_served_devices(&findings, call, daemon);
	else
		finding(&findings, "loopback", VERDICT_SKIPPED, "it needs the daemon");
	return findings_finish(&findings);
}
