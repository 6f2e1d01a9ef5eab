#include "daemon/memory/dmabuf.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/memory/memory-source.h"
#include "proto/access.h"

#define NAME_PREFIX "/dmabuf:"

/* The kernel takes no others for a dma-buf. */
#define DMABUF_ACCESS                                                                              \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_RELAXED_ORDERING)

static bool has_dmabuf_name(int fd)
{
	char path[32], name[sizeof(NAME_PREFIX)] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, name, sizeof(name) - 1) > 0 && strcmp(name, NAME_PREFIX) == 0;
}

/*
 * Any call on the file itself could wait for a FUSE server, so /proc is asked. Some kinds of file
 * are slow to describe there, and the name rules those out. But any file can have that name.
 */
static int check_kind(int fd, struct error *error)
{
	char path[32], description[512] = "";

	if (fd >= 0 && has_dmabuf_name(fd)) {
		snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);

		CLEANUP(close_fd) int info = open(path, O_RDONLY | O_CLOEXEC);
		if (info < 0 || read(info, description, sizeof(description) - 1) < 0)
			return error_system(error, errno, "examine the dma-buf");
	}
	if (strstr(description, "\nexp_name:"))
		return 0;
	return error_set(error, RBK_E_BAD_DMABUF, "fd",
			 "the fd is not that of a dma-buf; export the memory as one, or pass a "
			 "memfd to rbk_region_import()");
}

static int check_access(uint32_t access, bool read_only, struct error *error)
{
	if (access & ~(uint32_t)DMABUF_ACCESS)
		return error_limit(error, RBK_E_ACCESS_UNSUPPORTED, "access", access, DMABUF_ACCESS,
				   "a dma-buf cannot have %s; leave that out",
				   access_format(access & ~(uint32_t)DMABUF_ACCESS).text);
	/* The kernel would let the device write to it all the same. */
	if (read_only && access & ACCESS_WRITING)
		return error_limit(error, RBK_E_READ_ONLY, "access", access, IBV_ACCESS_REMOTE_READ,
				   "%s needs writable memory; export the dma-buf with O_RDWR",
				   access_format(access & ACCESS_WRITING).text);
	return 0;
}

int memory_from_dmabuf(struct memory *memory, int fd, uint64_t offset, uint64_t length,
		       uint32_t access, struct error *error)
{
	struct stat file;

	if (check_kind(fd, error) < 0)
		return error_result(error);

	int flags = fcntl(fd, F_GETFL);
	if (flags < 0 || fstat(fd, &file) < 0)
		return error_system(error, errno, "examine the dma-buf");
	if (flags & O_PATH)
		return error_set(error, RBK_E_BAD_DMABUF, "fd",
				 "the fd only names a dma-buf, as it has O_PATH; pass an open one");
	*memory = memory_of_length(length);
	memory->offset = offset;
	memory->imported = memory->is_dmabuf = true;
	memory->read_only = (flags & O_ACCMODE) == O_RDONLY;
	if (check_access(access, memory->read_only, error) < 0)
		return error_result(error);
	return range_check(offset, &memory->length, MIN((uint64_t)file.st_size, REGION_LENGTH_MAX),
			   "dma-buf", error);
}

int dmabuf_check_iova(const struct memory *memory, uint64_t iova, struct error *error)
{
	if ((iova ^ memory->offset) % memory->page_size)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "iova", iova, 0,
				   "the iova %#" PRIx64 " and the offset %#" PRIx64
				   " must lie equally far into a page",
				   iova, memory->offset);
	if (iova > UINT64_MAX - memory->length)
		return error_limit(error, RBK_E_BAD_RANGE, "iova", iova,
				   UINT64_MAX - memory->length,
				   "%" PRIu64 " bytes at the iova %#" PRIx64
				   " go past the last address; choose a lower one",
				   memory->length, iova);
	return 0;
}

bool dmabuf_is_whole(const struct memory *memory)
{
	struct stat file;

	return fstat(memory->fd, &file) == 0 && (uint64_t)file.st_size == memory->length;
}
