#include "daemon/broker/registration.h"

#include <inttypes.h>

#include "daemon/broker/region.h"
#include "proto/text.h"

/* The kernel keeps up to this much for each page of each registration. */
#define TABLE_BYTES_PER_PAGE 16

int registration_check_device(const struct device *device, uint64_t length, uint32_t access,
			      struct error *error)
{
	const struct device_limits *limits = &device->limits;

	if (device_check_access(device, access, error) < 0)
		return error_result(error);
	if (length > limits->max_region_length)
		return error_limit(
			error, RBK_E_DEVICE_LIMIT, "length", length, limits->max_region_length,
			"the length is %" PRIu64 " bytes, and the most that %s registers is %s",
			length, device->name, size_format(limits->max_region_length).text);
	return 0;
}

struct registration *registration_new(struct region *region, struct context *context,
				      uint64_t offset, uint64_t length, uint32_t access,
				      struct error *error)
{
	uint64_t pages = memory_span(&region->memory, offset, length) / base_page_size();

	if (registration_check_device(context->dev.device, length, access, error) < 0)
		return NULL;

	struct registration *registration = calloc(1, sizeof(*registration));
	if (!registration) {
		error_no_memory(error);
		return NULL;
	}
	if (charge_take(&registration->charge, context->domain,
			COST([RESOURCE_QUEUE_MEMORY] = pages * TABLE_BYTES_PER_PAGE), error) < 0) {
		free(registration);
		return NULL;
	}
	list_init(&registration->link);
	registration->region = region;
	registration->context = context_ref(context);
	registration->offset = offset;
	registration->length = length;
	registration->address = region_address(region) + offset;
	registration->access = access;
	return registration;
}

int registration_pin(struct registration *registration, const atomic_bool *cancelled,
		     struct error *error)
{
	const struct memory *memory = &registration->region->memory;
	struct dev_context *context = &registration->context->dev;
	struct mapping mapping;
	void *start;
	int result = memory_map(memory, registration->offset, registration->length,
				registration->address, &mapping, &start, error);

	if (result < 0)
		return result;
	result = mapping_populate(&mapping, memory, cancelled, error);
	if (result == 0) {
		result = context->backend->reg_mr(context, start, registration->length,
						  registration->address, registration->access,
						  &registration->mr);
		if (result < 0)
			result = device_error(error, context->device, result, "register memory");
	}
	registration->pinned = result == 0;
	/* The pins hold the pages; a mapping for each region would soon reach vm.max_map_count. */
	mapping_unmap(&mapping, memory->page_size);
	return result;
}

static void unpin(struct job *job)
{
	struct registration *registration = container_of(job, struct registration, job);
	struct dev_context *context = &registration->context->dev;

	if (registration->pinned)
		registration->result = context->backend->dereg_mr(context, &registration->mr);
}

static void unpinned(struct job *job)
{
	struct registration *registration = container_of(job, struct registration, job);
	struct barrier *barrier = registration->barrier;
	int result = registration->result;

	/* Pages that the kernel still pins must not return to the quota with their region. */
	if (registration->result < 0)
		region_strand_charge(registration->region, registration->context);
	context_settle(registration->context, &registration->charge, registration->result,
		       "registration");
	context_unref(registration->context, barrier);
	free(registration);
	barrier_leave_with(barrier, result);
}

void registration_destroy(struct registration *registration, struct barrier *barrier)
{
	if (!registration)
		return;
	list_remove(&registration->link);
	registration->barrier = barrier_enter(barrier);
	job_submit(&registration->job, &registration->context->domain->ending_lane,
		   &registration->region->strand, unpin, unpinned);
}

void keys_to_wire(const struct registration *registration, Rbk__Keys *keys)
{
	rbk__keys__init(keys);
	keys->handle = registration->mr.handle;
	keys->lkey = registration->mr.lkey;
	keys->rkey = registration->mr.rkey;
}
