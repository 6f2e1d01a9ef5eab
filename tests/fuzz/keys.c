#include "tests/fuzz/keys.h"

#include <sanitizer/asan_interface.h>
#include <string.h>

#include "proto/access.h"
#include "tests/fuzz/fuzz.h"

#define WRITE IBV_ACCESS_LOCAL_WRITE
/* No QP is in the last domain, so its memory must not even be read. */
#define STRANGER (KEYS_DOMAINS - 1)

static struct region {
	unsigned int domain;
	uint32_t access;
	uint64_t address;
	uint64_t length;

	struct dev_context *context; /* NULL once ended */
	struct dev_mr mr;
	uint8_t *bytes;
	bool *permitted;
} regions[] = {
	/* Long enough for a request with all its SGEs to take two turns. */
	{ 0, ACCESS_RIGHTS, .length = 40 * KIB },
	{ 0, WRITE, .length = 600 },
	{ 0, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND, .length = 600 },
	{ 0, WRITE | IBV_ACCESS_MW_BIND, 8, .length = 600 },
	{ 0, WRITE | IBV_ACCESS_REMOTE_WRITE, UINT64_MAX - 600, .length = 600 },
	{ 1, WRITE | ACCESS_REMOTE_WRITING, .length = 600 },
	{ 1, WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND, .length = 28 },
	{ STRANGER, ACCESS_RIGHTS, .length = 600 },
};

static struct window {
	struct dev_context *context;
	struct dev_mw mw;
} windows[KEYS_OBJECTS - ARRAY_SIZE(regions)];

/* No two regions have a byte in common, so that a copy from one to another shows. */
static uint8_t first_byte(const struct region *region)
{
	return (uint8_t)(0xe0 + (region - regions));
}

static void make_region(struct region *region, struct dev_context *context)
{
	region->context = context;
	region->bytes = malloc(region->length);
	region->permitted = calloc(region->length, sizeof(bool));
	memset(region->bytes, first_byte(region), region->length);
	if (region->domain == STRANGER)
		ASAN_POISON_MEMORY_REGION(region->bytes, region->length);
	require(context->backend->reg_mr(context, region->bytes, region->length, region->address,
					 region->access, &region->mr) == 0);
}

void keys_make(struct dev_context contexts[KEYS_DOMAINS])
{
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		make_region(&regions[i], &contexts[regions[i].domain]);
	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		struct dev_context *context = &contexts[i / 2];

		windows[i] = (struct window){ context,
					      { .type = i % 2 ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1 } };
		require(context->backend->alloc_mw(context, &windows[i].mw) == 0);
	}
}

uint32_t keys_translate(uint32_t number)
{
	size_t half_window = number - ARRAY_SIZE(regions);

	if (number < ARRAY_SIZE(regions))
		return regions[number].mr.lkey;
	if (half_window < 2 * ARRAY_SIZE(windows))
		return windows[half_window / 2].mw.rkey ^ number % 2;
	return number;
}

static void check_region(const struct region *region)
{
	uint8_t untouched = first_byte(region);

	if (!region->context || region->domain == STRANGER ||
	    (*region->bytes == untouched &&
	     memcmp(region->bytes, region->bytes + 1, region->length - 1) == 0))
		return;
	for (uint64_t at = 0; at < region->length; at++)
		if (region->bytes[at] != untouched && !region->permitted[at])
			fail("byte %ju of region %td has changed", (uintmax_t)at, region - regions);
}

void keys_end(unsigned int object)
{
	if (object >= ARRAY_SIZE(regions)) {
		struct window *window = &windows[object - ARRAY_SIZE(regions)];

		if (window->context)
			window->context->backend->dealloc_mw(window->context, &window->mw);
		window->context = NULL;
		return;
	}

	struct region *region = &regions[object];
	if (!region->context)
		return;
	region->context->backend->dereg_mr(region->context, &region->mr);
	check_region(region);
	free(region->bytes);
	free(region->permitted);
	region->context = NULL;
}

/* Of an SGE that runs past its region, a message may use the part that fits. */
static void permit(const struct dev_context *context, struct ibv_sge range, uint32_t access,
		   bool must_fit)
{
	for (struct region *region = regions; region < regions + ARRAY_SIZE(regions); region++) {
		uint64_t offset = range.addr - region->address;

		if (region->context == context && region->mr.lkey == range.lkey &&
		    (region->access & access) == access && offset < region->length &&
		    (!must_fit || range.length <= region->length - offset))
			memset(region->permitted + offset, true,
			       MIN(range.length, region->length - offset));
	}
}

static void permit_list(const struct dev_context *context, const struct ibv_sge *sges,
			uint32_t count, uint32_t max_sge)
{
	for (uint32_t i = 0; count <= max_sge && i < count; i++)
		permit(context, sges[i], WRITE, false);
}

void keys_note_send(const struct ring_send *entry, uint32_t max_sge, const struct dev_context *own,
		    const struct dev_context *peer)
{
	bool is_inline = entry->flags & IBV_SEND_INLINE;
	struct ibv_sge remote = { entry->remote_addr, is_inline ? entry->count : 0, entry->rkey };

	switch (entry->opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		for (uint32_t i = 0; !is_inline && i < MIN(entry->count, max_sge); i++)
			remote.length += entry->sges[i].length;
		permit(peer, remote, IBV_ACCESS_REMOTE_WRITE, true);
		break;
	case IBV_WR_RDMA_READ:
		permit_list(own, entry->sges, entry->count, max_sge);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		remote.length = sizeof(uint64_t);
		permit(peer, remote, IBV_ACCESS_REMOTE_ATOMIC, true);
		permit_list(own, entry->atomic.sges, entry->count, max_sge);
		break;
	case IBV_WR_BIND_MW:
		/* Whatever a writable window is ever bound to counts as open from then on. */
		remote.length = (uint32_t)MIN(entry->bind.length, UINT32_MAX);
		remote.lkey = entry->bind.lkey;
		if (entry->bind.access & ACCESS_REMOTE_WRITING)
			permit(own, remote, WRITE | IBV_ACCESS_MW_BIND, true);
		break;
	default:
		break;
	}
}

void keys_note_receive(const struct ring_recv *entry, uint32_t max_sge,
		       const struct dev_context *own)
{
	permit_list(own, entry->sges, entry->count, max_sge);
}
