#include "tests/support/daemon.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/support/defer.h"
#include "tests/support/device.h"
#include "tests/support/keeper.h"
#include "tests/support/procfs.h"
#include "tests/support/raw.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"

#define ARGUMENTS_MAX 32

static void append(const char **argv, const char *const *more)
{
	size_t count = 0;

	while (argv[count])
		count++;
	while (more && *more) {
		assert_true(count < ARGUMENTS_MAX);
		argv[count++] = *more++;
	}
}

static const char *make_runtime_dir(const char *name, uid_t owner)
{
	const char *dir = scratch_path(name);

	assert_sys(mkdir(dir, 0755));
	if (owner)
		assert_sys(chown(dir, owner, owner));
	return dir;
}

static void stop_if_running(void *argument)
{
	struct daemon *daemon = argument;

	if (!daemon->process->ended)
		daemon_stop(daemon);

	/* A daemon that was refused leaves the keeper to the one that runs there. */
	CLEANUP(close_fd) int other = wire_connect(daemon->dir, WIRE_CONTROL_SOCKET, WAIT_LIMIT_MS);
	if (other < 0)
		keeper_stop(daemon->dir);
}

struct daemon *daemon_spawn(const struct daemon_options *options)
{
	static unsigned spawned;
	const char *name = format("daemon%u", ++spawned);
	const char *device = options->device ? options->device : test_device();
	const char *datapath = options->datapath ? options->datapath : test_datapath_option();
	const char *argv[ARGUMENTS_MAX + 1] = { "rdmabrokerd" };
	struct daemon *daemon = allocate(sizeof(*daemon));
	struct launch launch = options->launch;

	daemon->dir = options->dir ? options->dir : make_runtime_dir(name, launch.uid);
	append(argv, LIST("--runtime-dir", daemon->dir, "--datapath", datapath));
	if (*device)
		append(argv, LIST("--device", device));
	if (options->config) {
		daemon->config_path = scratch_file(format("%s.conf", name), options->config,
						   strlen(options->config));
		append(argv, LIST("--config", daemon->config_path));
	}
	append(argv, options->args);
	launch.argv = argv;
	daemon->process = process_start(&launch);
	defer(stop_if_running, daemon);
	return daemon;
}

static bool accepts(const struct daemon *daemon, const char *socket)
{
	CLEANUP(close_fd) int fd = wire_connect(daemon->dir, socket, WAIT_LIMIT_MS);

	if (process_has_ended(daemon->process))
		fail_test("the daemon ended with status %d:\n%s", daemon->process->status,
			  daemon->process->err);
	return fd >= 0;
}

struct daemon *daemon_await(struct daemon *daemon)
{
	wait_until(accepts(daemon, WIRE_BROKER_SOCKET) && accepts(daemon, WIRE_CONTROL_SOCKET));
	daemon_admit_all(daemon);
	return daemon;
}

void daemon_admit_all(const struct daemon *daemon)
{
	assert_sys(chmod(format("%s/" WIRE_BROKER_SOCKET, daemon->dir), 0666));
}

void daemon_stop(struct daemon *daemon)
{
	assert_status(process_stop(daemon->process, SIGTERM), 0);
}

void daemon_use(const struct daemon *daemon)
{
	assert_sys(setenv(WIRE_DIR_VARIABLE, daemon->dir, 1));
}

void daemon_pause(const struct daemon *daemon)
{
	assert_sys(kill(daemon->process->pid, SIGSTOP));
	wait_until(threads_are(daemon->process->pid, 'T'));
}

void daemon_resume(const struct daemon *daemon)
{
	assert_sys(kill(daemon->process->pid, SIGCONT));
}

static void resume_shared(void *unused)
{
	(void)unused;
	daemon_resume(shared_daemon());
}

void stall_sends(void)
{
	if (!device_is_iwarp())
		return;
	daemon_pause(shared_daemon());
	defer(resume_shared, NULL);
}

void release_sends(void)
{
	resume_shared(NULL);
}

Rbk__Status *daemon_status(const struct daemon *daemon)
{
	struct raw *raw = raw_open(daemon->dir, WIRE_CONTROL_SOCKET);
	Rbk__Reply *reply = raw_call(raw, REQUEST(GET_STATUS, get_status, EMPTY));

	raw_close(raw);
	return assert_reply(reply, STATUS)->status;
}

const char *daemon_log(const struct daemon *daemon)
{
	return read_file(daemon->process->err_path, NULL);
}
