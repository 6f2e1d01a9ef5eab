/* A daemon that has no fd for the next client. */
#include <sys/stat.h>

#include "tests/support/support.h"

#define CROWD 20

/* Returns the limit that it had. */
static rlim_t limit_fds(const struct daemon *daemon, rlim_t value)
{
	struct rlimit old;

	assert_sys(prlimit(daemon->process->pid, RLIMIT_NOFILE, NULL, &old));
	assert_sys(prlimit(daemon->process->pid, RLIMIT_NOFILE,
			   &(struct rlimit){ value, old.rlim_max }, NULL));
	return old.rlim_cur;
}

/* The limit under which the daemon can open just this many more. */
static rlim_t limit_leaving(const struct daemon *daemon, unsigned room)
{
	pid_t pid = daemon->process->pid;
	struct stat status;

	await_quiet(pid);
	for (unsigned fd = 0;; fd++)
		if (lstat(format("/proc/%d/fd/%u", pid, fd), &status) < 0 && !room--)
			return fd;
}

static void assert_answers(struct raw *raw)
{
	assert_reply(raw_call(raw, REQUEST(PING, ping, EMPTY)), DONE);
}

static void assert_crowd_is_told(const struct daemon *daemon)
{
	struct raw *crowd[CROWD];

	for (size_t i = 0; i < CROWD; i++)
		crowd[i] =
			raw_connect(daemon->dir, i % 2 ? WIRE_BROKER_SOCKET : WIRE_CONTROL_SOCKET);
	for (size_t i = 0; i < CROWD; i++) {
		assert_error_reply(raw_receive(crowd[i]), RBK_E_FD_LIMIT, "LimitNOFILE=");
		assert_null(raw_receive(crowd[i]));
		raw_close(crowd[i]);
	}
}

/* With room for one, the socket is accepted and the pidfd is what fails. */
TEST(clients_are_told_and_then_served_again, NEEDS_ONCE)
{
	struct daemon *daemon = start_daemon();
	struct raw *earlier = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	pid_t pid = daemon->process->pid;
	struct rbk_session *session;

	await_quiet(pid);

	unsigned fds = count_fds(pid);
	for (unsigned room = 0; room < 2; room++) {
		rlim_t usual = limit_fds(daemon, limit_leaving(daemon, room));

		assert_crowd_is_told(daemon);
		assert_refused(rbk_open(RBK_OPTS(rbk_open_opts, .dir = daemon->dir), &session),
			       EMFILE, RBK_E_FD_LIMIT, "LimitNOFILE=");
		assert_true(rbk_last_error()->retry);
		assert_answers(earlier);
		await_quiet(pid);
		assert_int_equal(count_fds(pid), fds);
		limit_fds(daemon, usual);
	}
	make_region(open_session(.dir = daemon->dir), 64, ACCESS_ALL);
}

/* Giving up its spare fd does not help then, and it cannot get that back either. */
TEST(a_client_that_cannot_even_be_told_waits_and_the_daemon_sleeps, NEEDS_ONCE)
{
	struct daemon *daemon = start_daemon();
	struct raw *earlier = raw_open(daemon->dir, WIRE_BROKER_SOCKET);
	Rbk__Hello *hello = MESSAGE(Hello, hello, .version = WIRE_VERSION);

	await_quiet(daemon->process->pid);

	rlim_t usual = limit_fds(daemon, STDERR_FILENO + 1);
	struct raw *waiting = raw_connect(daemon->dir, WIRE_BROKER_SOCKET);

	raw_send(waiting, REQUEST(HELLO, hello, hello), NULL);
	assert_answers(earlier);
	await_quiet(daemon->process->pid);
	assert_false(is_readable(waiting->fd, 0));
	limit_fds(daemon, usual);
	assert_reply(raw_receive(waiting), WELCOME);

	/* It has a spare again. */
	limit_fds(daemon, limit_leaving(daemon, 0));
	assert_crowd_is_told(daemon);
	limit_fds(daemon, usual);
}
