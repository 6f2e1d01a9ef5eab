#include "daemon/region/registration.h"

#include "daemon/base/random.h"
#include "daemon/memory/deferred-unmap.h"
#include "daemon/memory/memory-source.h"
#include "daemon/region/hole-detector.h"
#include "daemon/region/pin.h"
#include "daemon/region/spent-keys.h"
#include "proto/text.h"

/* The kernel keeps up to this much for each page of each registration. */
#define TABLE_BYTES_PER_PAGE 16

static struct list discarded = LIST_INIT_STATIC(discarded);

int registration_check_device(const struct device *device, uint64_t length, uint32_t access,
			      struct error *error)
{
	const Rbk__DeviceLimits *limits = &device->limits;

	if (device_check_access(device, access & ~(uint32_t)IBV_ACCESS_RELAXED_ORDERING, error) < 0)
		return error_result(error);
	if (length > limits->max_region_length)
		return error_limit(
			error, RBK_E_DEVICE_LIMIT, "length", length, limits->max_region_length,
			"the length is %" PRIu64 " bytes, and the most that %s registers is %s",
			length, device->name, size_format(limits->max_region_length).text);
	return 0;
}

int registration_check_dmabuf(const struct device *device, struct error *error)
{
	if (device->limits.features & RBK_FEATURE_DMABUF)
		return 0;
	return error_set(error, RBK_E_UNSUPPORTED, "device",
			 "%s cannot register a dma-buf; use an adapter that can, or copy the data "
			 "through an ordinary region",
			 device->name);
}

struct registration *registration_new(struct region *region, struct pd *pd, uint64_t offset,
				      uint64_t length, uint32_t access, struct error *error)
{
	struct context *context = pd->context;
	uint64_t span = memory_span(&region->memory, offset, length);
	/* A dma-buf's pages are its exporter's, and the same for every registration. */
	bool pins = context->dev.device->verbs && !(access & IBV_ACCESS_ON_DEMAND) &&
		    !region->memory.is_dmabuf;
	/* The region's charge pays for one set of pages, and a hole detector keeps it at one. */
	bool is_paid = pins && !region->has_prepaid;

	if ((region->memory.is_dmabuf &&
	     registration_check_dmabuf(context->dev.device, error) < 0) ||
	    registration_check_device(context->dev.device, length, access, error) < 0 ||
	    spent_keys_prepare(region, context, error) < 0 ||
	    (is_paid && hole_detector_add(region, error) < 0))
		return NULL;

	struct registration *registration = NEW_CHARGED(
		struct registration, context->domain,
		COST([RESOURCE_PINNED] = pins && !is_paid ? span : 0,
		     [RESOURCE_QUEUE_MEMORY] = span / base_page_size() * TABLE_BYTES_PER_PAGE,
		     [RESOURCE_MAPPINGS] = pin_keeps_mapping(context, access)),
		error);
	if (!registration)
		return NULL;
	registration->detects_holes = is_paid && region->hole_detector;
	registration->is_prepaid = is_paid && !region->hole_detector;
	region->has_prepaid |= registration->is_prepaid;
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

/* Gives whether there was memory. */
static bool add_to_hash(struct registration *registration)
{
	uint64_t displacement =
		registration_base(registration) - region_address(registration->region);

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

struct registration *registration_find(struct context *context, uint32_t rkey, uint64_t generation)
{
	uint64_t key = rkey ? rkey : generation;
	struct registration *registration;

	HASH_FIND(hh, context->by_rkey, &key, sizeof(key), registration);
	return registration;
}

struct registration *registration_in_pd(struct region *region, const struct pd *pd)
{
	list_for_each(struct registration, registration, &region->registrations, link)
		if (registration->pd == pd)
			return registration;
	return NULL;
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

int registration_deregister(struct registration *registration)
{
	struct dev_context *context = &registration->context->dev;
	int result =
		registration->pinned ? context->backend->dereg_mr(context, &registration->mr) : 0;

	registration->pinned = result < 0;
	return result;
}

static void unpin(struct job *job)
{
	struct registration *registration = container_of(job, struct registration, job);

	registration->result = registration_deregister(registration);
	pin_release(registration);
}

static void note_stuck(const struct registration *registration)
{
	struct region *region = registration->region;

	region->has_stuck_keys = true;
	registration->pd->has_stuck_object = true;
	/* Pages that the kernel still pins must not return to the quota with their region. */
	if (registration->context->domain == region->domain)
		charge_leave_as_debt(&region->charge, registration->context->debt);
	/* Its keys would reach the next region that is mapped at this address. */
	if (registration->has_fixed_mapping)
		region->block.order = 0;
}

static void unpinned(struct job *job)
{
	struct registration *registration = container_of(job, struct registration, job);
	struct completion_counter *pending = registration->pending;
	int result = registration->result;

	if (result < 0)
		note_stuck(registration);
	context_settle(registration->context, &registration->charge, result, "registration");
	registration_finish_leaving(registration, result, pending);
	pd_unref(registration->pd, pending);
	free(registration);
	counter_done_with(pending, result);
}

void registration_destroy(struct registration *registration, struct completion_counter *pending)
{
	if (!registration)
		return;
	record_drop(&registration->slot);
	if (registration->is_prepaid)
		registration->region->has_prepaid = false;
	/* A guest may get its old key again, and so pays nothing more for each open. */
	if (registration->context->domain == registration->region->domain)
		spent_keys_note(registration);
	list_remove(&registration->link);
	remove_from_hash(registration);
	if (!list_empty(&registration->unheld_link))
		registration_start_leaving(registration);
	registration->pending = counter_add(pending);
	job_submit(&registration->job, &registration->context->domain->destroy_queue,
		   &registration->region->serial_queue, unpin, unpinned);
}

Rbk__Keys *mr_keys_to_wire(const struct dev_mr *mr, Rbk__Keys *keys)
{
	rbk__keys__init(keys);
	keys->handle = mr->handle;
	keys->lkey = mr->lkey;
	keys->rkey = mr->rkey;
	return keys;
}

Rbk__Keys *keys_to_wire(const struct registration *registration, Rbk__Keys *keys)
{
	return mr_keys_to_wire(&registration->mr, keys);
}

State__Registration *registration_to_record(const struct registration *registration,
					    State__Registration *state)
{
	state__registration__init(state);
	state->region = registration->region->id;
	state->offset = registration->offset;
	state->length = registration->length;
	state->address = registration->address;
	state->access = registration->access;
	state->generation = registration->generation;
	state->handle = registration->mr.handle;
	state->lkey = registration->mr.lkey;
	state->rkey = registration->mr.rkey;
	state->program = registration->program;
	state->holder_died = registration->holder_died;
	state->is_moving = registration->is_moving;
	return state;
}

void registration_save(struct registration *registration)
{
	State__Registration state;

	record_save(&registration->slot,
		    &ENTRY(REGISTRATION, registration, registration_to_record(registration, &state),
			   .id = registration->region->id, .context = registration->context->id,
			   .pd = registration->pd->id));
}

void registration_discard(struct registration *registration)
{
	if (registration)
		list_append(&discarded, &registration->link);
}

void registrations_destroy_discarded(void)
{
	list_for_each(struct registration, registration, &discarded, link)
		registration_destroy(registration, NULL);
}

struct registration *registration_from_record(const struct restoring *restoring,
					      struct region *region, struct pd *pd,
					      const State__Registration *state)
{
	uint64_t length = state ? state->length : 0;
	struct error error;

	if (!state ||
	    range_check(state->offset, &length, region->memory.length, "region", &error) < 0)
		return NULL;

	struct registration *registration =
		registration_new(region, pd, state->offset, length, state->access, &error);
	if (!registration)
		return NULL;
	registration->address = state->address;
	/* One that pages on demand did so through the old daemon's mapping. */
	if (!(state->access & IBV_ACCESS_ON_DEMAND) &&
	    handles_claim(restoring->handles, HANDLE_MR, state->handle)) {
		registration->mr = (struct dev_mr){ .handle = state->handle,
						    .lkey = state->lkey,
						    .rkey = state->rkey };
		registration->generation = state->generation;
		registration->pinned = true;
		registration->counts_as_pin = registration->detects_holes;
		if (registration->counts_as_pin)
			region->hole_detector->pins++;
	} else {
		restoring->allow_time(length);
		registration->generation = random_number();
		if (pin_pages(registration, &(struct progress){ 0 }, &error) < 0) {
			log_warning("cannot register region %" PRIu64 " again: %s", region->id,
				    error.message);
			registration_discard(registration);
			return NULL;
		}
		handles_claim(restoring->handles, HANDLE_MR, registration->mr.handle);
	}
	/* Keys that work are worth more than being able to check their descriptor. */
	registration_publish(registration, &error);
	return registration;
}

static bool move_again(struct registration *registration)
{
	struct dev_context *context = &registration->context->dev;
	struct dev_mr mr = registration->mr;

	if (!context->device->moves_mrs ||
	    context->backend->move_mr(context, &mr, &registration->pd->dev) < 0)
		return false;
	registration_set_keys(registration, &mr);
	return true;
}

bool registration_restore(const struct restoring *restoring)
{
	const State__Entry *entry = restoring->entry;
	const State__Registration *state = entry->registration;
	struct region *region = registry_find(&regions, state->region);
	/* One that the last daemon was moving may be in either PD, so it moves to a third. */
	struct pd *pd = state->is_moving
				? pd_allocate_now(restoring, 0)
				: restored_pd(restoring, entry->pd ? entry->pd : entry->context);
	struct registration *registration = NULL;

	if (region && pd && !registration_in_pd(region, pd))
		registration = registration_from_record(restoring, region, pd, state);
	if (state->is_moving)
		pd_unref(pd, NULL);
	if (!registration || (state->is_moving && !move_again(registration))) {
		registration_discard(registration);
		return false;
	}
	registration->program = state->program;
	registration->holder_died = state->holder_died;
	list_append(&region->registrations, &registration->link);
	registration->slot = take_slot(restoring);
	if (state->is_moving)
		pd_save(pd);
	if (state->is_moving || registration->generation != state->generation)
		registration_save(registration);
	return true;
}

void registration_tell_keys(const struct registration *registration,
			    const struct registration *alias, const struct object *object,
			    Rbk__Event__Kind kind)
{
	Rbk__Event event = RBK__EVENT__INIT;
	Rbk__Keys keys[2];

	event.kind = kind;
	event.object = object->id;
	event.keys = keys_to_wire(registration, &keys[0]);
	event.alias_keys = alias ? keys_to_wire(alias, &keys[1]) : NULL;
	event.generation = registration->generation;
	session_send_event(object->session, &event);
}
