#include "daemon/tenant/identity.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <systemd/sd-login.h>

#include "proto/text.h"

static struct identity own;

/* The kernel makes the accepted end of a Unix socket in the namespace of the end that connects. */
int identity_read_netns(struct identity *identity, int socket, struct error *error)
{
	socklen_t size = sizeof(identity->netns);

	if (getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &identity->netns, &size) < 0 &&
	    errno != ENOPROTOOPT)
		return error_system(error, errno, "learn a socket's network namespace");
	return 0;
}

int identity_start(struct error *error)
{
	CLEANUP(close_fd) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return error_system(error, errno, "make a socket");
	return cgroups_start(error) < 0 ? error_result(error)
					: identity_read_netns(&own, fd, error);
}

bool identity_is_in_daemons_netns(const struct identity *identity)
{
	return identity->netns == own.netns;
}

int identity_read(struct identity *identity, int socket, struct error *error)
{
	socklen_t size = sizeof(identity->credentials);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &identity->credentials, &size) < 0)
		return error_system(error, errno, "identify the client");
	if (identity_read_netns(identity, socket, error) < 0)
		return error_result(error);

	/* With no room it gives the size needed, unless there are no groups. */
	size = 0;
	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 ||
	    errno == ENOPROTOOPT || errno == ENODATA)
		return 0;
	if (errno != ERANGE)
		return error_system(error, errno, "learn the client's groups");
	identity->groups = malloc(size);
	if (!identity->groups)
		return error_no_memory(error);
	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, identity->groups, &size) < 0)
		return error_system(error, errno, "learn the client's groups");
	identity->group_count = size / sizeof(gid_t);
	return 0;
}

static bool has_exited(int pidfd)
{
	return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) != 0;
}

int identity_read_cgroup(struct identity *identity, int pidfd, const char *kubepods,
			 struct error *error)
{
	if (pidfd < 0)
		return 0;
	if (cgroup_of_process(identity->credentials.pid, &identity->cgroup, error) < 0)
		return error_result(error);
	/* Only while it lives is the pid its own. */
	if (has_exited(pidfd)) {
		free(identity->cgroup);
		identity->cgroup = NULL;
	}
	cgroup_origin(identity->cgroup, kubepods, identity->origin);
	return 0;
}

static bool is_in_pod(const struct identity *identity)
{
	return strncmp(identity->origin, ORIGIN_POD, strlen(ORIGIN_POD)) == 0;
}

bool identity_is_same_party(const struct identity *a, const struct identity *b)
{
	if (is_in_pod(a) || is_in_pod(b))
		return strcmp(a->origin, b->origin) == 0;
	return a->credentials.uid == b->credentials.uid;
}

struct identity *identity_describe(struct identity *identity)
{
	CLEANUP(free_pointer) char *unit = NULL;
	pid_t pid = identity->credentials.pid;
	char command[16 + 1] = "";
	char path[32];

	if (identity->described || pid <= 0)
		return identity;
	identity->described = true;
	snprintf(path, sizeof(path), "/proc/%d/comm", pid);

	CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, command, sizeof(command) - 1);
	command[MAX(length - 1, 0)] = '\0';
	text_escape(identity->command, sizeof(identity->command), command);
	if (sd_pid_get_unit(pid, &unit) >= 0)
		text_escape(identity->unit, sizeof(identity->unit), unit);
	return identity;
}

void identity_free(struct identity *identity)
{
	free(identity->cgroup);
	identity->cgroup = NULL;
	free(identity->groups);
	identity->groups = NULL;
	identity->group_count = 0;
}
