#include "tests/support/systemd.h"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "tests/support/support.h"

#define DROP_IN_DIR "/run/systemd/system/" SERVICE ".d"
#define DROP_IN DROP_IN_DIR "/test.conf"
#define INSTALLED_CONFIG "/run/rdmabroker.conf.installed"
#define MATCHES_MAX 8

static char *since;

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	assert_sys(fputs(text, file));
	assert_sys(fclose(file));
}

/*
 * The guest has the host's files, so the host's own early boot would run before any ordinary unit.
 * That is slow, and can wait for answers on the console. The rest is what an installer does.
 */
static void prepare_guest(void)
{
	run_ok("rm", "-rf", "/lib/systemd/system/sysinit.target.wants",
	       "/etc/systemd/system/sysinit.target.wants", "/lib/systemd/system-generators");
	run_ok("systemd-sysusers", "rdmabroker.conf");
	run_ok("systemd-tmpfiles", "--create", "rdmabroker.conf");
	systemctl("daemon-reload");
	assert_sys(mkdir(DROP_IN_DIR, 0755));
	write_file(INSTALLED_CONFIG,
		   file_exists(SERVICE_CONFIG) ? read_file(SERVICE_CONFIG, NULL) : "");
}

/* systemd forgets units that have stopped, and so reads the next drop-in without a reload. */
static void stop_units(void)
{
	systemctl("stop", SERVICE, BROKER_SOCKET_UNIT, CONTROL_SOCKET_UNIT);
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
	write_file(DROP_IN, options->drop_in ? options->drop_in : "[Service]\n");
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

pid_t service_pid(void)
{
	return (pid_t)strtol(service_property("MainPID"), NULL, 10);
}

static pid_t ready_pid(void)
{
	const char *shown = systemctl("show", "--property=MainPID,SubState", SERVICE)->out;
	const char *pid = strstr(shown, "MainPID=");

	return pid && strstr(shown, "SubState=running")
		       ? (pid_t)strtol(pid + strlen("MainPID="), NULL, 10)
		       : 0;
}

pid_t await_successor(pid_t old)
{
	pid_t pid;

	wait_until((pid = ready_pid()) && pid != old);
	return pid;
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
