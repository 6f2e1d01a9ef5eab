#include "daemon/region/pin.h"

#include "daemon/device/memlock.h"
#include "daemon/memory/fixed-mapping.h"
#include "daemon/memory/populate.h"
#include "daemon/memory/reserve.h"
#include "daemon/region/hole-detector.h"
#include "daemon/region/spent-keys.h"
#include "proto/access.h"
#include "proto/alias.h"

/*
 * siw takes an address in a request for one in the daemon, and reads short messages from there. A
 * key that pages on demand reaches whatever is mapped at its start, so that must be nothing else.
 */
static bool needs_fixed_mapping(const struct context *context, uint32_t access)
{
	return context->dev.device->ignores_iova || access & IBV_ACCESS_ON_DEMAND;
}

/*
 * Most do not, since a mapping for each region would soon reach vm.max_map_count. On iWARP the
 * relay copies into regions.
 */
bool pin_keeps_mapping(const struct context *context, uint32_t access)
{
	return context->dev.backend->mappings_per_mr || needs_fixed_mapping(context, access) ||
	       context->dev.device->transport == TRANSPORT_IWARP;
}

static int explain_failure(const struct registration *registration, int result, struct error *error)
{
	const struct device *device = registration->context->dev.device;

	if (result == -EFAULT && registration->region->memory.read_only)
		return error_set(
			error, RBK_E_READ_ONLY, "fd",
			"this kernel pins only pages that it could write, and the memfd is "
			"read-only here; "
			"pass a writable fd, seal it with F_SEAL_WRITE, or use Linux 6.2 or later");
	if (memlock_explain(result, registration_span(registration), error) < 0)
		return error_result(error);
	return device_error(error, device, result, "register memory");
}

void pin_prepare_first(struct registration *registration)
{
	struct memory *memory = &registration->region->memory;

	if (registration->access & IBV_ACCESS_ON_DEMAND)
		return;

	bool is_slow_to_unmap =
		reserve_take(memory, &registration->mapping) ||
		(memory->length >= POPULATE_PARALLEL_MIN && !memory_is_huge(memory));
	/* Beside a fixed mapping, the reserve's is of no use. */
	registration->unmap_later =
		needs_fixed_mapping(registration->context, registration->access)
			? registration->mapping.pages != NULL
			: is_slow_to_unmap &&
				  !pin_keeps_mapping(registration->context, registration->access);
}

/* Gives the pages of its range. A client chooses an alias's address, so that must be harmless. */
static int map_fixed(struct registration *registration, struct mapping *part, struct error *error)
{
	struct memory *memory = &registration->region->memory;
	uint64_t first = registration_base(registration);
	uint64_t start = round_down(first, memory->page_size);
	uint64_t span = memory_span(memory, 0, memory->length);
	struct alias_range usual = alias_range();

	if (first != region_address(registration->region) &&
	    !alias_range_holds(usual, start, span) &&
	    !alias_range_holds(SPARE_ALIAS_RANGE, start, span))
		return error_limit(error, RBK_E_ADDRESS_TAKEN, "address", first, 0,
				   "the region's own address is taken in the client, and %s cannot "
				   "have it at %#" PRIx64 "; map it between %#" PRIx64
				   " and %#" PRIx64,
				   registration->context->dev.device->name, first, usual.start,
				   usual.start + usual.size);
	registration->has_fixed_mapping = fixed_mapping_get(memory, first, error) == 0;
	*part = (struct mapping){
		(char *)(uintptr_t)round_down(registration->address, memory->page_size),
		registration_span(registration),
	};
	return registration->has_fixed_mapping ? 0 : error_result(error);
}

static int map_pages(struct registration *registration, void **start, struct progress *progress,
		     struct error *error)
{
	const struct memory *memory = &registration->region->memory;
	struct mapping part;
	int result;

	if (needs_fixed_mapping(registration->context, registration->access)) {
		*start = (void *)(uintptr_t)registration->address;
		result = map_fixed(registration, &part, error);
	} else if (registration->mapping.pages) {
		/* One from the reserve comes mapped and populated. */
		*start = registration->mapping.pages;
		return 0;
	} else {
		result = memory_map(memory, registration->offset, registration->length, 0,
				    &registration->mapping, start, error);
		part = registration->mapping;
	}
	if (result < 0 || registration->access & IBV_ACCESS_ON_DEMAND)
		return result;
	return mapping_populate(&part, memory, progress, error);
}

/* `start` is where the pages are mapped, unless they are a dma-buf's. */
static int register_once(const struct registration *registration, void *start, uint32_t access,
			 struct dev_mr *mr)
{
	const struct memory *memory = &registration->region->memory;
	struct dev_context *context = &registration->context->dev;
	const struct dev_pd *pd = &registration->pd->dev;

	if (!memory->is_dmabuf)
		return context->backend->reg_mr(context, pd, start, registration->length,
						registration->address, access, mr);

	struct dev_dmabuf range = { memory->fd, memory->offset + registration->offset,
				    registration->length, registration->address };
	return context->backend->reg_dmabuf(context, pd, &range, access, mr);
}

/*
 * A peer that has lost access must not get it back with its old key. So while the device hands out
 * spent keys, they are held by MRs that no peer can use. Those cover the same range, since the
 * device has a stack of keys for each size.
 */
static int register_unspent(struct registration *registration, void *start)
{
	struct dev_context *context = &registration->context->dev;
	struct dev_mr *mr = &registration->mr;
	struct dev_mr held[SPENT_KEYS_MAX];
	bool probes = spent_keys_may_return(registration);
	size_t count = 0;
	int result;

	for (;;) {
		uint32_t withheld = probes ? ACCESS_REMOTE : 0;

		result = register_once(registration, start, registration->access & ~withheld, mr);
		if (result < 0)
			break;
		if (count < SPENT_KEYS_MAX && spent_keys_have(registration, mr->lkey)) {
			held[count++] = *mr;
			continue;
		}
		if (!probes || (result = context->backend->dereg_mr(context, mr)) < 0)
			break;
		probes = false;
	}
	while (count)
		context->backend->dereg_mr(context, &held[--count]);
	return result;
}

static int pin_dmabuf(struct registration *registration, struct error *error)
{
	struct dev_context *context = &registration->context->dev;

	if (registration->region->memory.fd < 0)
		return memory_refuse_lost(error);

	int result = register_unspent(registration, NULL);
	registration->pinned = result == 0;
	return result < 0 ? device_error(error, context->device, result, "register the dma-buf")
			  : 0;
}

int pin_pages(struct registration *registration, struct progress *progress, struct error *error)
{
	struct memory *memory = &registration->region->memory;
	bool keeps_mapping = pin_keeps_mapping(registration->context, registration->access);
	bool is_first = !registration->region->has_memory;
	void *start;

	if (memory->is_dmabuf)
		return pin_dmabuf(registration, error);
	if (is_first && ((memory->fd < 0 && memory_create(memory, error) < 0) ||
			 memory_seal(memory, error) < 0))
		return error_result(error);
	if (registration->detects_holes &&
	    hole_detector_begin(registration, is_first && !keeps_mapping, progress, error) < 0)
		return error_result(error);

	int result = map_pages(registration, &start, progress, error);
	if (result == 0) {
		result = register_unspent(registration, start);
		if (result < 0)
			result = explain_failure(registration, result, error);
	}
	registration->pinned = result == 0;
	if (result == 0 && registration->detects_holes)
		result = hole_detector_confirm(registration, error);
	if (!keeps_mapping && !registration->unmap_later)
		mapping_unmap(&registration->mapping, memory->page_size);
	return result;
}

void pin_release(struct registration *registration)
{
	mapping_unmap(&registration->mapping, registration->region->memory.page_size);
	if (registration->has_fixed_mapping)
		fixed_mapping_put(&registration->region->memory, registration_base(registration));
	if (registration->counts_as_pin)
		hole_detector_end(registration);
}
