/* The runner's hooks: the shared daemon, and the check that each test leaves nothing in it. */
#include <glob.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/support/error-page.h"
#include "tests/support/support.h"

#define LOG_SHOWN_MAX 6000

/* What the daemon holds with no client. */
struct baseline {
	unsigned fds;
	uint64_t kernel_objects;
	uint64_t sessions;
};

static struct daemon *shared;
static struct baseline baseline;
/* Where the running test's part of the log starts. The test's process writes it. */
static size_t *log_start;
static bool daemon_failed;

const struct daemon *shared_daemon(void)
{
	return shared;
}

/* Makes the daemon open what it keeps from its first use on, such as librdmacm's own context. */
static void warm_up(void *unused)
{
	(void)unused;
	assert_int_equal(device_info(open_session()).datapath, test_datapath());
	connect_pair(NULL);
}

static void print_log(const char *title, const char *log)
{
	size_t length = strlen(log);

	if (length)
		printf("    --- %s\n", title);
	for (log += length - MIN(length, LOG_SHOWN_MAX); *log; log += *log == '\n') {
		length = strcspn(log, "\n");
		printf("    %.*s\n", (int)length, log);
		log += length;
	}
}

static void start_shared(void)
{
	shared = start_daemon(.dir = run_path("run"), .launch.log = run_path("rdmabrokerd"));
	daemon_use(shared);

	struct process *client = run_with(.function = warm_up);
	if (client->status) {
		printf("FAIL the daemon cannot serve a first client\n");
		print_log("client", client->err);
		print_log("rdmabrokerd", daemon_log(shared));
		daemon_failed = true;
	}
	await_quiet(shared->process->pid);
	baseline.fds = count_fds(shared->process->pid);
	baseline.kernel_objects = count_own_kernel_objects();
	baseline.sessions = daemon_status(shared)->sessions;
	defer_forget();
}

/* Fails the run, and no single test, if the daemon does not end cleanly. */
static void stop_shared(bool show_log)
{
	pid_t pid = shared->process->pid;
	uint64_t since = monotonic_ms();
	int status = 0;

	kill(pid, SIGCONT);
	kill(pid, SIGTERM);
	while (!waitpid(pid, &status, WNOHANG))
		if (!keep_waiting(since))
			kill(pid, SIGKILL);
	keeper_stop(shared->dir);

	const char *log = daemon_log(shared);
	if (status || has_sanitizer_report(log)) {
		printf("FAIL the shared daemon did not end cleanly (wait status %#x)\n", status);
		print_log("rdmabrokerd", log);
		daemon_failed = true;
	} else if (show_log) {
		print_log("rdmabrokerd", log + MIN(*log_start, strlen(log)));
	}
}

void test_suite_begin(void)
{
	error_page_load();
	/* Now, since a test may hide the device or give up the right to open it. */
	device_traits();
	scratch_create();
	log_start = allocate_shared(sizeof(*log_start));
	assert_sys(mkdir(run_path("run"), 0755));
	start_shared();
}

void test_suite_recover(void)
{
	glob_t logs;

	if (!glob(run_path("logs/*.err"), 0, NULL, &logs))
		for (size_t i = 0; i < logs.gl_pathc; i++)
			print_log(basename(logs.gl_pathv[i]), read_file(logs.gl_pathv[i], NULL));
	globfree(&logs);
	stop_shared(true);
	start_shared();
}

void test_suite_end(void)
{
	stop_shared(false);
	scratch_remove();
	if (daemon_failed)
		exit(1);
}

void test_begin(void)
{
	struct stat log;

	assert_sys(stat(shared->process->err_path, &log));
	*log_start = (size_t)log.st_size;
	scratch_reset();
}

/* NULL if the daemon is back at its baseline. */
static const char *find_leftovers(void)
{
	unsigned fds = count_fds(shared->process->pid);
	uint64_t objects = count_own_kernel_objects();
	const Rbk__Status *status = daemon_status(shared);

	if (status->sessions > baseline.sessions || status->regions || status->pinned_bytes ||
	    status->cqs || status->qps || status->listeners)
		return format("%" PRIu64 " sessions, %" PRIu64 " regions, %" PRIu64
			      " pinned bytes, %" PRIu64 " CQs, %" PRIu64 " QPs, %" PRIu64
			      " listeners",
			      status->sessions - baseline.sessions, status->regions,
			      status->pinned_bytes, status->cqs, status->qps, status->listeners);
	fds -= MIN(fds, status->reserve_memfds);
	if (fds > baseline.fds)
		return format("%u fds more than at its start", fds - baseline.fds);
	if (objects > baseline.kernel_objects)
		return format("%" PRIu64 " kernel objects more than at its start",
			      objects - baseline.kernel_objects);
	return NULL;
}

void test_end(void)
{
	const char *leftovers;

	defer_run();
	for (uint64_t since = monotonic_ms(); (leftovers = find_leftovers());)
		if (!keep_waiting(since))
			fail_test("after the test, the daemon still holds %s", leftovers);
	if (has_sanitizer_report(daemon_log(shared)))
		fail_test("a sanitizer reports on the daemon");
}
