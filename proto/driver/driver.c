#include "proto/driver/driver.h"

#include <sys/mman.h>
#include <sys/stat.h>

/* Touching a mapping past the end of an ordinary file would be fatal. A device checks for itself.
 */
static bool is_backed(int fd, uint64_t end)
{
	struct stat file;

	return fstat(fd, &file) == 0 && (!S_ISREG(file.st_mode) || end <= (uint64_t)file.st_size);
}

void *driver_map(int fd, uint64_t offset, uint64_t size, int protection, struct error *error)
{
	if (!size || size > UINT32_MAX || offset > INT64_MAX || !is_backed(fd, offset + size)) {
		reply_malformed(error, "does not say where a ring is");
		return NULL;
	}

	void *start = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);
	if (start != MAP_FAILED)
		return start;
	error_system(error, errno, "map a queue");
	return NULL;
}
