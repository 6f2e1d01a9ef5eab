#include "tests/support/keeper.h"

#include <sys/syscall.h>

#include "tests/support/support.h"

/* False at the end of the connection. */
static bool receive(int socket, struct keeper_message *message, int *fd)
{
	assert_true(is_readable(socket, WAIT_LIMIT_MS));
	return keeper_receive(socket, message, fd) == 0;
}

/* 0 if there is none. It may have been about to exit. */
static pid_t ask_pid(const char *dir)
{
	CLEANUP(close_fd) int socket = keeper_connect(dir);

	if (socket < 0)
		return 0;
	assert_true(is_readable(socket, WAIT_LIMIT_MS));
	return keeper_peek_sender(socket);
}

struct process *keeper_start(const char *dir, const struct launch *launch)
{
	struct launch own = *launch;

	own.argv = LIST(KEEPER_PROGRAM, "--runtime-dir", dir);

	struct process *keeper = process_start(&own);
	wait_until(ask_pid(dir) == keeper->pid);
	return keeper;
}

pid_t await_keeper(const struct daemon *daemon)
{
	pid_t pid;

	wait_until((pid = (pid_t)daemon_status(daemon)->keeper_pid));
	return pid;
}

void signal_and_await(pid_t pid, int signal)
{
	CLEANUP(close_fd) int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (pidfd < 0 && errno == ESRCH)
		return;
	syscall(SYS_pidfd_send_signal, assert_sys(pidfd), signal, NULL, 0);
	assert_true(is_readable(pidfd, WAIT_LIMIT_MS));
}

void kill_both(const struct daemon *daemon, pid_t keeper)
{
	daemon_pause(daemon);
	signal_and_await(keeper, SIGKILL);
	assert_sys(kill(daemon->process->pid, SIGKILL));
}

void keeper_stop(const char *dir)
{
	pid_t pid = ask_pid(dir);

	if (pid)
		signal_and_await(pid, SIGTERM);
}

struct found {
	unsigned count;
	struct keeper_message last;
	int fd;
};

/* `id` may be NULL for any, and then no fd is kept. */
static struct found fetch(const char *dir, enum store_kind kind, const uint64_t *id)
{
	CLEANUP(close_fd) int socket = assert_sys(keeper_connect(dir));
	struct keeper_message message = { .type = KEEPER_FETCH };
	struct found found = { 0 };

	assert_sys(keeper_send(socket, &message, -1));
	while (message.type != KEEPER_DONE) {
		CLEANUP(close_fd) int fd = -1;

		assert_true(receive(socket, &message, &fd));
		if (message.type == KEEPER_PUT && (!kind || message.kind == kind) &&
		    (!id || message.id == *id))
			found = (struct found){ found.count + 1, message, id ? take_fd(&fd) : -1 };
	}
	return found;
}

unsigned keeper_count(const char *dir, enum store_kind kind)
{
	return fetch(dir, kind, NULL).count;
}

int keeper_get(const char *dir, enum store_kind kind, uint64_t id)
{
	struct found found = fetch(dir, kind, &id);

	assert_int_equal(found.count, 1);
	return found.fd;
}

struct keeper_message keeper_newest(const char *dir, enum store_kind kind)
{
	struct found found = fetch(dir, kind, NULL);

	assert_int_not_equal(found.count, 0);
	return found.last;
}

void keeper_tell(const char *dir, const struct keeper_message *message, int fd)
{
	CLEANUP(close_fd) int socket = assert_sys(keeper_connect(dir));

	assert_sys(keeper_send(socket, message, fd));
}

void keeper_put(const char *dir, enum store_kind kind, uint64_t id, int fd)
{
	keeper_tell(dir, &(struct keeper_message){ .type = KEEPER_PUT, .kind = kind, .id = id },
		    fd);
}
