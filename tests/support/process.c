#include "tests/support/process.h"

#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/support/defer.h"
#include "tests/support/scratch.h"

#define CANNOT_RUN 127

void become_user(uid_t uid)
{
	assert_sys(setgroups(0, NULL));
	assert_sys(setresgid(uid, uid, uid));
	assert_sys(setresuid(uid, uid, uid));
	/* A change of user would hide the process's own /proc files from it. */
	assert_sys(prctl(PR_SET_DUMPABLE, 1));
}

void hide_device_nodes(void)
{
	assert_sys(unshare(CLONE_NEWNS));
	assert_sys(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	assert_sys(mount("none", "/dev/infiniband", "tmpfs", 0, "mode=0"));
}

static void apply_settings(const struct launch *launch)
{
	for (const char *const *entry = launch->env; entry && *entry; entry++)
		assert_sys(strchr(*entry, '=') ? putenv((char *)*entry) : unsetenv(*entry));
	for (size_t i = 0; i < ARRAY_SIZE(launch->limits) && launch->limits[i].set; i++) {
		struct rlimit limit = { launch->limits[i].value, launch->limits[i].value };

		assert_sys(setrlimit(launch->limits[i].resource, &limit));
	}
	if (launch->uid)
		become_user(launch->uid);
	assert_sys(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

static _Noreturn void run_child(const struct launch *launch, const int stdio[3])
{
	defer_forget();
	for (int i = 0; i < 3; i++)
		assert_sys(dup2(launch->stdio[i] ? launch->stdio[i] : stdio[i], i));
	apply_settings(launch);
	if (!launch->function) {
		execvp(launch->argv[0], (char *const *)launch->argv);
		warn("cannot run %s", launch->argv[0]);
		_exit(CANNOT_RUN);
	}
	launch->function(launch->argument);
	defer_run();
	fflush(NULL);
	_exit(0);
}

static void reap(void *pid)
{
	kill((pid_t)(intptr_t)pid, SIGKILL);
	waitpid((pid_t)(intptr_t)pid, NULL, 0);
}

/* A process of its own writes the input, which may be more than a pipe holds. */
static int open_input(const struct launch *launch)
{
	int ends[2];

	if (!launch->input)
		return assert_sys(open("/dev/null", O_RDONLY | O_CLOEXEC));
	assert_sys(pipe2(ends, O_CLOEXEC));

	size_t length = launch->input_length ? launch->input_length : strlen(launch->input);
	pid_t writer = assert_sys(fork());
	if (!writer) {
		close(ends[0]);
		_exit(write(ends[1], launch->input, length) < 0);
	}
	defer(reap, (void *)(intptr_t)writer);
	close(ends[1]);
	return ends[0];
}

static int open_output(const char *path)
{
	return assert_sys(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644));
}

static void end_process(void *process)
{
	process_stop(process, SIGKILL);
}

struct process *process_start(const struct launch *launch)
{
	static _Atomic unsigned started;
	struct process *process = allocate(sizeof(*process));
	const char *stem = launch->log;

	process->name = format("%s", launch->function ? "child" : basename(launch->argv[0]));
	if (!stem)
		stem = run_path(format("logs/%d-%02u-%s", getpid(), ++started, process->name));
	process->out_path = format("%s.out", stem);
	process->err_path = format("%s.err", stem);
	process->out = process->err = allocate(1);

	int stdio[3] = { open_input(launch) };
	stdio[1] = open_output(process->out_path);
	stdio[2] = open_output(process->err_path);
	fflush(NULL);
	process->pid = assert_sys(fork());
	if (!process->pid)
		run_child(launch, stdio);
	for (int i = 0; i < 3; i++)
		close(stdio[i]);
	defer(end_process, process);
	return process;
}

void process_read_output(struct process *process)
{
	process->out = read_file(process->out_path, &process->out_length);
	process->err = read_file(process->err_path, NULL);
}

bool has_sanitizer_report(const char *output)
{
	return strstr(output, "Sanitizer: ") || strstr(output, ": runtime error: ");
}

static bool collect(struct process *process, int options)
{
	int status;

	if (process->ended)
		return true;
	if (!assert_sys(TEMP_FAILURE_RETRY(waitpid(process->pid, &status, options))))
		return false;
	process->ended = true;
	process->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	process_read_output(process);
	/* A sanitizer's exit status can be the one that a test expects. */
	if (has_sanitizer_report(process->err))
		fail_test("a sanitizer reports on %s:\n%s", process->name, process->err);
	return true;
}

bool process_has_ended(struct process *process)
{
	return collect(process, WNOHANG);
}

struct process *process_wait(struct process *process)
{
	collect(process, 0);
	return process;
}

struct process *process_stop(struct process *process, int signal)
{
	if (!process->ended)
		assert_sys(kill(process->pid, signal));
	wait_until(process_has_ended(process));
	return process;
}

const char *process_await_output(struct process *process, const char *text)
{
	for (uint64_t since = monotonic_ms();;) {
		bool ended = process_has_ended(process);

		process_read_output(process);
		if (strstr(process->out, text))
			return strstr(process->out, text);
		if (strstr(process->err, text))
			return strstr(process->err, text);
		if (ended || !keep_waiting(since))
			fail_test("%s did not print \"%s\", only:\n%.2000s%s", process->name, text,
				  process->out, process->err);
	}
}

struct process *check_status(const char *file, int line, struct process *process, int status)
{
	if (process_wait(process)->status != status)
		fail_at(file, line, "%s ended with status %d, not %d:\n%.2000s%s", process->name,
			process->status, status, process->out, process->err);
	return process;
}
