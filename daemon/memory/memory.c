#include "daemon/memory/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "proto/text.h"

uint64_t memory_span(const struct memory *memory, uint64_t offset, uint64_t length)
{
	return round_up((memory->offset + offset) % memory->page_size + length, memory->page_size);
}

int memory_refuse_huge(const struct memory *memory, uint64_t bytes, struct error *error)
{
	uint64_t pages = bytes / memory->page_size;
	char pool[96] = "/sys/kernel/mm/hugepages";

	if (memory->numa_node != NUMA_NODE_ANY)
		snprintf(pool, sizeof(pool), "/sys/devices/system/node/node%d/hugepages",
			 memory->numa_node);
	return error_limit(
		error, RBK_E_HUGE_PAGES, "page_size", pages, 0,
		"the pool of %s huge pages has fewer than the %" PRIu64 " that are needed; "
		"grow it by raising %s/hugepages-%llukB/nr_hugepages, or use ordinary pages",
		size_format(memory->page_size).text, pages, pool, memory->page_size / KIB);
}

int memory_create(struct memory *memory, struct error *error)
{
	unsigned int flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;

	if (memory_is_huge(memory))
		flags |= MFD_HUGETLB | (unsigned int)__builtin_ctzll(memory->page_size)
					       << MAP_HUGE_SHIFT;
	memory->fd = memfd_create("rdmabroker-region", flags);
	if (memory->fd < 0 && memory_is_huge(memory) && errno != EMFILE && errno != ENFILE &&
	    errno != ENOMEM) {
		error_limit(error, RBK_E_HUGE_PAGES, "page_size", memory->page_size, 0,
			    "this machine has no pool of %s huge pages; use a size in "
			    "/sys/kernel/mm/hugepages, "
			    "or ordinary pages",
			    size_format(memory->page_size).text);
		error->retry = false;
		return error_result(error);
	}
	/* With the usual mode, a read-only fd could be reopened as writable through /proc. */
	if (memory->fd < 0 || fchmod(memory->fd, 0600) < 0 ||
	    ftruncate(memory->fd, (off_t)memory_span(memory, 0, memory->length)) < 0)
		return error_system(error, errno, "create a memfd");
	return 0;
}

int memory_seal(const struct memory *memory, struct error *error)
{
	if (ftruncate(memory->fd, (off_t)memory_span(memory, 0, memory->length)) < 0 ||
	    fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return error_system(error, errno, "seal a memfd");
	return 0;
}

int memory_refuse_lost(struct error *error)
{
	error_set(error, RBK_E_RESTARTED, NULL,
		  "the region's memfd was lost when the daemon restarted; create another region");
	error->retry = false;
	return error_result(error);
}

int memory_reopen(const struct memory *memory, int mode)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", memory->fd);
	return open(path, mode | O_CLOEXEC | O_NONBLOCK);
}

void memory_close(struct memory *memory, bool discard)
{
	if (discard && !memory->imported && memory->fd >= 0)
		fallocate(memory->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  (off_t)memory_span(memory, 0, memory->length));
	close_fd(&memory->fd);
}

static int bind_to_node(const struct mapping *mapping, int node, struct error *error)
{
	unsigned long nodes[NUMA_NODES_MAX / LONG_WIDTH] = { 0 };

	nodes[node / LONG_WIDTH] = 1UL << node % LONG_WIDTH;
	if (syscall(SYS_mbind, mapping->pages, mapping->size, MPOL_BIND, nodes, NUMA_NODES_MAX + 1,
		    0) == 0 ||
	    errno == ENOSYS)
		return 0;
	if (errno == EINVAL)
		return error_limit(
			error, RBK_E_INVALID_ARGUMENT, "numa_node", (uint64_t)node, 0,
			"NUMA node %d has no memory that the daemon may use; choose another", node);
	return error_system(error, errno, "place memory on NUMA node %d", node);
}

int memory_map(const struct memory *memory, uint64_t offset, uint64_t length, uint64_t address,
	       struct mapping *mapping, void **start, struct error *error)
{
	uint64_t lead = (memory->offset + offset) % memory->page_size;
	uint64_t size = memory_span(memory, offset, length);

	if (memory->fd < 0)
		return memory_refuse_lost(error);

	/* Older kernels pin only what they could write; a copy of what never changes is as good. */
	void *pages = mmap((void *)(uintptr_t)(address ? address - lead : 0), size,
			   memory->read_only ? PROT_READ : PROT_READ | PROT_WRITE,
			   memory->frozen ? MAP_PRIVATE : MAP_SHARED, memory->fd,
			   (off_t)(memory->offset + offset - lead));

	if (pages == MAP_FAILED && errno == ENOMEM && memory_is_huge(memory))
		return memory_refuse_huge(memory, size, error);
	if (pages == MAP_FAILED)
		return error_system(error, errno, "map %s", size_format(size).text);
	*mapping = (struct mapping){ pages, size };
	*start = mapping->pages + lead;
	return memory->numa_node == NUMA_NODE_ANY ? 0
						  : bind_to_node(mapping, memory->numa_node, error);
}

void mapping_unmap(struct mapping *mapping, uint64_t page_size)
{
	uint64_t step = MAX(MAPPING_STEP, page_size);

	if (!mapping->pages)
		return;
	for (uint64_t at = 0; at + step < mapping->size; at += step)
		madvise(mapping->pages + at, step, MADV_DONTNEED_LOCKED);
	munmap(mapping->pages, mapping->size);
	*mapping = (struct mapping){ 0 };
}
