#include "daemon/broker/region.h"

#include <string.h>

#include "daemon/base/random.h"
#include "daemon/broker/audit.h"
#include "proto/text.h"

struct registry regions;

static void unlist(struct region *region)
{
	registry_remove(&regions, region->id);
	if (hash_added(region))
		HASH_DEL(region->domain->named_regions, region);
}

static void region_free(struct region *region)
{
	address_free(&region->block);
	charge_refund(&region->charge);
	domain_unref(region->domain);
	free(region->name);
	free(region);
}

static int enlist(struct region *region, const char *name, struct error *error)
{
	uint64_t span = memory_span(&region->memory, 0, region->memory.length);
	int result = charge_take(
		&region->charge, region->domain,
		COST([RESOURCE_PINNED] = span, [RESOURCE_REGIONS] = 1, [RESOURCE_FDS] = 1), error);

	if (result < 0)
		return result;
	result = address_allocate(span, &region->block);
	if (result == -ENOSPC)
		return error_limit(error, RBK_E_NO_MEMORY, "length", span, 0,
				   "the daemon has no range of addresses left for %s",
				   size_format(span).text);
	if (result < 0 || registry_add(&regions, region, &region->id) < 0)
		return error_no_memory(error);
	if (!*name)
		return 0;
	region->name = strdup(name);
	if (region->name)
		HASH_ADD_KEYPTR(hh, region->domain->named_regions, region->name,
				(unsigned int)strlen(name), region);
	return hash_added(region) ? 0 : error_no_memory(error);
}

struct region *region_new(struct session *creator, const char *name, const struct memory *memory,
			  uint32_t access, struct error *error)
{
	struct region *region = calloc(1, sizeof(*region));

	if (!region) {
		error_no_memory(error);
		return NULL;
	}
	region->domain = domain_ref(creator->domain);
	region->uid = creator->identity.credentials.uid;
	region->memory = *memory;
	region->access = access;
	region->generation = random_number();
	list_init(&region->waiters);
	list_init(&region->holds);
	list_init(&region->registrations);
	strand_init(&region->strand);
	if (enlist(region, name, error) < 0) {
		unlist(region);
		region_free(region);
		return NULL;
	}
	audit(creator, region->domain, "region-created", region->id, region->name);
	return region;
}

/* A client that kept the memfd would otherwise keep pages that no quota counts. */
static void close_on_worker(struct job *job)
{
	struct region *region = container_of(job, struct region, job);

	memory_close(&region->memory, !region->keep_pages);
}

static void closed(struct job *job)
{
	struct region *region = container_of(job, struct region, job);
	struct barrier *barrier = region->barrier;

	region_free(region);
	barrier_leave(barrier);
}

void region_collect(struct region *region, struct barrier *barrier)
{
	if (region->kept || region->busy || !list_empty(&region->holds))
		return;
	audit(NULL, region->domain, "region-ended", region->id, region->name);
	unlist(region);
	list_for_each(struct registration, registration, &region->registrations, link)
		registration_destroy(registration, barrier);
	region->barrier = barrier_enter(barrier);
	job_submit(&region->job, &region->domain->lane, &region->strand, close_on_worker, closed);
}

void regions_end_all(void)
{
	registry_for_each(struct region, region, &regions) {
		region->kept = false;
		region->keep_pages = true;
		region_collect(region, NULL);
	}
}

void region_resume(struct region *region, struct barrier *barrier)
{
	struct list waiters;

	list_take_all(&waiters, &region->waiters);
	region->busy = false;
	region_collect(region, barrier);
	calls_resume(&waiters, NULL);
}

struct region *region_find(struct domain *domain, const char *name)
{
	struct region *region;

	HASH_FIND(hh, domain->named_regions, name, (unsigned int)strlen(name), region);
	return region;
}

struct registration *region_registration(struct region *region, const struct context *context)
{
	list_for_each(struct registration, registration, &region->registrations, link)
		if (registration->context == context)
			return registration;
	return NULL;
}

uint64_t region_address(const struct region *region)
{
	return region->block.start + region->memory.offset % region->memory.page_size;
}

void region_strand_charge(struct region *region, struct context *context)
{
	if (context->domain == region->domain)
		charge_merge(&context->charge, &region->charge);
}
