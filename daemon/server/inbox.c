#include "daemon/server/inbox.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "proto/util.h"

#define LINGER_MAX_US 1000
/* The fds that one call drops share one such wait. */
#define DISCARD_BATCH 256

static void on_alarm(int number)
{
}

void inbox_start(void)
{
	struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };

	sigaction(SIGALRM, &action, NULL);
}

/* A pending signal ends every linger wait in the system call that it interrupts. */
static void limit_lingering(bool on)
{
	struct timeval period = { 0, on ? LINGER_MAX_US : 0 };
	int saved = errno;

	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	errno = saved;
}

/* Looking takes no fd, and so drops no last reference. */
static int next_has_fds(int socket)
{
	struct msghdr look = { 0 };

	if (recvmsg(socket, &look, MSG_PEEK | MSG_DONTWAIT) < 0)
		return -errno;
	return (look.msg_flags & MSG_CTRUNC) != 0;
}

ssize_t inbox_read(int socket, struct domain *payer, struct arrival *arrival)
{
	static uint8_t buffer[WIRE_MESSAGE_MAX];
	struct iovec data = { buffer, sizeof(buffer) };
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr packet = { .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control };
	int has_fds = next_has_fds(socket);

	*arrival = (struct arrival){ .bytes = buffer };
	if (has_fds < 0)
		return has_fds;
	if (has_fds) {
		arrival->passed = passed_fd_reserve(payer);
		packet.msg_controllen = arrival->passed ? CMSG_LEN(sizeof(int)) : 0;
		limit_lingering(true);
	}
	ssize_t length = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (has_fds)
		limit_lingering(false);
	if (length < 0)
		return -errno;

	if (arrival->passed && packet.msg_controllen >= CMSG_LEN(sizeof(int)) &&
	    control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&arrival->passed->fd, CMSG_DATA(&control.header), sizeof(int));
	arrival->fds_dropped = packet.msg_flags & MSG_CTRUNC;
	arrival->length = (size_t)length;
	return packet.msg_flags & MSG_TRUNC ? -EMSGSIZE : length;
}

void inbox_discard(int socket)
{
	static const int on = 1;
	struct mmsghdr packets[DISCARD_BATCH] = { 0 };

	shutdown(socket, SHUT_RDWR);
	/* Each packet now has more than is taken, which tells an empty one from the end. */
	setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on));
	limit_lingering(true);
	while (recvmmsg(socket, packets, DISCARD_BATCH, MSG_DONTWAIT, NULL) == DISCARD_BATCH &&
	       packets[DISCARD_BATCH - 1].msg_hdr.msg_flags & MSG_CTRUNC)
		continue;
	limit_lingering(false);
}

void inbox_close(int *socket)
{
	if (*socket < 0)
		return;
	limit_lingering(true);
	close_fd(socket);
	limit_lingering(false);
}
