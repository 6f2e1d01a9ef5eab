#include "daemon/memory/memory-source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "proto/access.h"
#include "proto/text.h"
#include "proto/wire.h"

int range_check(uint64_t offset, uint64_t *length, uint64_t size, const char *what,
		struct error *error)
{
	if (*length == 0)
		return error_set(error, RBK_E_BAD_RANGE, "length",
				 "the length is 0; ask for at least 1 byte");
	if (offset >= size)
		return error_limit(error, RBK_E_BAD_RANGE, "offset", offset, size,
				   "offset %" PRIu64 " is not inside the %s, which has %" PRIu64
				   " bytes",
				   offset, what, size);
	if (*length == RBK_TO_END)
		*length = size - offset;
	if (*length > size - offset)
		return error_limit(error, RBK_E_BAD_RANGE, "length", *length, size - offset,
				   "%" PRIu64 " bytes at offset %" PRIu64
				   " go past the end of the %s, which has %" PRIu64 " bytes",
				   *length, offset, what, size);
	return 0;
}

static int check_node(int node, struct error *error)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%d", node);
	/* A kernel without NUMA has no such folders, and all of its memory is node 0. */
	if (node == 0 || (node > 0 && node < NUMA_NODES_MAX && access(path, F_OK) == 0))
		return 0;
	return error_limit(error, RBK_E_INVALID_ARGUMENT, "numa_node", (uint64_t)(int64_t)node, 0,
			   "this machine has no NUMA node %d; `lscpu` lists its nodes", node);
}

static int describe_new(struct memory *memory, const Rbk__CreateRegion *request,
			struct error *error)
{
	if (request->offset)
		return error_set(error, RBK_E_INVALID_ARGUMENT, "offset",
				 "an offset applies only to an imported memfd; leave it out");
	if (request->page_size && request->page_size != base_page_size() &&
	    request->page_size != 2 * MIB && request->page_size != GIB)
		return error_limit(error, RBK_E_INVALID_ARGUMENT, "page_size", request->page_size,
				   0,
				   "there are no pages of %s; use 2 MiB or 1 GiB, or leave it out",
				   size_format(request->page_size).text);
	if (request->page_size)
		memory->page_size = request->page_size;
	if (!request->numa_node)
		return 0;

	int node = request->numa_node == WIRE_ZERO ? 0 : request->numa_node;
	memory->numa_node = (int16_t)node;
	return check_node(node, error);
}

int memory_from_memfd(struct memory *memory, int fd, uint64_t offset, uint64_t length,
		      uint32_t access, struct error *error)
{
	/* This comes first: it never blocks, as a stat of another kind of file could. */
	int seals = fcntl(fd, F_GET_SEALS);
	int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
	struct statfs filesystem;
	struct stat file;

	if (seals < 0)
		return error_set(error, RBK_E_BAD_MEMFD, "fd", "the fd is not a memfd");
	if (!(seals & F_SEAL_SHRINK))
		return error_set(
			error, RBK_E_BAD_MEMFD, "fd",
			"the file lacks F_SEAL_SHRINK, so it could be cut short under the device");
	if (mode != O_RDONLY && mode != O_RDWR)
		return error_set(error, RBK_E_BAD_MEMFD, "fd",
				 "the fd is not open for reading; open it O_RDWR");
	if (fstat(fd, &file) < 0 || fstatfs(fd, &filesystem) < 0)
		return error_system(error, errno, "examine the memfd");

	const char *read_only = mode == O_RDONLY	      ? "the fd was opened O_RDONLY"
				: seals & F_SEAL_WRITE	      ? "the memfd has F_SEAL_WRITE"
				: seals & F_SEAL_FUTURE_WRITE ? "the memfd has F_SEAL_FUTURE_WRITE"
							      : NULL;
	if (read_only && access & ACCESS_WRITING)
		return error_limit(error, RBK_E_READ_ONLY, "access", access, IBV_ACCESS_REMOTE_READ,
				   "%s needs writable memory, and %s",
				   access_format(access & ACCESS_WRITING).text, read_only);
	*memory = memory_of_length(length);
	memory->imported = true;
	memory->read_only = read_only != NULL;
	memory->frozen = seals & F_SEAL_WRITE;
	memory->offset = offset;
	if ((uint32_t)filesystem.f_type == HUGETLBFS_MAGIC)
		memory->page_size = (uint64_t)filesystem.f_bsize;
	return range_check(memory->offset, &memory->length, (uint64_t)file.st_size, "file", error);
}

int memory_from_request(struct memory *memory, const Rbk__CreateRegion *request, uint32_t access,
			int fd, struct error *error)
{
	*memory = memory_of_length(request->length);
	if (!request->length)
		return error_set(error, RBK_E_BAD_RANGE, "length",
				 "the length is 0; a region needs at least 1 byte");
	if (request->import_fd && (request->page_size || request->numa_node))
		return error_set(
			error, RBK_E_INVALID_ARGUMENT,
			request->page_size ? "page_size" : "numa_node",
			"an imported memfd has its own page size and placement; leave them out");
	if ((request->import_fd ? memory_from_memfd(memory, fd, request->offset, request->length,
						    access, error)
				: describe_new(memory, request, error)) < 0)
		return error_result(error);
	if (memory->length > REGION_LENGTH_MAX)
		return error_limit(error, RBK_E_BAD_RANGE, "length", memory->length,
				   REGION_LENGTH_MAX,
				   "the length is %" PRIu64 " bytes, and the limit is %s",
				   memory->length, size_format(REGION_LENGTH_MAX).text);
	return 0;
}
