#include "daemon/broker/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/text.h"

/* Each step holds the lock on the address space, which the other threads need too. */
#define STEP (2 * MIB)

uint64_t memory_span(const struct memory *memory, uint64_t offset, uint64_t length)
{
	return round_up((memory->offset + offset) % memory->page_size + length, memory->page_size);
}

int memory_create(struct memory *memory, uint64_t id, struct error *error)
{
	char name[48];

	snprintf(name, sizeof(name), "rdmabroker-region-%" PRIu64, id);
	memory->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* With its usual mode, anyone given a read-only fd could reopen it writable through /proc.
	 */
	if (memory->fd < 0 || fchmod(memory->fd, 0600) < 0 ||
	    ftruncate(memory->fd, (off_t)memory_span(memory, 0, memory->length)) < 0 ||
	    fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return error_system(error, errno, "create a memfd");
	return 0;
}

void memory_close(struct memory *memory, bool discard)
{
	if (discard && memory->fd >= 0)
		fallocate(memory->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  (off_t)memory_span(memory, 0, memory->length));
	close_fd(&memory->fd);
}

int memory_map(const struct memory *memory, uint64_t offset, uint64_t length, uint64_t address,
	       struct mapping *mapping, void **start, struct error *error)
{
	uint64_t lead = (memory->offset + offset) % memory->page_size;
	uint64_t size = memory_span(memory, offset, length);
	void *pages = mmap((void *)(uintptr_t)(address - lead), size, PROT_READ | PROT_WRITE,
			   MAP_SHARED, memory->fd, (off_t)(memory->offset + offset - lead));

	if (pages == MAP_FAILED)
		return error_system(error, errno, "map %s", size_format(size).text);
	*mapping = (struct mapping){ pages, size };
	*start = mapping->pages + lead;
	return 0;
}

int mapping_populate(const struct mapping *mapping, const struct memory *memory,
		     const atomic_bool *cancelled, struct error *error)
{
	uint64_t step = MAX(STEP, memory->page_size);

	for (uint64_t at = 0; at < mapping->size; at += step) {
		if (*cancelled)
			return error_set(error, RBK_E_CANCELLED, NULL,
					 "the registration was cancelled");
		if (madvise(mapping->pages + at, MIN(step, mapping->size - at),
			    MADV_POPULATE_WRITE) == 0)
			continue;
		/* Kernels before 5.14 lack this advice; pinning then brings the pages in. */
		if (errno == EINVAL)
			break;
		return error_system(error, ENOMEM, "find pages for %s",
				    size_format(mapping->size).text);
	}
	return 0;
}

void mapping_unmap(struct mapping *mapping, uint64_t page_size)
{
	uint64_t step = MAX(STEP, page_size);

	if (!mapping->pages)
		return;
	for (uint64_t at = 0; at + step < mapping->size; at += step)
		madvise(mapping->pages + at, step, MADV_DONTNEED);
	munmap(mapping->pages, mapping->size);
	*mapping = (struct mapping){ 0 };
}
