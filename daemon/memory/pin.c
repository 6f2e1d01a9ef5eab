#include "daemon/memory/pin.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/device/memlock.h"
#include "daemon/memory/populate.h"
#include "daemon/tenant/quota.h"

#define PAGEMAP "/proc/self/pagemap"
/* Present, or being migrated, which a pinned page comes back from. */
#define PAGEMAP_MAPPED (3ULL << 62)
#define PAGEMAP_BATCH 512
#define LARGE_REGION (2 * MIB)

struct witness {
	struct mapping mapping; /* empty while nothing that this daemon made pins the pages */
	struct charge charge;
	unsigned int pins;
};

static uint64_t witness_count;

/* Half of the mappings stay for queues, and small regions leave some for large ones. */
static bool can_have_witness(const struct memory *memory, const struct domain *owner)
{
	uint64_t share = owner->policy.limit[RESOURCE_MAPPINGS] / 2;

	/* Each registration of frozen memory pins a private copy. */
	return !memory->frozen &&
	       owner->witness_count < (memory->length < LARGE_REGION ? share / 2 : share) &&
	       witness_count < host_policy.limit[RESOURCE_MAPPINGS] / 2 &&
	       access(PAGEMAP, R_OK) == 0;
}

static int add_witness(struct memory *memory, struct domain *owner)
{
	struct witness *witness = calloc(1, sizeof(*witness));
	struct error unused;

	if (!witness)
		return -ENOMEM;
	if (charge_take(&witness->charge, owner, COST([RESOURCE_MAPPINGS] = 1), &unused) < 0) {
		free(witness);
		return 0;
	}
	owner->witness_count++;
	witness_count++;
	memory->witness = witness;
	return 0;
}

void witness_free(struct witness *witness)
{
	if (!witness)
		return;
	witness->charge.domain->witness_count--;
	witness_count--;
	charge_refund(&witness->charge);
	free(witness);
}

int pin_open(struct pin *pin, struct memory *memory, struct domain *owner, uint64_t *bytes,
	     struct error *error)
{
	if (memory->has_sole_pin)
		return 0;
	if (!memory->witness && can_have_witness(memory, owner) && add_witness(memory, owner) < 0)
		return error_no_memory(error);
	pin->witness = memory->witness;
	pin->is_sole = memory->has_sole_pin = !memory->witness;
	*bytes = 0;
	return 0;
}

void pin_close(struct pin *pin, struct memory *memory)
{
	if (pin->is_sole)
		memory->has_sole_pin = false;
}

void pin_inherit(struct pin *pin)
{
	pin->has_begun = pin->witness != NULL;
	if (pin->has_begun)
		pin->witness->pins++;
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

static int check_range(const struct witness *witness, const struct memory *memory, uint64_t offset,
		       uint64_t length, struct error *error)
{
	CLEANUP(close_fd) int pagemap = open(PAGEMAP, O_RDONLY | O_CLOEXEC);
	uint64_t page = memory->page_size;
	uint64_t at = (uintptr_t)witness->mapping.pages +
		      round_down(memory->offset % page + offset, page);
	uint64_t end = at + memory_span(memory, offset, length);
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

void pin_prepare_mapping(const struct mapping *mapping)
{
	/* Under a limit, it would take the room of a region's. If this fails, lock() tries again.
	 */
	if (memlock_limit() == UINT64_MAX)
		mlock2(mapping->pages, mapping->size, MLOCK_ONFAULT);
}

static int map_witness(struct witness *witness, const struct memory *memory,
		       struct progress *progress, struct error *error)
{
	struct mapping *mapping = &witness->mapping;
	void *start;

	if (memory_map(memory, 0, memory->length, 0, mapping, &start, error) == 0 &&
	    mapping_populate(mapping, memory, progress, error) == 0 &&
	    lock(mapping, memory, 0, error) == 0)
		return 0;
	mapping_unmap(mapping, memory->page_size);
	return error_result(error);
}

int pin_begin(struct pin *pin, const struct memory *memory, uint64_t offset, uint64_t length,
	      bool hands_over, struct progress *progress, struct error *error)
{
	struct witness *witness = pin->witness;

	if (!witness)
		return 0;
	pin->has_begun = true;
	if (witness->pins++ && has_open_hole(memory))
		return refuse_hole(error);
	if (witness->mapping.pages)
		return check_range(witness, memory, offset, length, error);
	/* Pinning through the witness would fill any hole that a client punched meanwhile. */
	return hands_over ? 0 : map_witness(witness, memory, progress, error);
}

int pin_confirm(struct pin *pin, const struct memory *memory, uint64_t offset, uint64_t length,
		struct mapping *mapping, struct error *error)
{
	struct witness *witness = pin->witness;
	uint64_t span = memory_span(memory, 0, memory->length);

	if (!witness)
		return 0;
	if (witness->mapping.pages)
		return check_range(witness, memory, offset, length, error);
	/* One from the reserve is longer than the region. */
	if (mapping->size > span)
		munmap(mapping->pages + span, mapping->size - span);
	witness->mapping = (struct mapping){ mapping->pages, span };
	*mapping = (struct mapping){ 0 };
	return lock(&witness->mapping, memory, MLOCK_ONFAULT, error);
}

void pin_end(struct pin *pin, const struct memory *memory)
{
	if (pin->has_begun && --pin->witness->pins == 0)
		mapping_unmap(&pin->witness->mapping, memory->page_size);
	pin->has_begun = false;
}
