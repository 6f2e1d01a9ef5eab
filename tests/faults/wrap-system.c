/* The daemon's system calls, and library calls that rest on them. Each fails as it could. */
#include <fcntl.h>
#include <grp.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-login.h>

#include "proto/util.h"
#include "tests/faults/injector.h"

#define SYSTEM(name, parameters, arguments)                                                        \
	FALLIBLE(int, name, parameters, arguments, CALL_SYSTEM, ENOMEM, -1)
#define TRANSFER(name, parameters, arguments)                                                      \
	FALLIBLE(ssize_t, name, parameters, arguments, CALL_SYSTEM, ENOMEM, -1)
#define NEEDS_FD(name, parameters, arguments, failure)                                             \
	FALLIBLE(int, name, parameters, arguments, CALL_SYSTEM, EMFILE, failure)

SYSTEM(access, (const char *path, int mode), (path, mode))
SYSTEM(bind, (int fd, __CONST_SOCKADDR_ARG address, socklen_t size), (fd, address, size))
SYSTEM(chmod, (const char *path, mode_t mode), (path, mode))
SYSTEM(connect, (int fd, __CONST_SOCKADDR_ARG address, socklen_t size), (fd, address, size))
SYSTEM(fallocate, (int fd, int mode, off_t offset, off_t length), (fd, mode, offset, length))
SYSTEM(fchmod, (int fd, mode_t mode), (fd, mode))
SYSTEM(fstat, (int fd, struct stat *status), (fd, status))
SYSTEM(fstatfs, (int fd, struct statfs *status), (fd, status))
SYSTEM(ftruncate, (int fd, off_t length), (fd, length))
SYSTEM(getsockopt, (int fd, int level, int name, void *value, socklen_t *size),
       (fd, level, name, value, size))
SYSTEM(inotify_add_watch, (int fd, const char *path, uint32_t mask), (fd, path, mask))
SYSTEM(listen, (int fd, int backlog), (fd, backlog))
SYSTEM(lstat, (const char *path, struct stat *status), (path, status))
SYSTEM(madvise, (void *start, size_t length, int advice), (start, length, advice))
SYSTEM(mkdir, (const char *path, mode_t mode), (path, mode))
SYSTEM(mlock2, (const void *start, size_t length, unsigned int flags), (start, length, flags))
SYSTEM(sched_getaffinity, (pid_t pid, size_t size, cpu_set_t *set), (pid, size, set))
SYSTEM(setsockopt, (int fd, int level, int name, const void *value, socklen_t size),
       (fd, level, name, value, size))
SYSTEM(stat, (const char *path, struct stat *status), (path, status))
SYSTEM(unlink, (const char *path), (path))

TRANSFER(getrandom, (void *bytes, size_t length, unsigned int flags), (bytes, length, flags))
TRANSFER(pread, (int fd, void *bytes, size_t length, off_t at), (fd, bytes, length, at))
TRANSFER(pwrite, (int fd, const void *bytes, size_t length, off_t at), (fd, bytes, length, at))
TRANSFER(read, (int fd, void *bytes, size_t length), (fd, bytes, length))
TRANSFER(recvmsg, (int fd, struct msghdr *packet, int flags), (fd, packet, flags))

NEEDS_FD(accept4, (int fd, __SOCKADDR_ARG address, socklen_t *size, int flags),
	 (fd, address, size, flags), -1)
NEEDS_FD(epoll_create1, (int flags), (flags), -1)
NEEDS_FD(eventfd, (unsigned int count, int flags), (count, flags), -1)
NEEDS_FD(fchmodat, (int dir, const char *path, mode_t mode, int flags), (dir, path, mode, flags),
	 -1)
NEEDS_FD(getifaddrs, (struct ifaddrs * *list), (list), -1)
NEEDS_FD(inotify_init1, (int flags), (flags), -1)
NEEDS_FD(memfd_create, (const char *name, unsigned int flags), (name, flags), -1)
NEEDS_FD(pipe2, (int ends[2], int flags), (ends, flags), -1)
NEEDS_FD(socket, (int family, int type, int protocol), (family, type, protocol), -1)
NEEDS_FD(socketpair, (int family, int type, int protocol, int ends[2]),
	 (family, type, protocol, ends), -1)
NEEDS_FD(getgrnam_r,
	 (const char *name, struct group *entry, char *space, size_t size, struct group **found),
	 (name, entry, space, size, found), (*found = NULL, EMFILE))
NEEDS_FD(getpwnam_r,
	 (const char *name, struct passwd *entry, char *space, size_t size, struct passwd **found),
	 (name, entry, space, size, found), (*found = NULL, EMFILE))
NEEDS_FD(getpwuid_r,
	 (uid_t uid, struct passwd *entry, char *space, size_t size, struct passwd **found),
	 (uid, entry, space, size, found), (*found = NULL, EMFILE))
NEEDS_FD(sd_notify, (int unset, const char *state), (unset, state), -EMFILE)
NEEDS_FD(sd_pid_get_unit, (pid_t pid, char **unit), (pid, unit), -EMFILE)

FALLIBLE(FILE *, fopen, (const char *path, const char *mode), (path, mode), CALL_SYSTEM, EMFILE,
	 NULL)
FALLIBLE(void *, mmap, (void *start, size_t length, int rights, int flags, int fd, off_t offset),
	 (start, length, rights, flags, fd, offset), CALL_SYSTEM, ENOMEM, MAP_FAILED)
FALLIBLE(int, pthread_create,
	 (pthread_t * thread, const pthread_attr_t *attributes, void *(*body)(void *), void *data),
	 (thread, attributes, body, data), CALL_SYSTEM, EAGAIN, EAGAIN)

WRAP(epoll_ctl);
int wrapped_epoll_ctl(int epoll, int operation, int fd, struct epoll_event *event)
{
	if (operation != EPOLL_CTL_DEL && STRIKES(epoll_ctl, CALL_SYSTEM, ENOMEM))
		return -1;
	return real_epoll_ctl(epoll, operation, fd, event);
}

WRAP(sendmsg);
ssize_t wrapped_sendmsg(int fd, const struct msghdr *packet, int flags)
{
	if (injector_congests()) {
		errno = EAGAIN;
		return -1;
	}
	return STRIKES(sendmsg, CALL_SYSTEM, ENOMEM) ? -1 : real_sendmsg(fd, packet, flags);
}

WRAP(open);
int wrapped_open(const char *path, int flags, ...)
{
	va_list arguments;

	va_start(arguments, flags);
	mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);
	return STRIKES(open, CALL_SYSTEM, EMFILE) ? -1 : real_open(path, flags, mode);
}

WRAP(fcntl);
int wrapped_fcntl(int fd, int command, ...)
{
	va_list arguments;

	/* These only read a field of the file. */
	if (command == F_GETFL || command == F_GET_SEALS)
		return real_fcntl(fd, command);
	va_start(arguments, command);
	long value = va_arg(arguments, long);
	va_end(arguments);
	return STRIKES(fcntl, CALL_SYSTEM, command == F_DUPFD_CLOEXEC ? EMFILE : ENOMEM)
		       ? -1
		       : real_fcntl(fd, command, value);
}

WRAP(syscall);
long wrapped_syscall(long number, ...)
{
	bool is_pidfd = number == SYS_pidfd_open;
	long value[6] = { 0 };
	va_list arguments;

	va_start(arguments, number);
	for (size_t i = 0; i < (is_pidfd ? 2 : ARRAY_SIZE(value)); i++)
		value[i] = va_arg(arguments, long);
	va_end(arguments);
	if (is_pidfd ? STRIKES(pidfd_open, CALL_SYSTEM, EMFILE)
		     : STRIKES(syscall, CALL_SYSTEM, ENOMEM))
		return -1;
	return real_syscall(number, value[0], value[1], value[2], value[3], value[4], value[5]);
}

WRAP(sd_notifyf);
int wrapped_sd_notifyf(int unset, const char *format, ...)
{
	char state[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(state, sizeof(state), format, arguments);
	va_end(arguments);
	return STRIKES(sd_notifyf, CALL_SYSTEM, EMFILE) ? -EMFILE : real_sd_notify(unset, state);
}
