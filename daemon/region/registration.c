#include "daemon/region/registration.h"

#include <inttypes.h>

#include "daemon/device/memlock.h"
#include "daemon/memory/deferred-unmap.h"
#include "daemon/memory/populate.h"
#include "daemon/memory/reserve.h"
#include "daemon/region/region.h"
#include "proto/alias.h"
#include "proto/text.h"

/* The kernel keeps up to this much for each page of each registration. */
#define TABLE_BYTES_PER_PAGE 16

int registration_check_device(const struct device *device, uint64_t length, uint32_t access,
			      struct error *error)
{
	const struct device_limits *limits = &device->limits;

	if (device_check_access(device, access & ~(uint32_t)IBV_ACCESS_RELAXED_ORDERING, error) < 0)
		return error_result(error);
	if (length > limits->max_region_length)
		return error_limit(
			error, RBK_E_DEVICE_LIMIT, "length", length, limits->max_region_length,
			"the length is %" PRIu64 " bytes, and the most that %s registers is %s",
			length, device->name, size_format(limits->max_region_length).text);
	return 0;
}

/*
 * siw takes an address in a request for one in the daemon, and reads short messages from there. A
 * key that pages on demand reaches whatever is mapped at its start, so that must be nothing else.
 */
static bool needs_fixed_mapping(const struct context *context, uint32_t access)
{
	return context->dev.device->ignores_iova || access & IBV_ACCESS_ON_DEMAND;
}

/*
 * Else the pins hold the pages: a mapping for each region would soon reach vm.max_map_count. On
 * iWARP the relay copies into regions.
 */
static bool stays_mapped(const struct context *context, uint32_t access)
{
	return context->dev.backend->mappings_per_mr || needs_fixed_mapping(context, access) ||
	       context->dev.device->transport == TRANSPORT_IWARP;
}

struct registration *registration_new(struct region *region, struct pd *pd, uint64_t offset,
				      uint64_t length, uint32_t access, struct error *error)
{
	struct context *context = pd->context;
	uint64_t span = memory_span(&region->memory, offset, length);
	uint64_t pinned = context->dev.device->verbs && !(access & IBV_ACCESS_ON_DEMAND) ? span : 0;

	if (registration_check_device(context->dev.device, length, access, error) < 0)
		return NULL;

	struct registration *registration = calloc(1, sizeof(*registration));
	if (!registration) {
		error_no_memory(error);
		return NULL;
	}
	if ((pinned &&
	     pin_open(&registration->pin, &region->memory, region->domain, &pinned, error) < 0) ||
	    charge_take(
		    &registration->charge, context->domain,
		    COST([RESOURCE_PINNED] = pinned,
			 [RESOURCE_QUEUE_MEMORY] = span / base_page_size() * TABLE_BYTES_PER_PAGE,
			 [RESOURCE_MAPPINGS] = stays_mapped(context, access)),
		    error) < 0) {
		pin_close(&registration->pin, &region->memory);
		free(registration);
		return NULL;
	}
	list_init(&registration->link);
	list_init(&registration->unheld_link);
	registration->region = region;
	registration->context = context;
	registration->pd = pd_ref(pd);
	registration->offset = offset;
	registration->length = length;
	registration->address = region_address(region) + offset;
	/* What is left out here can only be a hint. */
	registration->access = access & context->dev.device->limits.access;
	return registration;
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
	if (memlock_explain(result,
			    memory_span(&registration->region->memory, registration->offset,
					registration->length),
			    error) < 0)
		return error_result(error);
	return device_error(error, device, result, "register memory");
}

void registration_prepare_new(struct registration *registration)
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
				  !stays_mapped(registration->context, registration->access);
}

/* Gives the pages of its range. A client chooses an alias's address, so that must be harmless. */
static int map_fixed(struct registration *registration, struct mapping *part, struct error *error)
{
	const struct memory *memory = &registration->region->memory;
	uint64_t first = registration->address - registration->offset;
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
	registration->fixed = fixed_mapping_get(memory, first, error);
	*part = (struct mapping){
		(char *)(uintptr_t)round_down(registration->address, memory->page_size),
		memory_span(memory, registration->offset, registration->length),
	};
	return registration->fixed ? 0 : error_result(error);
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

int registration_pin(struct registration *registration, struct progress *progress,
		     struct error *error)
{
	const struct memory *memory = &registration->region->memory;
	struct dev_context *context = &registration->context->dev;
	bool keeps_mapping = stays_mapped(registration->context, registration->access);
	void *start;

	if (pin_begin(&registration->pin, memory, registration->offset, registration->length,
		      !registration->region->has_memory && !keeps_mapping, progress, error) < 0)
		return error_result(error);

	int result = map_pages(registration, &start, progress, error);
	if (result == 0) {
		result = context->backend->reg_mr(context, &registration->pd->dev, start,
						  registration->length, registration->address,
						  registration->access, &registration->mr);
		if (result < 0)
			result = explain_failure(registration, result, error);
	}
	registration->pinned = result == 0;
	if (result == 0)
		result = pin_confirm(&registration->pin, memory, registration->offset,
				     registration->length, &registration->mapping, error);
	if (!keeps_mapping && !registration->unmap_later)
		mapping_unmap(&registration->mapping, memory->page_size);
	return result;
}

/* Gives whether there was memory. */
static bool add_to_hash(struct registration *registration)
{
	uint64_t displacement =
		registration->address - registration->offset - region_address(registration->region);

	registration->hash_key = registration->mr.rkey ? registration->mr.rkey
						       : registration->generation ^ displacement;
	HASH_ADD(hh, registration->context->by_rkey, hash_key, sizeof(uint64_t), registration);
	return hash_added(registration);
}

static void remove_from_hash(struct registration *registration)
{
	if (hash_added(registration))
		HASH_DEL(registration->context->by_rkey, registration);
	registration->hh.tbl = NULL;
}

int registration_publish(struct registration *registration, struct error *error)
{
	if (registration->unmap_later && registration->mapping.pages)
		deferred_unmap(&registration->mapping);
	return add_to_hash(registration) ? 0 : error_no_memory(error);
}

struct registration *registration_find_described(struct context *context, uint32_t rkey,
						 uint64_t generation)
{
	uint64_t key = rkey ? rkey : generation;
	struct registration *registration;

	HASH_FIND(hh, context->by_rkey, &key, sizeof(key), registration);
	return registration;
}

struct registration *registration_find(struct context *context, uint32_t rkey)
{
	return registration_find_described(context, rkey, 0);
}

void registration_set_keys(struct registration *registration, const struct dev_mr *mr)
{
	bool is_same = mr->rkey == registration->mr.rkey;

	registration->mr = *mr;
	if (is_same)
		return;
	remove_from_hash(registration);
	add_to_hash(registration);
}

void registration_start_leaving(struct registration *registration)
{
	list_remove(&registration->unheld_link);
	registration->former_pd = pd_ref(registration->pd);
	registration->pd->leaving++;
}

void registration_finish_leaving(struct registration *registration, int result,
				 struct completion_counter *pending)
{
	struct pd *pd = registration->former_pd;

	if (!pd)
		return;
	registration->former_pd = NULL;
	pd->keeps_unheld |= result < 0;
	if (--pd->leaving == 0)
		calls_resume(&pd->waiters, NULL);
	pd_unref(pd, pending);
}

/* A second job, outside the region's serial queue. Whichever runs first deregisters. */
struct early_end {
	struct job job;
	pthread_mutex_t lock;
	struct registration *registration; /* NULL once it is deregistered */
	int result;
	struct completion_counter *pending;
	bool one_is_done;
};

static int deregister(struct registration *registration)
{
	struct dev_context *context = &registration->context->dev;

	return registration->pinned ? context->backend->dereg_mr(context, &registration->mr) : 0;
}

static void deregister_once(struct job *job)
{
	struct early_end *early = container_of(job, struct early_end, job);

	pthread_mutex_lock(&early->lock);
	if (early->registration)
		early->result = deregister(early->registration);
	early->registration = NULL;
	pthread_mutex_unlock(&early->lock);
}

static void one_is_done(struct job *job)
{
	struct early_end *early = container_of(job, struct early_end, job);

	if (early->one_is_done) {
		free(early);
		return;
	}
	early->one_is_done = true;
	counter_done_with(early->pending, early->result);
}

static void unpin(struct job *job)
{
	struct registration *registration = container_of(job, struct registration, job);

	if (registration->early)
		deregister_once(&registration->early->job);
	registration->result =
		registration->early ? registration->early->result : deregister(registration);
	mapping_unmap(&registration->mapping, registration->region->memory.page_size);
	fixed_mapping_put(registration->fixed);
	pin_end(&registration->pin, &registration->region->memory);
}

static void unpinned(struct job *job)
{
	struct registration *registration = container_of(job, struct registration, job);
	struct completion_counter *pending = registration->pending;
	int result = registration->result;

	/* Pages that the kernel still pins must not return to the quota with their region. */
	if (registration->result < 0)
		region_leave_charge(registration->region, registration->context);
	/* Its keys would reach the next region that is mapped at this address. */
	if (registration->result < 0 && registration->fixed)
		registration->region->block.order = 0;
	registration->pd->has_stuck_object |= result < 0;
	context_settle(registration->context, &registration->charge, registration->result,
		       "registration");
	registration_finish_leaving(registration, result, pending);
	pd_unref(registration->pd, pending);
	if (registration->early)
		one_is_done(&registration->early->job);
	free(registration);
	counter_done_with(pending, result);
}

static void destroy(struct registration *registration, struct early_end *early,
		    struct completion_counter *pending)
{
	record_drop(&registration->slot);
	pin_close(&registration->pin, &registration->region->memory);
	list_remove(&registration->link);
	remove_from_hash(registration);
	if (!list_empty(&registration->unheld_link))
		registration_start_leaving(registration);
	registration->pending = counter_add(pending);
	registration->early = early;
	job_submit(&registration->job, &registration->context->domain->destroy_queue,
		   &registration->region->serial_queue, unpin, unpinned);
}

void registration_destroy(struct registration *registration, struct completion_counter *pending)
{
	if (registration)
		destroy(registration, NULL, pending);
}

void registration_destroy_at_once(struct registration *registration,
				  struct completion_counter *pending)
{
	struct early_end *early = registration->region->busy ? malloc(sizeof(*early)) : NULL;

	if (!early) {
		destroy(registration, NULL, pending);
		return;
	}
	*early = (struct early_end){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .registration = registration,
				     .pending = counter_add(pending) };
	job_submit(&early->job, &registration->context->domain->destroy_queue, NULL,
		   deregister_once, one_is_done);
	destroy(registration, early, NULL);
}

void keys_to_wire(const struct registration *registration, Rbk__Keys *keys)
{
	rbk__keys__init(keys);
	keys->handle = registration->mr.handle;
	keys->lkey = registration->mr.lkey;
	keys->rkey = registration->mr.rkey;
}
