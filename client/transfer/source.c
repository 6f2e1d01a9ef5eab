#include "client/transfer/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "client/cli/report.h"

/* A stream that is too long is read on to learn its size, but it may have no end. */
#define MEASURE_MS 1000

static int fail_to_read(const struct source *source, int errnum)
{
	return fail("cannot read %s: %s", source->name, strerror(errnum));
}

static uint64_t size_left(int fd, const struct stat *file)
{
	uint64_t size = S_ISREG(file->st_mode) ? (uint64_t)file->st_size : 0;
	off_t position = lseek(fd, 0, SEEK_CUR);

	if (S_ISBLK(file->st_mode) && ioctl(fd, BLKGETSIZE64, &size) < 0)
		return 0;
	return position >= 0 && (uint64_t)position < size ? size - (uint64_t)position : 0;
}

int source_open(struct source *source, const char *path)
{
	bool standard = strcmp(path, "-") == 0;
	struct stat file;

	source->name = standard ? "standard input" : path;
	source->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			      : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (source->fd < 0 || fstat(source->fd, &file) < 0)
		return fail_to_read(source, errno);
	/* The placeholder of a closed stream. */
	if (fcntl(source->fd, F_GETFL) & O_PATH)
		return fail_to_read(source, EBADF);
	if (S_ISDIR(file.st_mode))
		return fail_to_read(source, EISDIR);
	source->size = size_left(source->fd, &file);
	return 0;
}

void source_close(struct source *source)
{
	close_fd(&source->fd);
}

static int refuse(const struct source *source, uint64_t size, bool exact)
{
	char outcome[64] = "nothing was written";

	if (source->offset)
		snprintf(outcome, sizeof(outcome), "the first %" PRIu64 " bytes were copied",
			 source->offset);
	return fail("%s is too long: it has %s%" PRIu64 " bytes and the region has %" PRIu64
		    " (%s); use a larger region",
		    source->name, exact ? "" : "at least ", size, source->limit, outcome);
}

static int measure_and_refuse(const struct source *source, uint64_t size)
{
	static char discarded[64 * KIB];
	uint64_t deadline_ms = monotonic_ms() + MEASURE_MS;
	ssize_t length = 1;

	while (length > 0 && monotonic_ms() < deadline_ms && source_wait(source, MEASURE_MS)) {
		length = read(source->fd, discarded, sizeof(discarded));
		size += (uint64_t)MAX(length, 0);
	}
	return refuse(source, size, length == 0);
}

int source_set_limit(struct source *source, uint64_t limit)
{
	source->limit = limit;
	return source->size > limit ? refuse(source, source->size, true) : 0;
}

uint64_t source_reach(const struct source *source)
{
	if (source->offset <= source->size)
		return source->size;
	return MIN(source->offset + source->offset / 8, source->limit);
}

bool source_wait(const struct source *source, int timeout_ms)
{
	struct pollfd readable = { .fd = source->fd, .events = POLLIN };

	return TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) != 0;
}

int source_read(struct source *source, void *buffer, size_t size, size_t *length)
{
	uint64_t room = source->limit - source->offset;
	ssize_t got;

	/* Wait first: a FIFO that has had no writer yet would read as ended. */
	do {
		source_wait(source, -1);
		got = read(source->fd, buffer, size);
	} while (got < 0 && (errno == EAGAIN || errno == EINTR));
	if (got < 0)
		return fail_to_read(source, errno);
	if ((uint64_t)got > room)
		return measure_and_refuse(source, source->offset + (uint64_t)got);
	source->offset += (uint64_t)got;
	*length = (size_t)got;
	return 0;
}
