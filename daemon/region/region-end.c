#include "daemon/region/region-end.h"

#include "daemon/record/store.h"
#include "daemon/region/file.h"
#include "daemon/region/share.h"
#include "daemon/region/spent-keys.h"
#include "daemon/tenant/audit.h"
#include "daemon/tenant/domain-wait.h"

static void on_linger_over(int fd, short what, void *argument)
{
	struct region *region = argument;

	region->kept = false;
	region_collect(region, NULL);
}

/* Tries again to set the timers for which there was no memory. */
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
		region_save(region);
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
	region_save(region);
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
	struct domain *domain = domain_ref(region->domain);
	int failure = region->has_stuck_keys ? -EBUSY : 0;

	spent_keys_free(region);
	region_free(region);
	counter_done_with(pending, pending && !pending->failure ? failure : 0);
	domain_note_end(domain, failure);
	domain_unref(domain);
}

void region_collect(struct region *region, struct completion_counter *pending)
{
	if (region->busy || region->owner_holds)
		return;
	if (region->kept && !region->domain->definition.ending) {
		start_lingering(region);
		return;
	}
	region->busy++;
	store_remove(region->memory.fd);
	record_drop(&region->slot);
	while (region->files)
		file_destroy(region, region->files);
	loop_cancel(&region->linger_timer);
	list_for_each(struct share, share, &region->shares, link)
		share_withdraw(share, pending);
	audit(NULL, region->domain, "region-ended", region->id, region->name);
	region_unlist(region);
	list_for_each(struct registration, registration, &region->registrations, link)
		registration_destroy(registration, pending);
	region->pending = counter_add(pending);
	job_submit(&region->job, &region->domain->destroy_queue, &region->serial_queue,
		   close_on_worker, closed);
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
	if (--region->busy == 0)
		region->is_pinning = false;
	region_collect(region, pending);
	calls_resume(&waiters, NULL);
}
