#include "tests/support/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/support/check.h"
#include "tests/support/defer.h"

/* Not $TMPDIR, which may be private, or too long for a socket's address. */
static char root[] = "/tmp/rdmabroker-test.XXXXXX";

const char *run_path(const char *name)
{
	return format("%s/%s", root, name);
}

const char *scratch_path(const char *name)
{
	return format("%s/test/%s", root, name);
}

const char *scratch_file(const char *name, const void *bytes, size_t length)
{
	const char *path = scratch_path(name);
	int fd = assert_sys(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));

	assert_int_equal(write(fd, bytes, length), length);
	close(fd);
	return path;
}

char *read_file(const char *path, size_t *length)
{
	CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	CLEANUP(free_pointer) char *bytes = NULL;
	size_t used = 0, size = 0;
	ssize_t got;

	if (fd < 0)
		fail_test("cannot open %s: %s", path, strerror(errno));
	do {
		if (used == size) {
			size = size * 2 + 4096;
			bytes = realloc(bytes, size);
			assert_non_null(bytes);
		}
		got = assert_sys(read(fd, bytes + used, size - used));
		used += (size_t)got;
	} while (got);
	if (length)
		*length = used;
	return memcpy(allocate(used + 1), bytes, used);
}

bool file_exists(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

static void remove_tree(const char *path)
{
	if (file_exists(path))
		assert_sys(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS));
}

static void make_empty(const char *path)
{
	remove_tree(path);
	assert_sys(mkdir(path, 0700));
	/* Only root's tests change user. */
	assert_sys(chmod(path, geteuid() ? 0755 : 01777));
}

void scratch_create(void)
{
	umask(022);
	assert_non_null(mkdtemp(root));
	assert_sys(chmod(root, 0755));
	scratch_reset();
}

void scratch_reset(void)
{
	make_empty(run_path("test"));
	make_empty(run_path("logs"));
}

void scratch_remove(void)
{
	remove_tree(root);
}
