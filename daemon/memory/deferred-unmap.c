#include "daemon/memory/deferred-unmap.h"

#include "daemon/base/loop.h"
#include "daemon/base/worker.h"

/* Each munmap interrupts the daemon's other threads, so let a burst of requests finish first. */
#define DELAY_MS 100

struct scrap {
	struct list link;
	struct mapping mapping;
	struct job job;
};

static struct list scraps = LIST_INIT_STATIC(scraps);
static struct work_queue work_queue = { .waiting = LIST_INIT_STATIC(work_queue.waiting) };
static struct serial_queue serial_queue = { .waiting = LIST_INIT_STATIC(serial_queue.waiting) };
static struct event *timer;

static void unmap(struct job *job)
{
	mapping_unmap(&container_of(job, struct scrap, job)->mapping, base_page_size());
}

static void unmapped(struct job *job)
{
	free(container_of(job, struct scrap, job));
}

void deferred_unmaps_flush(void)
{
	loop_cancel(&timer);
	list_for_each(struct scrap, scrap, &scraps, link) {
		list_remove(&scrap->link);
		job_submit(&scrap->job, &work_queue, &serial_queue, unmap, unmapped);
	}
}

static void on_delay_over(int fd, short what, void *unused)
{
	deferred_unmaps_flush();
}

void deferred_unmap(struct mapping *mapping)
{
	struct scrap *scrap = malloc(sizeof(*scrap));

	if (!scrap) {
		mapping_unmap(mapping, base_page_size());
		return;
	}
	scrap->mapping = *mapping;
	*mapping = (struct mapping){ 0 };
	list_append(&scraps, &scrap->link);
	if (!timer && !(timer = loop_timer(DELAY_MS, on_delay_over, NULL)))
		deferred_unmaps_flush();
}
