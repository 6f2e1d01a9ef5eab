#include "proto/keeper.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "proto/util.h"
#include "proto/wire.h"

#define SPARE_FDS 32
#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)

uint64_t keeper_capacity(uint64_t fd_limit)
{
	return fd_limit - MIN(SPARE_FDS, fd_limit / 2);
}

int keeper_connect(const char *dir)
{
	struct sockaddr_un address;
	int result = wire_socket_address(dir, KEEPER_SOCKET, &address);

	if (result < 0)
		return result;

	CLEANUP(close_fd) int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (fd < 0)
		return -errno;
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return errno == ENOENT ? -ECONNREFUSED : -errno;
	return take_fd(&fd);
}

int keeper_listen(const char *dir)
{
	CLEANUP(close_fd) int probe = keeper_connect(dir);
	struct sockaddr_un address;
	struct stat status;

	if (probe != -ECONNREFUSED)
		return probe < 0 ? probe : -EADDRINUSE;
	wire_socket_address(dir, KEEPER_SOCKET, &address);
	if (lstat(address.sun_path, &status) == 0 && !S_ISSOCK(status.st_mode))
		return -EEXIST;
	unlink(address.sun_path);

	/* The file gets the socket's mode. */
	CLEANUP(close_fd) int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (fd < 0 || fchmod(fd, 0600) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return take_fd(&fd);
}

int keeper_check_peer(int socket)
{
	struct ucred peer;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return -errno;
	return peer.uid == 0 || peer.uid == geteuid() ? peer.pid : -EPERM;
}

int keeper_pass_credentials(int socket, bool on)
{
	return setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &(int){ on }, sizeof(int)) < 0 ? -errno
											  : 0;
}

int keeper_peek_sender(int socket)
{
	_Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof(struct ucred))];
	struct msghdr packet = { .msg_control = space, .msg_controllen = sizeof(space) };
	struct ucred sender = { 0 };

	if (keeper_pass_credentials(socket, true) < 0)
		return 0;

	int result = recvmsg(socket, &packet, MSG_PEEK | MSG_DONTWAIT) < 0 ? -errno : 0;
	const struct cmsghdr *header = result < 0 ? NULL : CMSG_FIRSTHDR(&packet);

	if (header && header->cmsg_type == SCM_CREDENTIALS)
		memcpy(&sender, CMSG_DATA(header), sizeof(sender));
	keeper_pass_credentials(socket, false);
	return result == -EAGAIN ? result : sender.pid;
}

int keeper_send(int socket, const struct keeper_message *message, int fd)
{
	int result = wire_send_bytes(socket, message, sizeof(*message),
				     &(struct wire_fds){ fd >= 0, { fd } });

	/* The user's fds in flight count against RLIMIT_NOFILE, and fall as the other end reads. */
	if (result == -ETOOMANYREFS)
		return -EAGAIN;
	return result == -ECONNRESET || result == -ENOTCONN ? -EPIPE : result;
}

int keeper_receive(int socket, struct keeper_message *message, int *fd)
{
	static uint8_t packet[WIRE_MESSAGE_MAX];
	struct wire_fds fds;
	ssize_t length = wire_receive(socket, packet, &fds);

	/* A reset is reported once, ahead of the packets that are still to be read. */
	if (length == -ECONNRESET)
		length = wire_receive(socket, packet, &fds);
	*fd = -1;
	if (length <= 0)
		return length ? (int)length : -EPIPE;
	if ((size_t)length < sizeof(*message) || fds.count > 1) {
		wire_fds_close(&fds);
		return -EBADMSG;
	}
	memcpy(message, packet, sizeof(*message));
	if (fds.count)
		*fd = fds.fd[0];
	return 0;
}
