/* The main() of every test program: selects tests and runs each in a process of its own. */
#include "tests/runner/test.h"

#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <getopt.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT_SECONDS 60

enum outcome {
	FAILED,
	PASSED,
	SKIPPED,
	NOT_APPLICABLE,
	OUTCOMES
};

/* Shared with the test's process, so that a stray exit(0) does not count as a pass. */
struct report {
	enum outcome outcome;
	_Atomic unsigned timeout;
	char reason[256];
};

static struct test *tests;
static struct report *report;
static bool show_times;
static bool interrupted;

__attribute__((weak)) unsigned test_offers(void)
{
	return 0;
}

__attribute__((weak)) void test_suite_begin(void)
{
}

__attribute__((weak)) void test_suite_recover(void)
{
}

__attribute__((weak)) void test_suite_end(void)
{
}

__attribute__((weak)) void test_begin(void)
{
}

__attribute__((weak)) void test_end(void)
{
}

static bool comes_before(const struct test *a, const struct test *b)
{
	int order = strcmp(basename(a->file), basename(b->file));

	return order ? order < 0 : a->line <= b->line;
}

void test_register(struct test *test)
{
	const char *file = basename(test->file);
	struct test **place = &tests;

	snprintf(test->name, sizeof(test->name), "%.*s/%s", (int)strcspn(file, "."), file,
		 test->behaviour);
	while (*place && comes_before(*place, test))
		place = &(*place)->next;
	test->next = *place;
	*place = test;
}

void test_set_timeout(unsigned seconds)
{
	report->timeout = seconds;
}

static _Noreturn void end_early(enum outcome outcome, const char *reason)
{
	static bool ending;

	snprintf(report->reason, sizeof(report->reason), "%s", reason);
	if (!ending) {
		ending = true;
		test_end();
	}
	report->outcome = outcome;
	/* Not exit(): what the test had allocated so far is no leak. */
	_exit(0);
}

void test_skip(const char *reason)
{
	end_early(SKIPPED, reason);
}

void test_not_applicable(const char *reason)
{
	end_early(NOT_APPLICABLE, reason);
}

static bool variable_is(const char *name, const char *expected)
{
	const char *value = getenv(name);

	return value && !strcmp(value, expected);
}

static unsigned default_timeout(void)
{
	const char *text = getenv("RBK_TEST_TIMEOUT");
	unsigned seconds = text ? (unsigned)strtoul(text, NULL, 10) : 0;

	return seconds ? seconds : DEFAULT_TIMEOUT_SECONDS;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static _Noreturn void run_in_child(const struct test *test, int output)
{
	int null = open("/dev/null", O_RDONLY);

	setpgid(0, 0);
	if (dup2(null, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
	    dup2(output, STDERR_FILENO) < 0)
		err(1, "dup2");
	close(null);
	close(output);
	test_begin();
	test->body();
	test_end();
	report->outcome = PASSED;
	exit(0);
}

/* Leaves the child unreaped, so that its process group id cannot be reused yet. */
static bool has_exited(pid_t child)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

static void await_exit(pid_t child, const sigset_t *signals, int output)
{
	const struct timespec tick = { .tv_sec = 1 };
	double start = now();

	while (!has_exited(child)) {
		int received = sigtimedwait(signals, NULL, &tick);

		if (received > 0 && received != SIGCHLD) {
			interrupted = true;
			return;
		}
		if (now() - start > report->timeout) {
			dprintf(output, "\ntimed out after %u s\n", report->timeout);
			return;
		}
	}
}

/* Returns the child's wait status once its whole process group is gone. */
static int end_group(pid_t child)
{
	int status = -1;

	kill(-child, SIGKILL);
	waitpid(child, &status, 0);
	while (waitpid(-child, NULL, 0) > 0)
		continue;
	return status;
}

static enum outcome run_isolated(const struct test *test, int output)
{
	sigset_t signals, saved;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, &saved);
	*report = (struct report){ .outcome = FAILED, .timeout = default_timeout() };

	pid_t child = fork();
	if (child < 0)
		err(1, "fork");
	if (child == 0) {
		sigprocmask(SIG_SETMASK, &saved, NULL);
		run_in_child(test, output);
	}
	setpgid(child, child);
	await_exit(child, &signals, output);

	int status = end_group(child);
	sigprocmask(SIG_SETMASK, &saved, NULL);
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT)
		dprintf(output, "\nended by SIG%s\n", sigabbrev_np(WTERMSIG(status)));
	else if (WIFEXITED(status) && report->outcome == FAILED)
		dprintf(output, "\nexited early with status %d\n", WEXITSTATUS(status));
	return status == 0 ? report->outcome : FAILED;
}

/* Indented, so that nothing a test prints can be taken for a result line. */
static void print_indented(FILE *output)
{
	char *line = NULL;
	size_t size = 0;

	rewind(output);
	while (getline(&line, &size, output) > 0)
		if (*line != '\n')
			printf("    %.*s\n", (int)strcspn(line, "\n"), line);
	free(line);
}

static enum outcome run(const struct test *test)
{
	FILE *output = fdopen(memfd_create("test-output", MFD_CLOEXEC), "a+");
	double start = now();
	char time[32] = "";

	if (!output)
		err(1, "cannot capture output");

	enum outcome outcome = run_isolated(test, fileno(output));
	if (show_times)
		snprintf(time, sizeof(time), " (%.2f s)", now() - start);
	if (outcome == PASSED) {
		printf("ok %s%s\n", test->name, time);
	} else if (outcome == SKIPPED) {
		printf("skip %s: %s\n", test->name, report->reason);
	} else if (outcome == NOT_APPLICABLE) {
		printf("n/a %s: %s\n", test->name, report->reason);
	} else {
		printf("FAIL %s%s\n", test->name, time);
		print_indented(output);
	}
	fclose(output);
	return outcome;
}

/* "rest" stands for those that a run on the local device, by any user, does not select. */
static bool offers_once(const struct test *test)
{
	return variable_is("RBK_TEST_ONCE", "1") ||
	       (variable_is("RBK_TEST_ONCE", "rest") &&
		test->needs & ~(NEEDS_ONCE | NEEDS_LOCAL | NEEDS_RELAY));
}

static bool is_selected(const struct test *test, unsigned offers, char **patterns)
{
	if (offers_once(test))
		offers |= NEEDS_ONCE;
	if ((test->needs & ~offers) || (offers & ~test->needs & NEEDS_SYSTEMD))
		return false;
	for (char **pattern = patterns; *pattern; pattern++)
		if (!fnmatch(*pattern, test->name, 0))
			return true;
	return !*patterns;
}

static void select_tests(char **patterns)
{
	unsigned offers = test_offers();
	struct test **place = &tests;

	while (*place) {
		if (is_selected(*place, offers, patterns))
			place = &(*place)->next;
		else
			*place = (*place)->next;
	}
	if (!tests)
		errx(1, "no test is selected in this configuration");
}

static void prepare_process(void)
{
	/* cmocka then prints a failed assertion and aborts, where it would otherwise longjmp. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	/* A test's orphans become our children, so that end_group() can wait for them. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (report == MAP_FAILED)
		err(1, "mmap");
}

static int run_all(void)
{
	unsigned count[OUTCOMES] = { 0 };

	prepare_process();
	test_suite_begin();
	for (const struct test *test = tests; test && !interrupted; test = test->next) {
		enum outcome outcome = run(test);

		count[outcome]++;
		if (outcome == FAILED)
			test_suite_recover();
	}
	test_suite_end();

	printf("%u passed, %u failed", count[PASSED], count[FAILED]);
	if (count[NOT_APPLICABLE])
		printf(", %u not applicable", count[NOT_APPLICABLE]);
	if (count[SKIPPED])
		printf(", %u skipped", count[SKIPPED]);
	printf("\n");
	return interrupted || count[FAILED] || (count[SKIPPED] && variable_is("CI", "true"));
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "list", no_argument, NULL, 'l' },
						 { "times", no_argument, NULL, 't' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	bool list = false;
	int option;

	setvbuf(stdout, NULL, _IOLBF, 0);
	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'l') {
			list = true;
		} else if (option == 't') {
			show_times = true;
		} else {
			printf("Usage: %s [--list] [--times] [PATTERN...]\n", argv[0]);
			return option == 'h' ? 0 : 2;
		}
	}
	select_tests(argv + optind);
	if (!list)
		return run_all();
	for (const struct test *test = tests; test; test = test->next)
		puts(test->name);
	return 0;
}
