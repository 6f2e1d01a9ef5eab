/* One listening socket, and accepting from it. */
#pragma once

#include <sys/stat.h>
#include <sys/un.h>

#include "daemon/base/list.h"
#include "daemon/base/loop.h"
#include "daemon/tenant/session.h"
#include "proto/error.h"

struct listening_socket {
	struct list link;
	char path[sizeof(((struct sockaddr_un *)NULL)->sun_path)];
	char domain[RBK_NAME_MAX + 1]; /* the only one that it leads to, or "" */
	enum role role;
	bool bound; /* the file is the daemon's to remove */
	int fd;
	struct event *watch;
	struct retry pause;
	mode_t mode; /* of a socket that it made */
};

/*
 * Takes over `inherited`, a listening socket. With -1 it makes one, and gives it to `group` or else
 * to no group. With a NULL `group` it has the daemon's own. Returns NULL on failure.
 */
struct listening_socket *listening_socket_open(const char *path, mode_t mode, const char *group,
					       int inherited, struct error *error);
/* Returns as chmod() does. */
int listening_socket_set_mode(const struct listening_socket *listening, mode_t mode);
/* NULL is allowed. */
void listening_socket_close(struct listening_socket *listening);
