#include "daemon/region/hole-detector.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/device/memlock.h"
#include "daemon/memory/populate.h"

#define PAGEMAP "/proc/self/pagemap"
/* Present, or being migrated, which a pinned page comes back from. */
#define PAGEMAP_MAPPED (3ULL << 62)
#define PAGEMAP_BATCH 512
#define LARGE_REGION (2 * MIB)

static uint64_t detector_count;

/* Looking up a path in /proc is slow, and the right is never lost. */
static bool can_read_pagemap(void)
{
	static bool can;

	return can = can || access(PAGEMAP, R_OK) == 0;
}

/* Half of the mappings stay for queues, and small regions leave some for large ones. */
static bool can_have_one(const struct memory *memory, const struct domain *owner)
{
	uint64_t share = owner->policy.limit[RESOURCE_MAPPINGS] / 2;

	/* Each registration of frozen memory pins a private copy. */
	return !memory->frozen &&
	       owner->hole_detectors < (memory->length < LARGE_REGION ? share / 2 : share) &&
	       detector_count < host_policy.limit[RESOURCE_MAPPINGS] / 2 && can_read_pagemap();
}

int hole_detector_add(struct region *region, struct error *error)
{
	struct error refusal;

	if (region->hole_detector || !can_have_one(&region->memory, region->domain))
		return 0;
	region->hole_detector = NEW_CHARGED(struct hole_detector, region->domain,
					    COST([RESOURCE_MAPPINGS] = 1), &refusal);
	if (!region->hole_detector)
		return refusal.code == RBK_E_QUOTA ? 0 : error_no_memory(error);
	region->domain->hole_detectors++;
	detector_count++;
	return 0;
}

void hole_detector_free(struct hole_detector *detector)
{
	if (!detector)
		return;
	detector->charge.domain->hole_detectors--;
	detector_count--;
	charge_refund(&detector->charge);
	free(detector);
}

static int refuse_hole(struct error *error)
{
	return error_set(error, RBK_E_BAD_MEMFD, "fd",
			 "a hole has been punched in the region, whose old pages the device still "
			 "holds; open it with a fresh rkey, or create another");
}

/* It misses a hole that has been filled, but is all there is for an earlier daemon's pins. */
static bool has_open_hole(const struct memory *memory)
{
	struct stat file;

	return fstat(memory->fd, &file) == 0 &&
	       (uint64_t)file.st_blocks * S_BLKSIZE < memory_span(memory, 0, memory->length);
}

static int check_range(const struct registration *registration, struct error *error)
{
	const struct memory *memory = &registration->region->memory;
	CLEANUP(close_fd) int pagemap = open(PAGEMAP, O_RDONLY | O_CLOEXEC);
	uint64_t page = memory->page_size;
	uint64_t at = (uintptr_t)registration->region->hole_detector->mapping.pages +
		      round_down(memory->offset % page + registration->offset, page);
	uint64_t end = at + registration_span(registration);
	uint64_t entries[PAGEMAP_BATCH];

	if (pagemap < 0)
		return error_system(error, errno, "open " PAGEMAP);
	while (at < end) {
		/* A huge page has many entries, which are all alike. */
		size_t count = memory_is_huge(memory) ? 1 : MIN((end - at) / page, PAGEMAP_BATCH);
		ssize_t got = pread(pagemap, entries, count * sizeof(*entries),
				    (off_t)(at / base_page_size() * sizeof(*entries)));

		if (got != (ssize_t)(count * sizeof(*entries)))
			return error_system(error, got < 0 ? errno : EIO, "read " PAGEMAP);
		for (size_t i = 0; i < count; i++)
			if (!(entries[i] & PAGEMAP_MAPPED))
				return refuse_hole(error);
		at += count * page;
	}
	return 0;
}

/* Else, with swap, reclaim would unmap even pinned pages, and that would pass for a hole. */
static int lock(const struct mapping *mapping, const struct memory *memory, unsigned int flags,
		struct error *error)
{
	for (uint64_t at = 0; !memory_is_huge(memory) && at < mapping->size; at += MAPPING_STEP) {
		if (mlock2(mapping->pages + at, MIN(MAPPING_STEP, mapping->size - at), flags) == 0)
			continue;

		int errnum = errno == EAGAIN ? ENOMEM : errno;
		return memlock_explain(-errnum, mapping->size, error) < 0
			       ? error_result(error)
			       : error_system(error, errnum, "lock a region's pages");
	}
	return 0;
}

int hole_detector_begin(struct registration *registration, bool mapping_is_spare,
			struct progress *progress, struct error *error)
{
	const struct memory *memory = &registration->region->memory;
	struct hole_detector *detector = registration->region->hole_detector;
	struct mapping *mapping = &detector->mapping;
	void *start;

	registration->counts_as_pin = true;
	if (detector->pins++ && has_open_hole(memory))
		return refuse_hole(error);
	if (mapping->pages)
		return check_range(registration, error);
	/* Pinning through this mapping would fill any hole that a client punched meanwhile. */
	if (mapping_is_spare ||
	    (memory_map(memory, 0, memory->length, 0, mapping, &start, error) == 0 &&
	     mapping_populate(mapping, memory, progress, error) == 0 &&
	     lock(mapping, memory, 0, error) == 0))
		return 0;
	mapping_unmap(mapping, memory->page_size);
	return error_result(error);
}

int hole_detector_confirm(struct registration *registration, struct error *error)
{
	const struct memory *memory = &registration->region->memory;
	struct hole_detector *detector = registration->region->hole_detector;
	struct mapping *spare = &registration->mapping;
	uint64_t span = memory_span(memory, 0, memory->length);

	if (detector->mapping.pages)
		return check_range(registration, error);
	/* One from the reserve is longer than the region. */
	if (spare->size > span)
		munmap(spare->pages + span, spare->size - span);
	detector->mapping = (struct mapping){ spare->pages, span };
	*spare = (struct mapping){ 0 };
	return lock(&detector->mapping, memory, MLOCK_ONFAULT, error);
}

void hole_detector_end(struct registration *registration)
{
	struct region *region = registration->region;

	if (--region->hole_detector->pins == 0)
		mapping_unmap(&region->hole_detector->mapping, region->memory.page_size);
}
