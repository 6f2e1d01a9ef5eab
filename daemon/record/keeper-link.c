#include "daemon/record/keeper-link.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/base/inherited.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"

#define ANSWER_WAIT_MS 30000
#define ROOM_WAIT_MS 1000
#define EXPECT_PAUSE_US 100000
/* One that is exiting can still be connected to, so the first attempts come without a pause. */
#define QUICK_ATTEMPTS 5
#define ATTEMPTS_APART_MS 1000
/* Bounds the fds in flight to well under those that the quotas leave to the daemon. */
#define SEND_BUFFER_BYTES 65536

static const char *runtime_dir;
static void (*lost_handler)(void);
static int keeper_socket = -1;
static struct event *watch;
static struct keeper_hello keeper;
static bool is_foreign; /* it runs in another container, and one started here would end with us */
static bool is_managed; /* by systemd or the like, which would end one started here with us */
static bool stalled;	/* it has let ROOM_WAIT_MS pass without reading */
static unsigned int attempts;
static uint64_t attempted_ms;

/* Beside this program, else on the PATH. */
static const char *find_program(char path[PATH_MAX])
{
	ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof(KEEPER_PROGRAM));
	char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;

	if (slash)
		memcpy(slash + 1, KEEPER_PROGRAM, sizeof(KEEPER_PROGRAM));
	return slash && access(path, X_OK) == 0 ? path : KEEPER_PROGRAM;
}

/* Whoever reads the daemon's log from a pipe waits for its end, which the keeper must not delay. */
static bool log_is_pipe(void)
{
	struct stat status;

	return fstat(STDERR_FILENO, &status) < 0 || S_ISFIFO(status.st_mode);
}

static int spawn_keeper(int listener)
{
	char *arguments[] = { KEEPER_PROGRAM,  "--transient",	    "--socket-on-stdin",
			      "--runtime-dir", (char *)runtime_dir, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	char path[PATH_MAX];
	pid_t pid;

	/* The kernel then reaps it. */
	signal(SIGCHLD, SIG_IGN);
	posix_spawnattr_init(&attributes);
	/* A terminal's signals are meant for the daemon alone. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);

	int result = posix_spawn_file_actions_adddup2(&actions, listener, STDIN_FILENO);
	for (int fd = STDOUT_FILENO; fd <= (log_is_pipe() ? STDERR_FILENO : STDOUT_FILENO); fd++)
		if (result == 0)
			result = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null",
								  O_WRONLY, 0);
	if (result == 0)
		result = posix_spawnp(&pid, find_program(path), &actions, &attributes, arguments,
				      environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -result;
}

/* The connection is there before the keeper is, so it cannot find itself idle and exit. */
static int start_keeper(void)
{
	CLEANUP(close_fd) int listener = keeper_listen(runtime_dir);
	CLEANUP(close_fd) int socket = listener < 0 ? listener : keeper_connect(runtime_dir);
	int result = socket < 0 ? socket : spawn_keeper(listener);

	return result < 0 ? result : take_fd(&socket);
}

static void disconnect(void)
{
	loop_cancel(&watch);
	close_fd(&keeper_socket);
	keeper.pid = 0;
	stalled = false;
}

static void lose(void)
{
	if (keeper.pid)
		log_info("the keeper has ended; the next one is given everything");
	disconnect();
	lost_handler();
}

static bool is_roomy(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur <= keeper.fd_limit;
}

/* A keeper in a pid namespace of its own calls itself 1, so its word is the second choice. */
static int take_message(struct keeper_message *message, int *fd)
{
	int sender = keeper.pid ? 0 : keeper_peek_sender(keeper_socket);
	int result = sender < 0 ? sender : keeper_receive(keeper_socket, message, fd);

	if (result == 0 && message->type == KEEPER_HELLO) {
		keeper = message->hello;
		keeper.pid = (uint32_t)sender ?: keeper.pid;
	}
	return result;
}

/* The keeper is silent but for its hello. */
void keeper_link_check(void)
{
	for (int result = 0; keeper_socket >= 0 && result == 0;) {
		struct keeper_message message;
		CLEANUP(close_fd) int passed = -1;

		result = take_message(&message, &passed);
		if (result == -EPIPE)
			lose();
		/* One that has no room for everything hangs up, and is not tried again at once. */
		if (result == 0 && message.type == KEEPER_HELLO && is_roomy())
			attempts = 0;
	}
}

static void on_readable(int fd, short what, void *unused)
{
	keeper_link_check();
}

static int connect_keeper(void)
{
	CLEANUP(close_fd) int socket = keeper_connect(runtime_dir);

	if (socket == -ECONNREFUSED && !is_foreign && !is_managed)
		socket = start_keeper();

	int peer = socket < 0 ? socket : keeper_check_peer(socket);
	if (peer < 0)
		return peer;
	watch = loop_watch(socket, on_readable, NULL);
	if (!watch)
		return -ENOMEM;
	setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES }, sizeof(int));
	is_foreign = peer == 0;
	keeper_socket = take_fd(&socket);
	return 0;
}

static int reconnect(void)
{
	if (attempts >= QUICK_ATTEMPTS && monotonic_ms() - attempted_ms < ATTEMPTS_APART_MS)
		return -ENOTCONN;
	attempted_ms = monotonic_ms();

	int result = connect_keeper();
	if (++attempts == QUICK_ATTEMPTS)
		log_warning("there is no keeper (%s); until one runs, no region can be kept",
			    result < 0 ? strerror(-result) : "it hangs up at once");
	return result;
}

static bool await(short events, uint64_t deadline_ms)
{
	uint64_t now = monotonic_ms();

	if (now < deadline_ms)
		poll(&(struct pollfd){ keeper_socket, events, 0 }, 1, (int)(deadline_ms - now));
	return now < deadline_ms;
}

int keeper_link_send(const struct keeper_message *message, int fd)
{
	uint64_t deadline_ms = stalled ? 0 : monotonic_ms() + ROOM_WAIT_MS;
	int result = keeper_socket < 0 ? reconnect() : 0;

	if (result < 0)
		return result;
	do
		result = keeper_send(keeper_socket, message, fd);
	while (result == -EAGAIN && await(POLLOUT, deadline_ms));
	stalled = result == -EAGAIN;
	if (result == -EPIPE)
		lose();
	return result;
}

static int receive(struct keeper_message *message, int *fd)
{
	uint64_t deadline_ms = monotonic_ms() + ANSWER_WAIT_MS;
	int result;

	do
		result = take_message(message, fd);
	while (result == -EAGAIN && await(POLLIN, deadline_ms));
	return result == -EAGAIN ? -ETIMEDOUT : result;
}

/* Gives -EPIPE if the keeper ends first. A successor then sends all that it has again. */
static int fetch(keeper_item_handler *on_item)
{
	struct keeper_message message = { .type = KEEPER_FETCH };
	int result = connect_keeper();

	if (result == 0)
		result = keeper_send(keeper_socket, &message, -1);
	while (result == 0 && message.type != KEEPER_DONE) {
		CLEANUP(close_fd) int fd = -1;

		result = receive(&message, &fd);
		if (result == 0 && message.type == KEEPER_PUT)
			result = on_item(&message, take_fd(&fd));
	}
	return result;
}

/* The quotas follow from this limit, so whatever they admit then fits in the keeper too. */
static void share_fd_limit(void)
{
	struct rlimit limit;

	if (is_roomy() || getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	log_warning("the keeper may open only %" PRIu64 " files, so the daemon keeps to that too",
		    keeper.fd_limit);
	limit.rlim_cur = keeper.fd_limit;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int explain(int result, struct error *error)
{
	switch (result) {
	case -EMFILE:
		return error_set(error, RBK_E_FD_LIMIT, NULL,
				 "the keeper holds more fds than this daemon may open, and goes on "
				 "holding them; raise LimitNOFILE=, or ulimit -Hn");
	case -EPERM:
	case -EACCES:
		return error_set(error, RBK_E_NO_KEEPER, NULL,
				 "cannot use %s/" KEEPER_SOCKET ": %s; "
				 "run the daemon and the keeper as one user",
				 runtime_dir, strerror(-result));
	case -ENOENT:
		return error_set(error, RBK_E_NO_KEEPER, NULL,
				 "cannot find " KEEPER_PROGRAM "; install it beside rdmabrokerd");
	case -ECONNREFUSED:
		return error_set(
			error, RBK_E_NO_KEEPER, NULL,
			"no keeper listens at %s/" KEEPER_SOCKET "; under systemd, run systemctl "
			"daemon-reload, and have this unit require rdmabroker-keeper.socket",
			runtime_dir);
	case -ETIMEDOUT:
		return error_set(error, RBK_E_NO_KEEPER, NULL,
				 "the keeper at %s/" KEEPER_SOCKET " does not answer; "
				 "check that it is not stopped",
				 runtime_dir);
	default:
		return error_system(error, -result, "reach a keeper at %s/" KEEPER_SOCKET,
				    runtime_dir);
	}
}

void keeper_link_expect(const char *dir)
{
	is_managed = true;
	for (bool first = true;; first = false) {
		CLEANUP(close_fd) int socket = keeper_connect(dir);

		/* keeper_link_open() explains any other failure. */
		if (socket != -ECONNREFUSED)
			return;
		if (first)
			log_info("waiting for a keeper at %s/" KEEPER_SOCKET, dir);
		usleep(EXPECT_PAUSE_US);
	}
}

int keeper_link_open(const char *dir, keeper_item_handler *on_item, void (*on_lost)(void),
		     struct error *error)
{
	int result = -EPIPE;

	runtime_dir = dir;
	lost_handler = on_lost;
	is_managed |= inherited_fd_count && getenv("INVOCATION_ID");
	for (int i = 0; i < QUICK_ATTEMPTS && result == -EPIPE; i++) {
		disconnect();
		result = fetch(on_item);
		if (result == -EPIPE)
			on_lost();
	}
	if (result < 0)
		return explain(result, error);
	share_fd_limit();
	return 0;
}

void keeper_link_close(void)
{
	disconnect();
}

uint32_t keeper_link_pid(void)
{
	return keeper.pid;
}

uint64_t keeper_link_capacity(void)
{
	return keeper_capacity(keeper.fd_limit);
}
