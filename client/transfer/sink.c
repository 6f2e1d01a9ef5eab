#include "client/transfer/sink.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cli/report.h"

#define LINKS_MAX 40
#define TEMPORARY_NAME "." PROGRAM "-XXXXXX"

static char temporary_path[PATH_MAX];
static volatile sig_atomic_t have_temporary;

static int fail_to_write(const struct sink *sink, int errnum)
{
	if (sink->standard)
		return fail_stdout(errnum);
	return fail("cannot write %s: %s", sink->name, strerror(errnum));
}

static void remove_temporary(void)
{
	if (have_temporary)
		unlink(temporary_path);
	have_temporary = 0;
}

static void end_by_signal(int number)
{
	remove_temporary();
	signal(number, SIG_DFL);
	raise(number);
}

/* Signals wait while the file is made, so that none finds it made but not yet noted. */
static int create_temporary(void)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (signal(endings[i], end_by_signal) == SIG_IGN)
			signal(endings[i], SIG_IGN);

	int fd = mkostemp(temporary_path, O_CLOEXEC);
	int result = fd < 0 ? -errno : fd;

	have_temporary = fd >= 0;
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

/* Replaces the last part of `path`. */
static int set_file_name(char path[PATH_MAX], const char *name)
{
	const char *slash = strrchr(path, '/');
	size_t kept = slash && *name != '/' ? (size_t)(slash - path) + 1 : 0;

	if (kept + strlen(name) >= PATH_MAX)
		return -ENAMETOOLONG;
	memcpy(path + kept, name, strlen(name) + 1);
	return 0;
}

/* Unlike realpath(), this follows a link to a file that does not exist yet. */
static int follow_links(const char *path, char target[PATH_MAX])
{
	int result = set_file_name(target, path);

	for (int links = 0; result == 0 && links < LINKS_MAX; links++) {
		char next[PATH_MAX];
		ssize_t length = readlink(target, next, sizeof(next) - 1);

		if (length < 0)
			return 0;
		next[length] = '\0';
		result = set_file_name(target, next);
	}
	return result < 0 ? result : -ELOOP;
}

static mode_t mode_for_temporary(int fd, const struct stat *old)
{
	mode_t mask = umask(0);

	umask(mask);
	if (!old)
		return DEFFILEMODE & ~mask;
	if (fchown(fd, old->st_uid, old->st_gid) == 0 || fchown(fd, (uid_t)-1, old->st_gid) == 0)
		return old->st_mode & ACCESSPERMS;
	/* The old group's rights must not pass to another group. */
	return old->st_mode & (S_IRWXU | S_IRWXO);
}

/* `old` is the file to be replaced, or NULL. */
static int open_temporary(struct sink *sink, const struct stat *old)
{
	if (old && faccessat(AT_FDCWD, sink->target, W_OK, AT_EACCESS) < 0)
		return fail_to_write(sink, errno);
	copy_string(temporary_path, sizeof(temporary_path), sink->target);

	int result = set_file_name(temporary_path, TEMPORARY_NAME);
	if (result == 0)
		result = create_temporary();
	if (result < 0)
		return fail("cannot create a file in the directory of %s: %s", sink->target,
			    strerror(-result));
	sink->fd = result;
	/* Some file systems have no modes. The file then stays as private as it began. */
	(void)fchmod(sink->fd, mode_for_temporary(sink->fd, old));
	return 0;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int open_standard(struct sink *sink)
{
	sink->standard = true;
	sink->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	return sink->fd < 0 ? fail_to_write(sink, errno) : 0;
}

static int open_existing(struct sink *sink, const struct stat *old)
{
	struct stat other;

	/* /dev/stdout, redirected to a file that the caller may be appending to. */
	if (S_ISREG(old->st_mode) && fstat(STDOUT_FILENO, &other) == 0 && same_file(old, &other))
		return open_standard(sink);
	/* A link under /proc can lead to a regular file that has no name to replace. */
	if (S_ISREG(old->st_mode) && stat(sink->target, &other) == 0 && same_file(old, &other))
		return open_temporary(sink, old);
	sink->fd = open(sink->name, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
	return sink->fd < 0 ? fail_to_write(sink, errno) : 0;
}

int sink_open(struct sink *sink, const char *path)
{
	struct stat old;

	sink->name = path;
	if (strcmp(path, "-") == 0)
		return open_standard(sink);

	int result = follow_links(path, sink->target);
	if (result < 0)
		return fail_to_write(sink, -result);
	if (stat(path, &old) == 0)
		return open_existing(sink, &old);
	return errno == ENOENT ? open_temporary(sink, NULL) : fail_to_write(sink, errno);
}

int sink_write(struct sink *sink, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		struct pollfd writable = { .fd = sink->fd, .events = POLLOUT };
		ssize_t written = write(sink->fd, (const char *)bytes + done, length - done);

		if (written >= 0)
			done += (size_t)written;
		else if (errno == EAGAIN) /* an inherited fd can be non-blocking */
			poll(&writable, 1, -1);
		else if (errno != EINTR)
			return fail_to_write(sink, errno);
	}
	return 0;
}

int sink_commit(struct sink *sink)
{
	/* Without the sync, a crash could leave the new name on a file with no data. */
	if (have_temporary && fsync(sink->fd) < 0 && errno != EINVAL)
		return fail_to_write(sink, errno);
	if (close(take_fd(&sink->fd)) < 0 ||
	    (have_temporary && rename(temporary_path, sink->target) < 0))
		return fail_to_write(sink, errno);
	have_temporary = 0;
	return 0;
}

void sink_close(struct sink *sink)
{
	close_fd(&sink->fd);
	remove_temporary();
}
