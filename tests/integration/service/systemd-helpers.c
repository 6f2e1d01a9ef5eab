#include "tests/integration/service/systemd-helpers.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "tests/support/support.h"

#define DROP_IN_DIR "/run/systemd/system/" SERVICE ".d"
#define DROP_IN DROP_IN_DIR "/test.conf"
#define KEEPER_DROP_IN_DIR "/run/systemd/system/" KEEPER_SERVICE ".d"
#define INSTALLED_CONFIG "/run/rdmabroker.conf.installed"
#define MATCHES_MAX 8
#define SERVICE_PROCESSES "/sys/fs/cgroup/system.slice/" SERVICE "/cgroup.procs"

/* Under emulation, building the filters and mounts takes most of the time of a start. */
static const char unconfined[] =
	"SystemCallFilter=\nSystemCallArchitectures=\nRestrictAddressFamilies=\n"
	"RestrictNamespaces=no\nRestrictRealtime=no\nRestrictSUIDSGID=no\nLockPersonality=no\n"
	"MemoryDenyWriteExecute=no\nProtectClock=no\nProtectHostname=no\nProtectKernelLogs=no\n"
	"ProtectKernelModules=no\nProtectKernelTunables=no\nProtectControlGroups=no\n"
	"ProtectHome=no\nProtectSystem=no\nReadWritePaths=\nPrivateIPC=no\nPrivateMounts=no\n"
	"PrivateTmp=no\nRemoveIPC=no\nDevicePolicy=auto\nDeviceAllow=\n"
	"PrivateDevices=no\nPrivateNetwork=no\nProtectProc=default\n";

static char *since;

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	assert_sys(fputs(text, file));
	assert_sys(fclose(file));
}

/* What an installer does. */
static void prepare_guest(void)
{
	run_ok("systemd-sysusers", "rdmabroker.conf");
	run_ok("systemd-tmpfiles", "--create", "rdmabroker.conf");
	systemctl("daemon-reload");
	assert_sys(mkdir(DROP_IN_DIR, 0755));
	assert_sys(mkdir(KEEPER_DROP_IN_DIR, 0755));
	write_file(INSTALLED_CONFIG,
		   file_exists(SERVICE_CONFIG) ? read_file(SERVICE_CONFIG, NULL) : "");
}

/* systemd forgets units that have stopped, and so reads the next drop-in without a reload. */
static void stop_units(void)
{
	systemctl("stop", SERVICE, BROKER_SOCKET_UNIT, CONTROL_SOCKET_UNIT, KEEPER_SERVICE);
}

static void stop_cleanly(void *unused)
{
	(void)unused;
	stop_units();
	service_configure(read_file(INSTALLED_CONFIG, NULL));
	assert_string_equal(service_property("Result"), "success");
	assert_sys(unlink(DROP_IN));
}

void service_configure(const char *config)
{
	write_file(SERVICE_CONFIG, config);
}

void service_start(const struct service_options *options, const char *unit)
{
	struct timespec now;

	if (!file_exists(INSTALLED_CONFIG))
		prepare_guest();
	/* A test that failed has left it. */
	if (file_exists(DROP_IN)) {
		stop_units();
		systemctl("reset-failed");
	}
	service_configure(options->config ? options->config : read_file(INSTALLED_CONFIG, NULL));
	write_file(DROP_IN, format("[Service]\n%s%s", options->confined ? "" : unconfined,
				   options->settings ? options->settings : ""));
	write_file(KEEPER_DROP_IN_DIR "/test.conf",
		   format("[Service]\n%s%s", options->confined ? "" : unconfined,
			  options->keeper_settings ? options->keeper_settings : ""));
	assert_sys(unsetenv(WIRE_DIR_VARIABLE));
	clock_gettime(CLOCK_REALTIME, &now);
	since = format("--since=@%jd.%06ld", (intmax_t)now.tv_sec, now.tv_nsec / 1000);
	systemctl("start", BROKER_SOCKET_UNIT, CONTROL_SOCKET_UNIT, unit);
	defer(stop_cleanly, NULL);
}

const char *service_property(const char *name)
{
	char *value = systemctl("show", "--value", "--property", name, SERVICE)->out;

	value[strcspn(value, "\n")] = '\0';
	return value;
}

/* Not by systemctl, which is too slow to catch a daemon that is starting. */
pid_t service_pid(void)
{
	CLEANUP(close_fd) int fd = open(SERVICE_PROCESSES, O_RDONLY | O_CLOEXEC);
	char text[32] = "";

	return fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? (pid_t)strtol(text, NULL, 10) : 0;
}

Rbk__Status *service_status(void)
{
	return daemon_status(&(struct daemon){ .dir = WIRE_DEFAULT_DIR });
}

pid_t await_successor(pid_t old)
{
	pid_t pid;

	wait_until((pid = service_pid()) && pid != old);
	assert_int_equal(service_status()->pid, pid);
	return pid;
}

pid_t service_keeper_pid(void)
{
	return await_keeper(&(struct daemon){ .dir = WIRE_DEFAULT_DIR });
}

const char *service_read_journal(const char *mode, const char *const *matches)
{
	const char *argv[6 + MATCHES_MAX + 1] = { "journalctl", "--quiet",
						  "--output",	mode,
						  since,	"SYSLOG_IDENTIFIER=rdmabrokerd" };

	for (size_t i = 0; matches[i]; i++) {
		assert_true(i < MATCHES_MAX);
		argv[6 + i] = matches[i];
	}
	return assert_status(run_with(.argv = argv), 0)->out;
}

void become_member(uid_t uid)
{
	const struct group *group = getgrnam("rdmabroker");

	assert_non_null(group);
	assert_sys(setgroups(1, &group->gr_gid));
	assert_sys(setresgid(uid, uid, uid));
	assert_sys(setresuid(uid, uid, uid));
	assert_sys(prctl(PR_SET_DUMPABLE, 1));
	/* A change of user clears this. */
	assert_sys(prctl(PR_SET_PDEATHSIG, SIGKILL));
}
