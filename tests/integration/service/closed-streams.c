/* Programs whose standard streams are closed. */
#include <pthread.h>

#include "tests/integration/client/tool-helpers.h"

#define STREAMS 3

static void close_streams(void)
{
	for (int fd = 0; fd < STREAMS; fd++)
		close(fd);
}

static bool acts_closed(int fd)
{
	char byte;

	return write(fd, "log\n", 4) < 0 && errno == EBADF && read(fd, &byte, 0) < 0 &&
	       errno == EBADF;
}

static int saved[STREAMS];

static void save_streams(void)
{
	for (int fd = 0; fd < STREAMS; fd++)
		saved[fd] = assert_sys(fcntl(fd, F_DUPFD_CLOEXEC, STREAMS));
}

/* Gives whether they all still acted as closed. */
static bool restore_streams(void)
{
	bool closed = true;

	for (int fd = 0; fd < STREAMS; fd++) {
		closed &= acts_closed(fd);
		dup2(saved[fd], fd);
	}
	return closed;
}

#define assert_leaves_them_closed(call)                                                            \
	do {                                                                                       \
		close_streams();                                                                   \
		int result_ = (call);                                                              \
		assert_true(restore_streams());                                                    \
		assert_ok(result_);                                                                \
	} while (0)

TEST(no_call_takes_their_numbers)
{
	struct rbk_session *session;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	int fd;

	save_streams();
	assert_leaves_them_closed(rbk_open(NULL, &session));
	assert_leaves_them_closed(rbk_event_fd(session, &fd));
	assert_true(fd >= STREAMS);
	assert_leaves_them_closed(rbk_cq_create(session, 4, NULL, &cq));
	assert_leaves_them_closed(rbk_cq_fd(cq, &fd));
	assert_true(fd >= STREAMS);
	assert_leaves_them_closed(rbk_region_create(session, 4096, 0, NULL, &mr));
	assert_leaves_them_closed(rbk_region_fd(mr, &fd));
	assert_true(fd >= STREAMS);
	assert_true(is_zero(mr->addr, mr->length));
	assert_ok(rbk_ping(session));
	rbk_close(session);
}

/* ThreadSanitizer takes the use of a closed fd for a race. */
#ifndef __SANITIZE_THREAD__
struct logger {
	_Atomic bool stop;
	_Atomic unsigned long tries;
	unsigned long taken;
};

static void *log_without_pause(void *argument)
{
	struct logger *logger = argument;

	for (; !logger->stop; logger->tries++)
		logger->taken += write(STDERR_FILENO, "log\n", 4) >= 0 || errno != EBADF;
	return NULL;
}

TEST(a_thread_that_logs_meanwhile_reaches_no_region, NEEDS_LOCAL)
{
	struct rbk_session *session = open_session();
	struct ibv_mr *mr = make_region(session, 4096, 0, .name = "data"), *again;
	struct logger logger = { 0 };
	pthread_t thread;
	int result = 0;

	save_streams();
	close(STDERR_FILENO);
	pthread_create(&thread, NULL, log_without_pause, &logger);
	while (!logger.tries)
		sched_yield();
	for (int i = 0; i < 1000 && result == 0; i++) {
		close(STDERR_FILENO);
		result = rbk_region_open(session, "data", NULL, &again);
		if (result == 0)
			result = rbk_region_release(again);
	}
	logger.stop = true;
	pthread_join(thread, NULL);
	dup2(saved[STDERR_FILENO], STDERR_FILENO);
	assert_ok(result);
	assert_int_equal(logger.taken, 0);
	assert_true(is_zero(mr->addr, mr->length));
}
#endif

static struct process *tool_without(const char *closing, const char *arguments)
{
	return run("sh", "-c", format("exec " TOOL " %s %s", arguments, closing));
}

TEST(the_tool_takes_none_for_an_empty_file, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct ibv_mr *mr = make_data(4096, 0);

	assert_complaint(tool_without("<&-", "load data -"), 1, "cannot read");
	assert_complaint(tool_without("<&-", "load data /dev/stdin"), 1, "cannot read");
	assert_complaint(tool_without(">&-", "dump data"), 1, "cannot write");
	assert_complaint(tool_without(">&-", "dump data /dev/stdout"), 1, "cannot write");
	assert_status(tool_without("<&- >&- 2>&-", "load data /dev/zero"), 1);
	assert_pattern(mr->addr, 4096, 1);
}

TEST(the_daemon_gives_their_numbers_to_nothing_else, NEEDS_LOCAL | NEEDS_ONCE)
{
	const char *dir = scratch_path("run");
	struct process *daemon = start(
		"sh", "-c", "exec rdmabrokerd --device local --runtime-dir $0 <&- >&- 2>&-", dir);
	struct rbk_session *session;

	wait_until(rbk_open(RBK_OPTS(rbk_open_opts, .dir = dir), &session) == 0);
	make_region(session, 4096, 0);
	for (int fd = 0; fd < STREAMS; fd++)
		assert_string_equal(
			run_ok("readlink", format("/proc/%d/fd/%d", daemon->pid, fd))->out,
			"/dev/null\n");
	rbk_close(session);
	assert_status(process_stop(daemon, SIGTERM), 0);
}
