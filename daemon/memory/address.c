/* A buddy allocator over a few ranges of addresses, which are used in order of preference. */
#include "daemon/memory/address.h"

#include <sys/auxv.h>

#include "daemon/base/hash.h"
#include "daemon/base/list.h"

#define ORDERS 64
#define RANGES_MAX 2

struct free_block {
	uint64_t start;
	unsigned int order;
	struct list link;
	UT_hash_handle hh;
};

struct range {
	struct address_block whole;
	struct list free[ORDERS];
	struct free_block *by_start;
};

static struct range ranges[RANGES_MAX];
static size_t range_count;

static int add_free(struct range *range, uint64_t start, unsigned int order)
{
	struct free_block *block = calloc(1, sizeof(*block));

	if (!block)
		return -ENOMEM;
	block->start = start;
	block->order = order;
	HASH_ADD(hh, range->by_start, start, sizeof(block->start), block);
	if (!hash_added(block)) {
		free(block);
		return -ENOMEM;
	}
	list_append(&range->free[order], &block->link);
	return 0;
}

static void remove_free(struct range *range, struct free_block *block)
{
	list_remove(&block->link);
	HASH_DEL(range->by_start, block); /* NOLINT(clang-analyzer-core.NullDereference) */
	free(block);
}

static int add_range(uint64_t start, unsigned int order)
{
	struct range *range = &ranges[range_count];

	range->whole = (struct address_block){ start, order };
	for (int i = 0; i < ORDERS; i++)
		list_init(&range->free[i]);
	if (add_free(range, start, order) < 0)
		return -ENOMEM;
	range_count++;
	return 0;
}

static int lay_out(void)
{
	/* The kernel puts these bytes on the first stack, at the top of the address space. */
	unsigned int bits = 64 - (unsigned int)__builtin_clzll(getauxval(AT_RANDOM));

	if (bits < 47)
		return range_count ? 0 : add_range(1ULL << (bits - 2), bits - 3);
	/*
	 * The 256 GiB just below where x86-64 loads programs is the one large range that both
	 * AddressSanitizer and ThreadSanitizer leave to a program. The 32 TiB after it suit the
	 * first.
	 */
	if (range_count == 0 && add_range(0x550000000000, 38) < 0)
		return -ENOMEM;
	return range_count == 1 ? add_range(0x200000000000, 45) : 0;
}

static struct free_block *smallest_fit(struct range *range, unsigned int order)
{
	while (order < ORDERS && list_empty(&range->free[order]))
		order++;
	return order < ORDERS ? container_of(range->free[order].next, struct free_block, link)
			      : NULL;
}

/* Takes `wanted` out of a free block that holds it, and frees the halves around it. */
static int carve(struct range *range, struct free_block *block, const struct address_block *wanted,
		 struct address_block *result)
{
	*result = (struct address_block){ block->start, block->order };
	remove_free(range, block);
	while (result->order > wanted->order) {
		uint64_t half = 1ULL << (result->order - 1);

		if (add_free(range, result->start + (wanted->start & half ? 0 : half),
			     result->order - 1) < 0)
			return -ENOMEM;
		*result = (struct address_block){ result->start + (wanted->start & half),
						  result->order - 1 };
	}
	return 0;
}

int address_allocate(uint64_t size, struct address_block *result)
{
	unsigned int order = 1;

	if (lay_out() < 0)
		return -ENOMEM;
	/* Strictly larger, so that running off a region's end faults and misses the next. */
	while (order < ORDERS && 1ULL << order <= size)
		order++;

	for (struct range *range = ranges; range < ranges + range_count; range++) {
		struct free_block *block = smallest_fit(range, order);

		if (!block)
			continue;
		return carve(range, block, &(struct address_block){ block->start, order }, result);
	}
	return -ENOSPC;
}

static struct range *range_of(uint64_t start)
{
	for (struct range *range = ranges; range < ranges + range_count; range++)
		if (start >> range->whole.order == range->whole.start >> range->whole.order)
			return range;
	return NULL;
}

int address_claim(const struct address_block *wanted, struct address_block *result)
{
	if (lay_out() < 0)
		return -ENOMEM;

	struct range *range = range_of(wanted->start);
	for (unsigned int order = wanted->order; range && order <= range->whole.order; order++) {
		uint64_t start = round_down(wanted->start, 1ULL << order);
		struct free_block *block;

		HASH_FIND(hh, range->by_start, &start, sizeof(start), block);
		if (block && block->order == order)
			return carve(range, block, wanted, result);
	}
	return -ENOSPC;
}

int address_free(struct address_block *block)
{
	struct range *range = block->order ? range_of(block->start) : NULL;

	while (range && block->order < range->whole.order) {
		uint64_t start = block->start ^ (1ULL << block->order);
		struct free_block *buddy;

		HASH_FIND(hh, range->by_start, &start, sizeof(start), buddy);
		if (!buddy || buddy->order != block->order)
			break;
		remove_free(range, buddy);
		*block = (struct address_block){ MIN(start, block->start), block->order + 1 };
	}
	if (range && add_free(range, block->start, block->order) < 0)
		return -ENOMEM;
	*block = (struct address_block){ 0 };
	return 0;
}

void addresses_reset(void)
{
	for (; range_count; range_count--) {
		struct range *range = &ranges[range_count - 1];

		for (int order = 0; order < ORDERS; order++)
			list_for_each(struct free_block, block, &range->free[order], link)
				remove_free(range, block);
	}
}
