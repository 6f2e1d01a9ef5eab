#include "tests/fuzz/support/fuzz.h"

#include <dirent.h>
#include <inttypes.h>
#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <sys/mman.h>

bool fuzz_tracing;

static uint64_t mapped_bytes;

__attribute__((constructor)) static void read_environment(void)
{
	fuzz_tracing = getenv("RBK_FUZZ_TRACE");
}

void fuzz_silence(void)
{
	if (!getenv("RBK_FUZZ_TRACE"))
		stdout = stderr = fopen("/dev/null", "we");
}

void fuzz_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	dprintf(STDERR_FILENO, "%s:%d: ERROR: ", file, line);
	va_start(arguments, format);
	vdprintf(STDERR_FILENO, format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "\n");
	abort();
}

__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;

void *__wrap_mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *start = __real_mmap(hint, size, protection, flags, fd, offset);

	if (start == MAP_FAILED)
		return start;
	mapped_bytes += round_up(size, base_page_size());
	/* So that running off the end of a ring shows at once. */
	ASAN_POISON_MEMORY_REGION((char *)start + size, -size % base_page_size());
	return start;
}

int __wrap_munmap(void *start, size_t size)
{
	ASAN_UNPOISON_MEMORY_REGION((char *)start + size, -size % base_page_size());
	require(__real_munmap(start, size) == 0);
	mapped_bytes -= round_up(size, base_page_size());
	return 0;
}

struct holdings holdings_now(void)
{
	struct holdings now = { .mapped_bytes = mapped_bytes };
	static DIR *fds;

	require(fds || (fds = opendir("/proc/self/fd")));
	for (rewinddir(fds); readdir(fds);)
		now.fds++;
	return now;
}

void require_holdings(struct holdings before)
{
	struct holdings now = holdings_now();

	if (now.fds != before.fds || now.mapped_bytes != before.mapped_bytes)
		fail("%d fds and %" PRId64 " mapped bytes are left", (int)(now.fds - before.fds),
		     (int64_t)(now.mapped_bytes - before.mapped_bytes));
}

const char *file_with(const void *bytes, size_t size)
{
	static char path[32];
	static int fd = -1;

	if (fd < 0) {
		fd = memfd_create("input", MFD_CLOEXEC);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	}
	require(ftruncate(fd, 0) == 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size);
	return path;
}
