#include "daemon/server/sockets.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>

#include "daemon/base/inherited.h"
#include "daemon/base/shortage.h"
#include "daemon/server/inbox.h"
#include "daemon/server/listening-socket.h"
#include "daemon/tenant/identity.h"

#define LOCK_FILE "rdmabrokerd.lock"

static struct listening_socket *control_socket;
static struct listening_socket *monitor_socket;
static struct listening_socket *broker_socket;
static struct list domain_sockets = LIST_INIT_STATIC(domain_sockets);
static struct list created_sockets = LIST_INIT_STATIC(created_sockets);
static bool accepting;
static int lock_fd = -1;

static int refuse_second_daemon(const char *dir, struct error *error)
{
	return error_set(error, RBK_E_IN_USE, "runtime-dir",
			 "another rdmabrokerd is already running on %s; stop it, or use another "
			 "--runtime-dir",
			 dir);
}

int sockets_lock(const char *dir, struct error *error)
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

static struct listening_socket *open_standard(const char *dir, const char *file,
					      const char *fd_name, mode_t mode, const char *group,
					      struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, file);
	return listening_socket_open(path, mode, group, inherited_take(fd_name), error);
}

static struct listening_socket *find_socket(struct list *sockets, const char *path)
{
	list_for_each(struct listening_socket, listening, sockets, link)
		if (strcmp(listening->path, path) == 0)
			return listening;
	return NULL;
}

static void close_all(struct list *sockets)
{
	list_for_each(struct listening_socket, listening, sockets, link)
		listening_socket_close(listening);
}

/* Gives 1 if it made the last. A failure that will last shows when the socket is made. */
static int make_parents(const char *path, struct error *error)
{
	char parent[PATH_MAX];
	bool made = false;

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		made = mkdir(parent, 0755) == 0;
		if ((made && chmod(parent, 0755) == 0) || !is_shortage(errno))
			continue;
		error_system(error, errno, "create %s", parent);
		if (made)
			rmdir(parent);
		return error_result(error);
	}
	return made;
}

static int open_new(const struct config *config, struct list *opened, struct error *error)
{
	for (size_t i = 0; config_entrance(config, i); i++) {
		const struct config_domain *named = config_entrance(config, i);

		if (!*named->socket || find_socket(&domain_sockets, named->socket))
			continue;
		if (make_parents(named->socket, error) < 0)
			return error_result(error);

		struct listening_socket *listening =
			listening_socket_open(named->socket, named->socket_mode, NULL, -1, error);
		if (!listening)
			return error_result(error);
		list_append(opened, &listening->link);
	}
	return 0;
}

/* Of the sockets that stay: all, or none. One that is no longer in its place is passed over. */
static int change_modes(const struct config *config, struct error *error)
{
	for (size_t i = 0; config_entrance(config, i); i++) {
		const struct config_domain *named = config_entrance(config, i);
		struct listening_socket *listening =
			*named->socket ? find_socket(&domain_sockets, named->socket) : NULL;

		if (!listening || listening_socket_set_mode(listening, named->socket_mode) == 0 ||
		    !is_shortage(errno))
			continue;
		error_system(error, errno, "set the mode of %s", listening->path);
		list_for_each(struct listening_socket, each, &domain_sockets, link)
			listening_socket_set_mode(each, each->mode);
		return error_result(error);
	}
	return 0;
}

int sockets_configure(const struct config *config, struct error *error)
{
	struct list opened = LIST_INIT_STATIC(opened);
	struct list old;

	if (!accepting)
		return 0;
	if (open_new(config, &opened, error) < 0 || change_modes(config, error) < 0) {
		close_all(&opened);
		return error_result(error);
	}
	list_take_all(&old, &domain_sockets);
	for (size_t i = 0; config_entrance(config, i); i++) {
		const struct config_domain *named = config_entrance(config, i);
		struct listening_socket *listening =
			*named->socket ? find_socket(&old, named->socket) : NULL;

		if (*named->socket && !listening)
			listening = find_socket(&opened, named->socket);
		if (!listening)
			continue;
		listening->mode = named->socket_mode;
		copy_string(listening->domain, sizeof(listening->domain), named->name);
		list_remove(&listening->link);
		list_append(&domain_sockets, &listening->link);
	}
	close_all(&old);
	return 0;
}

int sockets_add(const struct config_domain *created, bool *made_folder, struct error *error)
{
	const char *path = created->socket;
	struct listening_socket *listening = find_socket(&domain_sockets, path);

	if (!accepting)
		return 0;
	if (listening && strcmp(listening->domain, PODS_SECTION) == 0)
		return error_set(error, RBK_E_IN_USE, "socket",
				 "%s is also the socket of [pods]; give each its own", path);
	if (listening || (listening = find_socket(&created_sockets, path)))
		return error_set(error, RBK_E_IN_USE, "socket",
				 "%s is also the socket of domain %s; give each its own", path,
				 listening->domain);

	int made = make_parents(path, error);
	*made_folder |= made > 0;
	listening = made < 0 ? NULL
			     : listening_socket_open(path, created->socket_mode, NULL, -1, error);
	if (!listening)
		return error_result(error);
	copy_string(listening->domain, sizeof(listening->domain), created->name);
	list_append(&created_sockets, &listening->link);
	return 0;
}

void sockets_remove(const struct config_domain *created, bool remove_folder)
{
	char folder[SOCKET_PATH_SIZE];

	list_for_each(struct listening_socket, listening, &created_sockets, link)
		if (strcmp(listening->domain, created->name) == 0)
			listening_socket_close(listening);
	copy_string(folder, sizeof(folder), created->socket);
	if (accepting && remove_folder)
		rmdir(dirname(folder));
}

int sockets_open(const char *dir, const struct config *config, struct error *error)
{
	inbox_start();
	accepting = true;
	if (identity_start(error) < 0 || sockets_configure(config, error) < 0)
		return error_result(error);
	control_socket = open_standard(dir, WIRE_CONTROL_SOCKET, "control", 0600, NULL, error);
	if (!control_socket)
		return error_result(error);
	control_socket->role = ROLE_ADMIN;
	monitor_socket =
		open_standard(dir, WIRE_MONITOR_SOCKET, "monitor", 0660, WIRE_MONITOR_GROUP, error);
	if (!monitor_socket)
		return error_result(error);
	monitor_socket->role = ROLE_MONITOR;
	/* This comes last, so that once it answers, all do. */
	broker_socket = open_standard(dir, WIRE_BROKER_SOCKET, "broker", 0660, WIRE_GROUP, error);
	return broker_socket ? 0 : error_result(error);
}

void sockets_close(void)
{
	accepting = false;
	close_all(&created_sockets);
	close_all(&domain_sockets);
	listening_socket_close(broker_socket);
	listening_socket_close(control_socket);
	listening_socket_close(monitor_socket);
	broker_socket = control_socket = monitor_socket = NULL;
}

void sockets_unlock(void)
{
	close_fd(&lock_fd);
}
