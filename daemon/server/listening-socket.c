#include "daemon/server/listening-socket.h"

#include <fcntl.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/shortage.h"
#include "daemon/config/accounts.h"
#include "daemon/server/client.h"
#include "daemon/server/inbox.h"

static unsigned int socket_count;
/* Given up when the fds run out, so that a client can be told instead of left waiting. */
static int spare_fd = -1;

static void keep_spare_fd(void)
{
	if (spare_fd < 0)
		spare_fd = open("/", O_PATH | O_CLOEXEC);
}

static int accept_one(const struct listening_socket *listening)
{
	return accept4(listening->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static bool turn_away_for_lack_of_fds(const struct listening_socket *listening)
{
	struct error error;

	close_fd(&spare_fd);
	int socket = accept_one(listening);
	if (socket >= 0) {
		error_system(&error, EMFILE, "accept another client");
		client_turn_away(socket, &error);
	}
	keep_spare_fd();
	return socket >= 0;
}

static void on_pause_over(struct retry *pause)
{
	if (event_add(container_of(pause, struct listening_socket, pause)->watch, NULL) < 0)
		loop_retry(pause, on_pause_over);
}

static void on_connection(int fd, short what, void *argument)
{
	struct listening_socket *listening = argument;

	/* A worker may have taken its place when it was last given up. */
	keep_spare_fd();

	int socket = accept_one(listening);
	if (socket >= 0) {
		client_admit(socket, listening->role, listening->domain);
		return;
	}
	if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
		return;
	if ((errno == EMFILE || errno == ENFILE) && turn_away_for_lack_of_fds(listening))
		return;
	/* The socket stays readable, so trying again at once would spin. */
	event_del(listening->watch);
	loop_retry(&listening->pause, on_pause_over);
}

static int remove_stale(const struct sockaddr_un *address, struct error *error)
{
	const char *path = address->sun_path;
	struct stat status;

	if (lstat(path, &status) < 0)
		return is_shortage(errno) ? error_system(error, errno, "examine %s", path) : 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, RBK_E_IN_USE, "socket", "%s is not a socket; move it away",
				 path);

	CLEANUP(close_fd)
	int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool answered = probe >= 0 &&
			connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0;
	if (!answered && is_shortage(errno))
		return error_system(error, errno, "find out if %s is in use", path);
	if (answered || errno == EAGAIN)
		return error_set(error, RBK_E_IN_USE, "socket",
				 "an rdmabrokerd, or its socket unit, is already listening on %s; "
				 "stop it, or use another path",
				 path);
	if (errno == EPROTOTYPE)
		return error_set(error, RBK_E_IN_USE, "socket",
				 "%s is another program's socket; use another path", path);
	return unlink(path) < 0 ? error_system(error, errno, "remove the stale socket %s", path)
				: 0;
}

int listening_socket_set_mode(const struct listening_socket *listening, mode_t mode)
{
	/* A container that can write to the folder could put a link in the socket's place. */
	return fchmodat(AT_FDCWD, listening->path, mode, AT_SYMLINK_NOFOLLOW);
}

/* Failing that, it is closed to groups: the daemon's own may be one that every user is in. */
static void give_to_group(struct listening_socket *listening, const char *group)
{
	id_t id;
	int result = account_look_up(ACCOUNT_GROUP, group, &id);

	if (result == 0 && lchown(listening->path, (uid_t)-1, id) < 0)
		result = -errno;
	if (result < 0)
		listening->mode &= ~(mode_t)S_IRWXG;
	if (result < 0 && result != -ENOENT)
		log_warning("cannot give %s to the group %s (%s), so it admits only the daemon's "
			    "user; add that user to %s",
			    listening->path, group, strerror(-result), group);
}

static int make_socket(struct listening_socket *listening, const char *group, struct error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	memcpy(address.sun_path, listening->path, sizeof(listening->path));
	if (remove_stale(&address, error) < 0)
		return error_result(error);
	listening->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	listening->bound = listening->fd >= 0 &&
			   bind(listening->fd, (struct sockaddr *)&address, sizeof(address)) == 0;
	if (listening->fd >= 0 && !listening->bound && !is_shortage(errno))
		return error_set(error, RBK_E_PERMISSION, "socket",
				 "cannot listen on %s: %s; use a directory that the daemon can "
				 "write, such as one under its runtime directory",
				 listening->path, strerror(errno));
	if (listening->bound && group)
		give_to_group(listening, group);
	/* Nobody can connect before listen(), by when the group and the mode are right. */
	if (!listening->bound || listening_socket_set_mode(listening, listening->mode) < 0 ||
	    listen(listening->fd, SOMAXCONN) < 0)
		return error_system(error, errno, "listen on %s", listening->path);
	return 0;
}

static int adopt_socket(struct listening_socket *listening, struct error *error)
{
	if (sd_is_socket_unix(listening->fd, SOCK_SEQPACKET, 1, NULL, 0) <= 0)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "socket",
				 "systemd passed the wrong kind of socket for %s; "
				 "use ListenSequentialPacket= with Accept=no",
				 listening->path);
	return fcntl(listening->fd, F_SETFL, O_NONBLOCK) < 0
		       ? error_system(error, errno, "use %s", listening->path)
		       : 0;
}

static int prepare(struct listening_socket *listening, const char *path, const char *group,
		   struct error *error)
{
	if (strlen(path) >= sizeof(listening->path))
		return error_set(
			error, RBK_E_INVALID_ARGUMENT, "socket",
			"a socket's path may have %zu bytes, and %s has more; use a shorter one",
			sizeof(listening->path) - 1, path);
	copy_string(listening->path, sizeof(listening->path), path);
	if ((listening->fd < 0 ? make_socket(listening, group, error)
			       : adopt_socket(listening, error)) < 0)
		return error_result(error);
	listening->watch = loop_watch(listening->fd, on_connection, listening);
	return listening->watch ? 0 : error_no_memory(error);
}

struct listening_socket *listening_socket_open(const char *path, mode_t mode, const char *group,
					       int inherited, struct error *error)
{
	struct listening_socket *listening = calloc(1, sizeof(*listening));

	if (!listening) {
		close_fd(&inherited);
		error_no_memory(error);
		return NULL;
	}
	socket_count++;
	keep_spare_fd();
	list_init(&listening->link);
	listening->fd = inherited;
	listening->mode = mode;
	if (prepare(listening, path, group, error) == 0)
		return listening;
	listening_socket_close(listening);
	return NULL;
}

void listening_socket_close(struct listening_socket *listening)
{
	if (!listening)
		return;
	list_remove(&listening->link);
	loop_cancel(&listening->watch);
	loop_retry_cancel(&listening->pause);
	if (listening->bound)
		unlink(listening->path);
	inbox_close(&listening->fd);
	free(listening);
	if (!--socket_count)
		close_fd(&spare_fd);
}
