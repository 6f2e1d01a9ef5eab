#include "proto/wire.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "proto/error.h"
#include "proto/standard-fds.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(WIRE_FDS_MAX * sizeof(int))];
};

void wire_fds_close(struct wire_fds *fds)
{
	for (unsigned int i = 0; i < fds->count; i++)
		close_fd(&fds->fd[i]);
	fds->count = 0;
}

const char *wire_runtime_dir(const char *dir)
{
	if (!dir || !*dir)
		dir = secure_getenv(WIRE_DIR_VARIABLE);
	return dir && *dir ? dir : WIRE_DEFAULT_DIR;
}

int wire_socket_address(const char *dir, const char *name, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	int length = snprintf(address->sun_path, sizeof(address->sun_path), "%s/%s", dir, name);

	return length < 0 || (size_t)length >= sizeof(address->sun_path) ? -ENAMETOOLONG : 0;
}

/* A domain's socket may be given by its own path. */
static int locate_socket(const char *dir, const char *name, struct sockaddr_un *address)
{
	int result = wire_socket_address(dir, name, address);
	struct stat status;

	if (strcmp(name, WIRE_BROKER_SOCKET) != 0 || stat(dir, &status) < 0 ||
	    !S_ISSOCK(status.st_mode) || strlen(dir) >= sizeof(address->sun_path))
		return result;
	copy_string(address->sun_path, sizeof(address->sun_path), dir);
	return 0;
}

int wire_connect(const char *dir, const char *name, int timeout_ms)
{
	struct sockaddr_un address;
	int result = locate_socket(dir, name, &address);

	if (result < 0)
		return result;

	CLEANUP(close_fd) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	if (timeout_ms > 0) {
		struct timeval timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000L };

		if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0)
			return -errno;
	}
	if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
		return errno == EAGAIN ? -ETIMEDOUT : -errno;
	return take_fd(&fd);
}

/* A domain's socket may have the same name, but has no control socket beside it. */
static bool is_main_socket(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	char control[PATH_MAX];
	struct stat status;

	snprintf(control, sizeof(control), "%.*s" WIRE_CONTROL_SOCKET, (int)(name - path), path);
	return strcmp(name, WIRE_BROKER_SOCKET) == 0 && stat(control, &status) == 0;
}

const char *wire_access_remedy(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return "ask the administrator to let this user search its directory";
	if (status.st_mode & S_IWGRP)
		return "ask the administrator to add this user to the socket's group, as with "
		       "`usermod -aG " WIRE_GROUP " USER`, and log in again";
	if (is_main_socket(path))
		return "ask the administrator to make the group " WIRE_GROUP
		       ", run `usermod -aG " WIRE_GROUP
		       " USER` for this user and the daemon's, and start the daemon again";
	return "its mode admits only its owner, so ask the administrator to give the domain's "
	       "socket a wider socket-mode";
}

static int refuse_access(struct error *error, const char *dir, const char *name)
{
	bool is_control = strcmp(name, WIRE_CONTROL_SOCKET) == 0;
	struct sockaddr_un address;

	locate_socket(dir, name, &address);
	return error_set(error, RBK_E_PERMISSION, "dir", "this user may not connect to %s; %s",
			 address.sun_path,
			 is_control ? "run as root" : wire_access_remedy(address.sun_path));
}

int wire_connect_error(struct error *error, int errnum, const char *dir, const char *name)
{
	char reason[128];

	switch (errnum) {
	case ENOENT:
	case ENOTDIR:
	case ECONNREFUSED:
	case EPROTOTYPE:
		return error_set(error, RBK_E_NO_DAEMON, "dir", "no daemon answers at %s/%s (%s)",
				 dir, name, strerror_r(errnum, reason, sizeof(reason)));
	case EACCES:
	case EPERM:
		return refuse_access(error, dir, name);
	case ENAMETOOLONG:
		return error_set(error, RBK_E_INVALID_ARGUMENT, "dir",
				 "the directory \"%.120s\" is too long for a socket's address; "
				 "use a shorter one",
				 dir);
	case ETIMEDOUT:
		return error_set(error, RBK_E_TIMEOUT, "timeout_ms",
				 "the daemon at %s/%s takes no new connections", dir, name);
	default:
		return error_system(error, errnum, "connect to %s/%s", dir, name);
	}
}

int wire_send_bytes(int socket, const void *bytes, size_t length, const struct wire_fds *fds)
{
	struct iovec data = { (void *)bytes, length };
	struct msghdr packet = { .msg_iov = &data, .msg_iovlen = 1 };
	union control control;

	if (fds && fds->count) {
		size_t size = fds->count * sizeof(int);

		memset(&control, 0, sizeof(control));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(size);
		memcpy(CMSG_DATA(&control.header), fds->fd, size);
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(size);
	}
	return sendmsg(socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int wire_send(int socket, const ProtobufCMessage *message, const struct wire_fds *fds)
{
	size_t length = protobuf_c_message_get_packed_size(message);
	CLEANUP(free_pointer) uint8_t *large = NULL;
	uint8_t small[1024];
	uint8_t *bytes = small;

	if (length > WIRE_MESSAGE_MAX)
		return -EMSGSIZE;
	if (length > sizeof(small)) {
		bytes = large = malloc(length);
		if (!large)
			return -ENOMEM;
	}
	protobuf_c_message_pack(message, bytes);
	return wire_send_bytes(socket, bytes, length, fds);
}

/* Returns false if there were more fds than a message may carry. */
static bool collect_fds(struct msghdr *packet, struct wire_fds *fds)
{
	bool complete = true;

	for (struct cmsghdr *part = CMSG_FIRSTHDR(packet); part; part = CMSG_NXTHDR(packet, part)) {
		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
			int fd;

			memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
			if (fds->count < WIRE_FDS_MAX) {
				fds->fd[fds->count++] = fd;
			} else {
				close(fd);
				complete = false;
			}
		}
	}
	return complete;
}

/* Without `take_fds` the kernel drops them. */
static ssize_t receive(int socket, uint8_t buffer[WIRE_MESSAGE_MAX], struct wire_fds *fds,
		       bool take_fds, bool *fds_lost)
{
	struct iovec data = { buffer, WIRE_MESSAGE_MAX };
	union control control;
	struct msghdr packet = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = take_fds ? sizeof(control) : 0,
	};
	ssize_t length = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	fds->count = 0;
	*fds_lost = false;
	if (length < 0)
		return -errno;
	*fds_lost = !collect_fds(&packet, fds) || packet.msg_flags & MSG_CTRUNC;
	if (packet.msg_flags & MSG_TRUNC)
		length = -EMSGSIZE;
	if (length <= 0)
		wire_fds_close(fds);
	return length;
}

ssize_t wire_receive_partial(int socket, uint8_t buffer[WIRE_MESSAGE_MAX], struct wire_fds *fds,
			     bool block, bool *fds_lost)
{
	struct msghdr peek = { 0 };
	struct error ignored;

	/* The wait comes first, since the program may close a standard stream during it. */
	if (recvmsg(socket, &peek, MSG_PEEK | (block ? 0 : MSG_DONTWAIT)) < 0) {
		fds->count = 0;
		*fds_lost = false;
		return -errno;
	}

	bool has_fds = peek.msg_flags & MSG_CTRUNC;
	return receive(socket, buffer, fds, !has_fds || standard_fds_hold(&ignored) == 0, fds_lost);
}

ssize_t wire_receive(int socket, uint8_t buffer[WIRE_MESSAGE_MAX], struct wire_fds *fds)
{
	bool fds_lost;
	ssize_t length = receive(socket, buffer, fds, true, &fds_lost);

	if (length < 0 || !fds_lost)
		return length;
	wire_fds_close(fds);
	return -EMFILE;
}
