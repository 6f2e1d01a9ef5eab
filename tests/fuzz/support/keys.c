#include "tests/fuzz/support/keys.h"

#include <sanitizer/asan_interface.h>
#include <string.h>

#include "proto/access.h"
#include "tests/fuzz/support/fuzz.h"

#define WRITE IBV_ACCESS_LOCAL_WRITE
/* No QP is in the last PD, so its memory must not even be read. */
#define STRANGER (KEYS_PDS - 1)

static struct dev_context *device;

static struct region {
	unsigned int pd_number;
	uint32_t access;
	uint64_t address;
	uint64_t length;

	const struct dev_pd *pd; /* NULL once ended */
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
	const struct dev_pd *pd;
	struct dev_mw mw;
} windows[KEYS_OBJECTS - ARRAY_SIZE(regions)];

/* No two regions have a byte in common, so that a copy from one to another shows. */
static uint8_t first_byte(const struct region *region)
{
	return (uint8_t)(0xe0 + (region - regions));
}

static void make_region(struct region *region, const struct dev_pd *pd)
{
	region->pd = pd;
	region->bytes = malloc(region->length);
	region->permitted = calloc(region->length, sizeof(bool));
	memset(region->bytes, first_byte(region), region->length);
	if (region->pd_number == STRANGER)
		ASAN_POISON_MEMORY_REGION(region->bytes, region->length);
	require(device->backend->reg_mr(device, pd, region->bytes, region->length, region->address,
					region->access, &region->mr) == 0);
}

void keys_make(struct dev_context *of, const struct dev_pd pds[KEYS_PDS])
{
	device = of;
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		make_region(&regions[i], &pds[regions[i].pd_number]);
	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		const struct dev_pd *pd = &pds[i / 2];

		windows[i] = (struct window){
			pd, { .pd = pd, .type = i % 2 ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1 }
		};
		require(device->backend->alloc_mw(device, &windows[i].mw) == 0);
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

	if (!region->pd || region->pd_number == STRANGER ||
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

		if (window->pd)
			device->backend->dealloc_mw(device, &window->mw);
		window->pd = NULL;
		return;
	}

	struct region *region = &regions[object];
	if (!region->pd)
		return;
	device->backend->dereg_mr(device, &region->mr);
	check_region(region);
	free(region->bytes);
	free(region->permitted);
	region->pd = NULL;
}

/* Of an SGE that runs past its region, a message may use the part that fits. */
static void permit(const struct dev_pd *pd, struct ibv_sge range, uint32_t access, bool must_fit)
{
	for (struct region *region = regions; region < regions + ARRAY_SIZE(regions); region++) {
		uint64_t offset = range.addr - region->address;

		if (region->pd == pd && region->mr.lkey == range.lkey &&
		    (region->access & access) == access && offset < region->length &&
		    (!must_fit || range.length <= region->length - offset))
			memset(region->permitted + offset, true,
			       MIN(range.length, region->length - offset));
	}
}

static void permit_list(const struct dev_pd *pd, const struct ibv_sge *sges, uint32_t count,
			uint32_t max_sge)
{
	for (uint32_t i = 0; count <= max_sge && i < count; i++)
		permit(pd, sges[i], WRITE, false);
}

void keys_note_send(const struct ring_send *entry, uint32_t max_sge, const struct dev_pd *own,
		    const struct dev_pd *peer)
{
	bool is_inline = entry->flags & IBV_SEND_INLINE;
	struct ibv_sge remote = { entry->remote_addr, is_inline ? entry->count : 0, entry->rkey };

	switch (entry->opcode) {
	case IBV_WR_ATOMIC_WRITE:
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

void keys_note_receive(const struct ring_recv *entry, uint32_t max_sge, const struct dev_pd *own)
{
	permit_list(own, entry->sges, entry->count, max_sge);
}

static const struct region *find_region(uint32_t key)
{
	for (const struct region *region = regions; region < regions + ARRAY_SIZE(regions);
	     region++)
		if (region->pd && region->mr.lkey == key)
			return region;
	return NULL;
}

bool keys_is_live(uint32_t key)
{
	return find_region(key);
}

void keys_check_grant(const struct dev_grant *grant, const struct dev_pd *pd)
{
	const struct region *region = find_region(grant->key);

	require(region && region->pd == pd && !(grant->access & ~region->access));
	require(grant->address == region->address && grant->length == region->length);
}
