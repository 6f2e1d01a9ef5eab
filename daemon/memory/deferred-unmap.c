#include "daemon/memory/deferred-unmap.h"

#include "daemon/base/loop.h"
#include "daemon/base/worker.h"

/* Each munmap interrupts the daemon's other threads, so let a burst of requests finish first. */
#define DELAY_MS 100

struct unmap {
	struct list link;
	struct mapping mapping;
	struct job job;
};

static struct list waiting = LIST_INIT_STATIC(waiting);
static struct work_queue work_queue;
static struct serial_queue serial_queue;
static struct event *timer;

static void unmap_on_worker(struct job *job)
{
	mapping_unmap(&container_of(job, struct unmap, job)->mapping, base_page_size());
}

static void unmapped(struct job *job)
{
	free(container_of(job, struct unmap, job));
}

void deferred_unmaps_flush(void)
{
	loop_cancel(&timer);
	list_for_each(struct unmap, unmap, &waiting, link) {
		list_remove(&unmap->link);
		job_submit(&unmap->job, &work_queue, &serial_queue, unmap_on_worker, unmapped);
	}
}

static void on_delay_over(int fd, short what, void *unused)
{
	deferred_unmaps_flush();
}

void deferred_unmap(struct mapping *mapping)
{
	struct unmap *unmap = malloc(sizeof(*unmap));

	if (!unmap) {
		mapping_unmap(mapping, base_page_size());
		return;
	}
	unmap->mapping = *mapping;
	*mapping = (struct mapping){ 0 };
	list_append(&waiting, &unmap->link);
	if (!timer && !(timer = loop_timer(DELAY_MS, on_delay_over, NULL)))
		deferred_unmaps_flush();
}
