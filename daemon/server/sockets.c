#include "daemon/server/sockets.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/base/loop.h"
#include "daemon/server/client.h"
#include "daemon/server/inbox.h"

#define LOCK_FILE "rdmabrokerd.lock"
#define ACCEPT_PAUSE_MS 100

struct door {
	const char *name;
	mode_t mode;
	bool admin;
	int fd;
	struct sockaddr_un address;
	bool bound;
	struct event *watch;
	struct event *pause;
};

/* The broker's comes last, so that once it answers, both do. */
static struct door doors[] = {
	{ WIRE_CONTROL_SOCKET, 0600, .admin = true, .fd = -1 },
	{ WIRE_BROKER_SOCKET, 0666, .fd = -1 },
};

static int lock_fd = -1;
/* Given up when the fds run out, so that a client can be told instead of left waiting. */
static int spare_fd = -1;

static int accept_one(const struct door *door)
{
	return accept4(door->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static bool turn_away_for_lack_of_fds(const struct door *door)
{
	struct error error;

	close_fd(&spare_fd);
	int socket = accept_one(door);
	if (socket >= 0) {
		error_system(&error, EMFILE, "accept another client");
		client_turn_away(socket, &error);
	}
	spare_fd = open("/", O_PATH | O_CLOEXEC);
	return socket >= 0;
}

static void on_pause_over(int fd, short what, void *argument)
{
	event_add(((struct door *)argument)->watch, NULL);
}

static void on_connection(int fd, short what, void *argument)
{
	struct door *door = argument;
	int socket = accept_one(door);

	if (socket >= 0) {
		client_admit(socket, door->admin);
		return;
	}
	if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
		return;
	if ((errno == EMFILE || errno == ENFILE) && turn_away_for_lack_of_fds(door))
		return;
	/* The socket stays readable, so trying again at once would spin. */
	if (loop_timer_restart(door->pause, ACCEPT_PAUSE_MS) == 0)
		event_del(door->watch);
}

static int refuse_second_daemon(const char *dir, struct error *error)
{
	return error_set(error, RBK_E_IN_USE, "runtime-dir",
			 "another rdmabrokerd is already running on %s; stop it, or use another "
			 "--runtime-dir",
			 dir);
}

static int lock_directory(const char *dir, struct error *error)
{
	CLEANUP(free_pointer) char *path = NULL;

	if (mkdir(dir, 0755) == 0)
		chmod(dir, 0755);
	else if (errno != EEXIST)
		return error_set(error, RBK_E_PERMISSION, "runtime-dir",
				 "cannot create %s: %s; give a directory that you can write with "
				 "--runtime-dir",
				 dir, strerror(errno));
	if (asprintf(&path, "%s/" LOCK_FILE, dir) < 0) {
		path = NULL;
		return error_no_memory(error);
	}
	lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (lock_fd < 0)
		return error_set(error, RBK_E_PERMISSION, "runtime-dir",
				 "cannot open %s: %s; give a directory that you can write with "
				 "--runtime-dir",
				 path, strerror(errno));
	if (flock(lock_fd, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK ? refuse_second_daemon(dir, error)
					    : error_system(error, errno, "lock %s", path);
	return 0;
}

static int remove_stale(const struct door *door, const char *dir, struct error *error)
{
	const char *path = door->address.sun_path;
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, RBK_E_IN_USE, "runtime-dir",
				 "%s is not a socket; move it away", path);

	CLEANUP(close_fd) int answered = wire_connect(dir, door->name, 1);
	if (answered >= 0 || answered == -ETIMEDOUT)
		return refuse_second_daemon(dir, error);
	return unlink(path) < 0 ? error_system(error, errno, "remove the stale socket %s", path)
				: 0;
}

static int open_door(struct door *door, const char *dir, struct error *error)
{
	const char *path = door->address.sun_path;

	if (wire_socket_address(dir, door->name, &door->address) < 0)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "runtime-dir",
				 "a socket's path may have %zu bytes, and %s/%s has more; use a "
				 "shorter --runtime-dir",
				 sizeof(door->address.sun_path) - 1, dir, door->name);
	if (remove_stale(door, dir, error) < 0)
		return error_result(error);
	door->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	door->bound = door->fd >= 0 &&
		      bind(door->fd, (struct sockaddr *)&door->address, sizeof(door->address)) == 0;
	/* Nobody can connect before listen(), by when the mode is right. */
	if (!door->bound || chmod(path, door->mode) < 0 || listen(door->fd, SOMAXCONN) < 0)
		return error_system(error, errno, "listen on %s", path);
	door->watch = loop_watch(door->fd, on_connection, door);
	door->pause = evtimer_new(loop, on_pause_over, door);
	return door->watch && door->pause ? 0 : error_no_memory(error);
}

int sockets_open(const char *dir, struct error *error)
{
	int result = lock_directory(dir, error);

	inbox_start();
	spare_fd = open("/", O_PATH | O_CLOEXEC);
	for (size_t i = 0; i < ARRAY_SIZE(doors) && result == 0; i++)
		result = open_door(&doors[i], dir, error);
	return result;
}

void sockets_close(void)
{
	for (struct door *door = doors; door < doors + ARRAY_SIZE(doors); door++) {
		loop_cancel(&door->watch);
		loop_cancel(&door->pause);
		if (door->bound)
			unlink(door->address.sun_path);
		door->bound = false;
		inbox_close(&door->fd);
	}
	close_fd(&spare_fd);
}

void sockets_unlock(void)
{
	close_fd(&lock_fd);
}
