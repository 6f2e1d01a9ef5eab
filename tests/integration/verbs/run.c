/* rdmabrokerctl run as a command. tests/programs/loading has the ways of loading. */
#include <glob.h>
#include <pty.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/integration/client/tool-helpers.h"

#define ONCE (NEEDS_LOCAL | NEEDS_ONCE)
#define SHARED TOOL, "run", "--"
#define PRIVATE TOOL, "run", "--private", "--"
#define AWAIT_SIGNAL "echo ready $$ $RDMABROKER_DIR; while :; do sleep 0.05; done"

static const char *const modes[] = { "--", "--private" };

static const char *use_own_tmpdir(void)
{
	const char *dir = scratch_path("t");

	assert_sys(mkdir(dir, 0777));
	assert_sys(chmod(dir, 0777));
	assert_sys(setenv("TMPDIR", dir, 1));
	return dir;
}

static bool is_empty(const char *dir)
{
	glob_t found;
	bool empty = glob(format("%s/*", dir), 0, NULL, &found) == GLOB_NOMATCH;

	globfree(&found);
	return empty;
}

/* Gives how many processes have the text among their arguments. */
static size_t count_processes(const char *text)
{
	size_t count = 0;
	glob_t found;

	assert_int_equal(glob("/proc/[0-9]*/cmdline", 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char arguments[4096];
		CLEANUP(close_fd) int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
		ssize_t length = read(fd, arguments, sizeof(arguments));

		count += length > 0 && memmem(arguments, (size_t)length, text, strlen(text));
	}
	globfree(&found);
	return count;
}

TEST(ends_as_its_program_does, ONCE)
{
	const char *plain_file = scratch_file("plain", "", 0);

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		assert_status(tool("run", modes[i], "sh", "-c", "exit 42"), 42);
		assert_complaint(tool("run", modes[i], "no-such-program"), 127, "no-such-program");
		assert_complaint(tool("run", modes[i], plain_file), 126, "Permission denied");

		int status = system(format("exec " TOOL " run %s sh -c 'kill -USR1 $$'", modes[i]));
		assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGUSR1);
	}
}

TEST(leaves_later_options_to_the_program, ONCE)
{
	assert_string_equal(tool_ok("run", "echo", "--private", "--", "--help")->out,
			    "--private -- --help\n");
	assert_complaint(tool("run", "--private"), 2, "PROGRAM is missing");
	assert_complaint(tool("run", "--private", "--device", "local", "true"), 2, "--device");
}

TEST(passes_signals_on, ONCE)
{
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		struct process *process = start(TOOL, "run", modes[i], "sh", "-c",
						("trap 'exit 7' TERM; " AWAIT_SIGNAL));

		process_await_output(process, "ready");
		assert_status(process_stop(process, SIGTERM), 7);
	}
}

TEST(leaves_fds_and_signal_settings_alone, ONCE)
{
	const char *start =
		"exec 7</dev/null <&-; exec env --ignore-signal=CHLD --block-signal=USR2";
	const char *const looks[] = { "ls /proc/self/fd", "grep ^Sig[BI] /proc/self/status" };

	for (size_t look = 0; look < ARRAY_SIZE(looks); look++) {
		const char *alone = run_ok("sh", "-c", format("%s %s", start, looks[look]))->out;

		for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
			const char *line =
				format("%s " TOOL " run %s %s", start, modes[i], looks[look]);

			assert_string_equal(run_ok("sh", "-c", line)->out, alone);
		}
	}
}

/* The daemon must outlast the interrupt, for a program that cleans up after it. */
TEST(leaves_the_terminal_to_the_program, ONCE)
{
	char output[1024] = "";
	size_t length = 0;
	int terminal, status;
	pid_t pid = assert_sys(forkpty(&terminal, NULL, NULL, NULL));

	if (pid == 0) {
		signal(SIGINT, SIG_DFL);
		execlp(TOOL, PRIVATE, "sh", "-c",
		       "trap '" TOOL
		       " status >/dev/null && exit 7' INT; read -r line; " AWAIT_SIGNAL,
		       NULL);
		_exit(1);
	}
	assert_int_equal(write(terminal, "\n", 1), 1);
	while (!strstr(output, "ready")) {
		assert_true(is_readable(terminal, WAIT_LIMIT_MS));
		length += (size_t)assert_sys(read(terminal, output + length, 100));
	}
	assert_int_equal(write(terminal, "\003", 1), 1);
	assert_sys(waitpid(pid, &status, 0));
	assert_int_equal(status, W_EXITCODE(7, 0));
	close(terminal);
}

TEST(says_that_there_is_no_daemon, ONCE)
{
	assert_complaint(tool("--runtime-dir", scratch_path(""), "run", "echo", "ran"), 1,
			 scratch_path(""), "--private", "[no-daemon]");
}

TEST(gives_a_private_daemon_that_leaves_nothing, ONCE)
{
	const char *dir = use_own_tmpdir();
	const char *script = TOOL " create kept --size 4K && " TOOL " regions && ibv_devices && "
				  "echo $RDMABROKER_DIR";
	struct process *process =
		run_with(.argv = LIST(PRIVATE, "sh", "-c", script),
			 .uid = geteuid() ? 0 : OTHER_UID,
			 .env = LIST("RDMABROKER_DOMAIN=other", "RDMABROKER_DEVICE=other"));

	assert_contains(assert_status(process, 0)->out, "kept", "local", dir);
	assert_string_equal(process->err, "");
	assert_true(is_empty(dir));
	assert_int_equal(count_processes(dir), 0);
}

TEST(leaves_nothing_when_it_is_killed, ONCE)
{
	const char *dir = use_own_tmpdir();
	struct process *process =
		start(PRIVATE, "sh", "-c", (TOOL " create kept --size 4K; " AWAIT_SIGNAL), dir);

	process_await_output(process, "ready");
	/* The command, its guard, the program, the daemon and the keeper. */
	assert_true(count_processes(dir) >= 5);
	assert_status(process_stop(process, SIGKILL), 128 + SIGKILL);
	wait_until(is_empty(dir) && count_processes(dir) == 0);
}

TEST(nests, ONCE)
{
	const char *script = TOOL " create outer --size 4K && " TOOL " run " TOOL " show outer && "
				  "! " TOOL " run --private " TOOL " show outer && " TOOL
				  " run printenv LD_PRELOAD";

	assert_int_equal(count_of(run_ok(PRIVATE, "sh", "-c", script)->out, "libibverbs.so.1"), 1);
}

/* Through the replacement, it would take the outer daemon's devices for the kernel's. */
TEST(does_not_reach_into_a_daemon_that_it_starts, ONCE)
{
	struct process *daemon = start(SHARED, "rdmabrokerd", "--device", "local", "--config",
				       "/dev/null", "--runtime-dir", scratch_path("inner"));

	process_await_output(daemon, "ready");
	assert_lacks(read_file(format("/proc/%d/maps", daemon->pid), NULL),
		     "rdmabroker/libibverbs");
	assert_status(process_stop(daemon, SIGTERM), 0);
}
