#include "daemon/region/region.h"

#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/base/random.h"
#include "daemon/record/store.h"
#include "daemon/region/file.h"
#include "daemon/region/save.h"
#include "daemon/region/share.h"
#include "daemon/region/unheld.h"
#include "daemon/tenant/audit.h"
#include "proto/text.h"

struct registry regions;

void region_unname(struct region *region)
{
	if (hash_added(region))
		HASH_DEL(region->domain->named_regions, region);
	region->hh.tbl = NULL;
	free(region->name);
	region->name = NULL;
}

static void unlist(struct region *region)
{
	registry_remove(&regions, region->id);
	region_unname(region);
}

/* By now its block may have merged into a whole range, which must not be lost. */
static void free_with_addresses(struct retry *freeing)
{
	struct region *region = container_of(freeing, struct region, freeing);

	if (address_free(&region->block) < 0)
		loop_retry(freeing, free_with_addresses);
	else
		free(region);
}

static void region_free(struct region *region)
{
	witness_free(region->memory.witness);
	charge_refund(&region->charge);
	domain_unref(region->domain);
	region->freeing = (struct retry){ 0 };
	free_with_addresses(&region->freeing);
}

static int enlist(struct region *region, const struct region_plan *plan, struct error *error)
{
	const char *name = plan->name;
	uint64_t span = memory_span(&region->memory, 0, region->memory.length);
	int result = charge_take(
		&region->charge, region->domain,
		COST([RESOURCE_PINNED] = span, [RESOURCE_REGIONS] = 1, [RESOURCE_FDS] = 1), error);

	if (result < 0)
		return result;
	result = plan->block.order ? address_claim(&plan->block, &region->block)
				   : address_allocate(span, &region->block);
	if (result == -ENOSPC)
		return error_limit(error, RBK_E_NO_MEMORY, "length", span, 0,
				   "the daemon has no range of addresses left for %s",
				   size_format(span).text);
	region->id = result < 0 ? 0 : plan->id;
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

struct region *region_new(struct domain *domain, const struct region_plan *plan,
			  struct error *error)
{
	struct region *region = calloc(1, sizeof(*region));

	if (!region) {
		error_no_memory(error);
		return NULL;
	}
	region->domain = domain_ref(domain);
	region->uid = plan->uid;
	region->memory = plan->memory;
	region->access = plan->access;
	region->generation = random_number();
	list_init(&region->waiters);
	list_init(&region->holds);
	list_init(&region->registrations);
	list_init(&region->shares);
	serial_queue_init(&region->serial_queue);
	if (enlist(region, plan, error) < 0) {
		unlist(region);
		region_free(region);
		return NULL;
	}
	return region;
}

/*
 * The entry comes before the fd and goes after it, so only damage leaves a kept memfd without one.
 */
int region_persist(struct region *region, struct error *error)
{
	enum store_kind kind = region->kept ? STORE_KEPT : STORE_REGION;
	int fd = region->memory.fd;

	save_region(region);
	if (!region->slot || (store_kind_of(fd) != kind && !store_put(kind, region->id, fd)))
		return region->kept ? error_system(error, ENOMEM, "record the region") : 0;

	int result = region->kept ? store_flush() : 0;
	if (result == -EAGAIN)
		return error_set(error, RBK_E_NO_KEEPER, NULL,
				 "the region cannot be kept, as the keeper does not answer");
	return result < 0 ? error_set(error, RBK_E_NO_KEEPER, NULL,
				      "the region cannot be kept, as no keeper runs")
			  : 0;
}

bool region_is_durable(const struct region *region)
{
	return store_kind_of(region->memory.fd) && region->slot;
}

void region_note_ending(struct region *region, bool clean)
{
	if (region->unclean != clean)
		return;
	region->unclean = !clean;
	if (region->slot)
		save_region(region);
}

static void on_linger_over(int fd, short what, void *argument)
{
	struct region *region = argument;

	region->kept = false;
	region_collect(region, NULL);
}

static void find_untimed(struct retry *unused)
{
	registry_for_each(struct region, region, &regions)
		if (region->linger_deadline_ms && !region->linger_timer)
			region_collect(region, NULL);
}

static void start_lingering(struct region *region)
{
	static struct retry retry;
	uint64_t now = monotonic_ms();

	if (!region->linger_ms || region->linger_timer)
		return;
	if (!region->linger_deadline_ms) {
		region->linger_deadline_ms = now + region->linger_ms;
		save_region(region);
	}
	region->linger_timer =
		loop_timer(MAX(region->linger_deadline_ms, now) - now, on_linger_over, region);
	if (!region->linger_timer)
		loop_retry(&retry, find_untimed);
}

void region_stop_lingering(struct region *region)
{
	loop_cancel(&region->linger_timer);
	if (!region->linger_deadline_ms)
		return;
	region->linger_deadline_ms = 0;
	save_region(region);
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
	struct completion_counter *pending = region->pending;
	int result = region->was_refused && pending && !pending->failure ? -EBUSY : 0;

	region_free(region);
	counter_done_with(pending, result);
}

void region_collect(struct region *region, struct completion_counter *pending)
{
	if (region->busy || region->hold_count > region->guest_count)
		return;
	if (region->kept) {
		start_lingering(region);
		return;
	}
	region->busy = true;
	store_remove(region->memory.fd);
	record_drop(&region->slot);
	files_destroy(region);
	loop_cancel(&region->linger_timer);
	list_for_each(struct share, share, &region->shares, link)
		share_withdraw(share, pending);
	audit(NULL, region->domain, "region-ended", region->id, region->name);
	unlist(region);
	list_for_each(struct registration, registration, &region->registrations, link)
		registration_destroy(registration, pending);
	region->pending = counter_add(pending);
	job_submit(&region->job, &region->domain->destroy_queue, &region->serial_queue,
		   close_on_worker, closed);
}

void region_settle(struct region *region)
{
	list_for_each(struct registration, registration, &region->registrations, link) {
		if (registration->holds || registration->move)
			continue;
		if (registration->context->domain != region->domain)
			registration_destroy(registration, NULL);
		else
			unheld_keep(registration, NULL);
	}
	region_collect(region, NULL);
}

void regions_end_all(void)
{
	registry_for_each(struct region, region, &regions) {
		region->kept = false;
		region->keep_pages = true;
		region_collect(region, NULL);
	}
}

void region_resume(struct region *region, struct completion_counter *pending)
{
	struct list waiters;

	list_take_all(&waiters, &region->waiters);
	region->busy = false;
	region_collect(region, pending);
	calls_resume(&waiters, NULL);
}

struct region *region_find(struct domain *domain, const char *name)
{
	struct region *region;

	HASH_FIND(hh, domain->named_regions, name, (unsigned int)strlen(name), region);
	return region;
}

struct registration *region_registration(struct region *region, const struct pd *pd)
{
	list_for_each(struct registration, registration, &region->registrations, link)
		if (registration->pd == pd)
			return registration;
	return NULL;
}

uint64_t region_address(const struct region *region)
{
	return region->block.start + region->memory.offset % region->memory.page_size;
}

void region_leave_charge(struct region *region, struct context *context)
{
	region->was_refused = true;
	if (context->domain == region->domain)
		charge_leave_as_debt(&region->charge, context->debt);
}
