#include "daemon/server/peer-process.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

int peer_process_open(struct peer_process *process, int socket, pid_t pid, struct error *error)
{
	socklen_t size = sizeof(int);
	int passes_credentials;

	*process = (struct peer_process){ .pid = pid, .pidfd = -1 };
	/* A client outside the daemon's pid namespace has no pid here; its socket must do. */
	if (pid <= 0 || getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &process->pidfd, &size) == 0)
		return 0;
	/* The option is still on if the last daemon was in doubt. */
	if (errno != ENOPROTOOPT ||
	    getsockopt(socket, SOL_SOCKET, SO_PASSCRED, &passes_credentials, &size) < 0)
		return error_system(error, errno, "watch process %d", pid);
	process->by_pid = true;
	process->in_doubt = passes_credentials;
	process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (process->pidfd < 0 && errno != ENOSYS)
		return error_system(error, errno, "watch process %d", pid);
	return 0;
}

static int set_doubt(struct peer_process *process, int socket, int on, struct error *error)
{
	if (setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0)
		return error_system(error, errno, "identify the client");
	process->in_doubt = on;
	return 0;
}

/* Of the next packet, which stays. There is no room for its fds, so none is taken. */
static int peek_at_sender(int socket, pid_t *pid)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(struct ucred))];
	} control = { 0 };
	struct msghdr look = { .msg_control = &control, .msg_controllen = sizeof(control) };
	struct ucred sender;

	if (recvmsg(socket, &look, MSG_PEEK | MSG_DONTWAIT) < 0)
		return -errno;
	if (control.header.cmsg_type != SCM_CREDENTIALS)
		return -EPIPE;
	memcpy(&sender, CMSG_DATA(&control.header), sizeof(sender));
	*pid = sender.pid;
	return 0;
}

int peer_process_doubt(struct peer_process *process, int socket, struct error *error)
{
	pid_t unused;

	if (!process->by_pid)
		return 0;
	if (set_doubt(process, socket, true, error) < 0)
		return error_result(error);

	int result = peek_at_sender(socket, &unused);
	if (result == 0)
		return error_set(error, RBK_E_BAD_MESSAGE, "hello",
				 "a request came before the reply to hello; wait for that reply");
	return result == -EAGAIN ? 0 : error_system(error, -result, "identify the client");
}

int peer_process_check(struct peer_process *process, int socket, struct error *error)
{
	pid_t sender = 0;

	if (!process->in_doubt)
		return 0;

	int result = peek_at_sender(socket, &sender);
	if (result == -EAGAIN)
		return 0;
	/* The client has hung up, and the read will say so. */
	if (result == -EPIPE)
		return set_doubt(process, socket, false, error);
	if (result < 0)
		return error_system(error, -result, "identify the client");
	/* If the pidfd's process still lives, the pid has been its own since before the sending. */
	if (sender != process->pid || poll(&(struct pollfd){ process->pidfd, POLLIN, 0 }, 1, 0))
		return error_set(error, RBK_E_PERMISSION, NULL,
				 "the first request did not come from process %d, which connected; "
				 "open a session in the process that uses it",
				 process->pid);
	return set_doubt(process, socket, false, error);
}
