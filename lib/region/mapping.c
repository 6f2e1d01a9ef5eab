#include "lib/region/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/alias.h"
#include "proto/containers.h"
#include "proto/text.h"

/* Whole pages of a file, and where they belong. */
struct extent {
	uint64_t filesystem;
	uint64_t inode;
	uint64_t offset;
	uint64_t address;
	uint64_t size;
	uint64_t protection; /* as wide as the rest, since a key can have no padding */
};

struct mapping {
	struct extent extent;
	pid_t daemon;
	char *start; /* NULL once displaced */
	bool shared; /* at its own address, and in the table */
	unsigned int holds;
	unsigned int releases;	     /* that are under way */
	struct mapping *prev, *next; /* in `releasing`, while there are any */
	UT_hash_handle hh;
};

pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *table;
static struct mapping *releasing;

/* Multiplying by 2^64 over the golden ratio spreads aligned addresses over the high bits. */
static unsigned int hash(const struct extent *extent)
{
	return (unsigned int)((extent->address ^ extent->inode) * 0x9e3779b97f4a7c15ULL >> 32);
}

static int measure(const Rbk__Region *region, int fd, struct extent *extent, struct error *error)
{
	uint64_t page = region->page_size;
	struct stat file;

	if (fstat(fd, &file) < 0)
		return error_system(error, errno, "examine a region's memfd");
	if (page < base_page_size() || page > 16 * GIB || page & (page - 1) ||
	    region->offset % page != region->address % page)
		return reply_malformed(error, "has a region that is not aligned to its pages");
	/* Touching a page past the end of the file would be fatal. */
	if (!S_ISREG(file.st_mode) || !region->length || region->offset > (uint64_t)file.st_size ||
	    region->length > (uint64_t)file.st_size - region->offset)
		return reply_malformed(error, "has a region that does not lie inside its file");

	*extent = (struct extent){
		.filesystem = file.st_dev,
		.inode = file.st_ino,
		.offset = round_down(region->offset, page),
		.address = round_down(region->address, page),
		.size = round_up(region->offset % page + region->length, page),
		.protection = region->read_only ? PROT_READ : PROT_READ | PROT_WRITE,
	};
	return extent->size == (size_t)extent->size ? 0 : error_no_memory(error);
}

static void unmap(struct mapping *mapping)
{
	if (mapping->shared)
		HASH_DEL(table, mapping);
	if (mapping->start)
		munmap(mapping->start, mapping->extent.size);
	mapping->shared = false;
	mapping->start = NULL;
}

/* A daemon that gives out an address again has let go of what was there. */
static void displace_released(const struct extent *wanted, pid_t daemon)
{
	for (struct mapping *old = releasing; old; old = old->next)
		if (old->shared && old->daemon == daemon && old->releases == old->holds &&
		    old->extent.address < wanted->address + wanted->size &&
		    wanted->address < old->extent.address + old->extent.size)
			unmap(old);
}

static void *map_pages(const struct extent *extent, uint64_t address, int fd)
{
	/* Only a hint: sanitizers abort on a fixed address outside the ranges that they allow. */
	void *hint = (void *)(uintptr_t)address;
	void *start = mmap(hint, extent->size, (int)extent->protection, MAP_SHARED, fd,
			   (off_t)extent->offset);

	/* Before 6.7, Linux refuses to share a write-sealed memfd even for reading. */
	if (start == MAP_FAILED && errno == EPERM && extent->protection == PROT_READ)
		return mmap(hint, extent->size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, fd,
			    (off_t)extent->offset);
	return start;
}

static void *map_anywhere(const struct extent *extent, uint64_t page_size, int fd)
{
	const struct alias_range ranges[] = { alias_range(), SPARE_ALIAS_RANGE };
	uint64_t wanted = extent->address;
	void *start = map_pages(extent, wanted, fd);

	for (size_t i = 0;
	     i < ARRAY_SIZE(ranges) && start != MAP_FAILED && (uintptr_t)start != wanted; i++) {
		munmap(start, extent->size);
		wanted = alias_choose(ranges[i], extent->size, page_size);
		start = map_pages(extent, wanted, fd);
	}
	return start;
}

static int map_error(struct error *error, int errnum, uint64_t size, uint64_t page_size)
{
	if (errnum == ENOMEM && page_size > base_page_size())
		return error_limit(error, RBK_E_HUGE_PAGES, "page_size", page_size, 0,
				   "a region of %s cannot be mapped with huge pages of %s",
				   size_format(size).text, size_format(page_size).text);
	return error_system(error, errnum, "map a region of %s%s", size_format(size).text,
			    errnum == ENOMEM ? " (see ulimit -v and vm.max_map_count)" : "");
}

static struct mapping *map(const struct extent *extent, uint64_t page_size, int fd, pid_t daemon,
			   struct error *error)
{
	struct mapping *mapping = calloc(1, sizeof(*mapping));

	if (!mapping) {
		error_no_memory(error);
		return NULL;
	}
	displace_released(extent, daemon);
	mapping->start = map_anywhere(extent, page_size, fd);
	if (mapping->start == MAP_FAILED) {
		map_error(error, errno, extent->size, page_size);
		free(mapping);
		return NULL;
	}
	mapping->extent = *extent;
	mapping->daemon = daemon;
	if ((uintptr_t)mapping->start == extent->address) {
		HASH_ADD_BYHASHVALUE(hh, table, extent, sizeof(*extent), hash(extent), mapping);
		mapping->shared = mapping->hh.tbl;
	}
	return mapping;
}

struct mapping *mapping_get(const Rbk__Region *region, int fd, pid_t daemon, void **address,
			    struct error *error)
{
	struct extent extent = { 0 };
	struct mapping *mapping;

	if (measure(region, fd, &extent, error) < 0)
		return NULL;
	pthread_mutex_lock(&mappings_lock);
	HASH_FIND_BYHASHVALUE(hh, table, &extent, sizeof(extent), hash(&extent), mapping);
	if (!mapping)
		mapping = map(&extent, region->page_size, fd, daemon, error);
	if (mapping) {
		mapping->holds++;
		*address = mapping->start + (region->address - extent.address);
	}
	pthread_mutex_unlock(&mappings_lock);
	return mapping;
}

struct mapping *mapping_hold(struct mapping *mapping)
{
	pthread_mutex_lock(&mappings_lock);
	mapping->holds++;
	pthread_mutex_unlock(&mappings_lock);
	return mapping;
}

static void drop_hold(struct mapping *mapping)
{
	if (--mapping->holds)
		return;
	unmap(mapping);
	free(mapping);
}

void mapping_put(struct mapping *mapping)
{
	if (!mapping)
		return;
	pthread_mutex_lock(&mappings_lock);
	drop_hold(mapping);
	pthread_mutex_unlock(&mappings_lock);
}

void mapping_begin_release(struct mapping *mapping)
{
	pthread_mutex_lock(&mappings_lock);
	if (mapping->releases++ == 0)
		DL_APPEND(releasing, mapping);
	pthread_mutex_unlock(&mappings_lock);
}

void mapping_end_release(struct mapping *mapping, bool released)
{
	pthread_mutex_lock(&mappings_lock);
	if (--mapping->releases == 0)
		DL_DELETE(releasing, mapping);
	if (released)
		drop_hold(mapping);
	pthread_mutex_unlock(&mappings_lock);
}

void mappings_forget_releases(void)
{
	for (; releasing; releasing = releasing->next)
		releasing->releases = 0;
}
