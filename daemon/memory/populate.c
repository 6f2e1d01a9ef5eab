#include "daemon/memory/populate.h"

#include <sched.h>
#include <sys/mman.h>

#include "daemon/base/worker.h"
#include "proto/text.h"

#define HELPERS_MAX 7

struct task {
	const struct mapping *mapping;
	int advice;
	uint64_t step;
	struct progress *progress;
	_Atomic uint64_t next;
	atomic_int failure;
};

/* Over all regions, so that many large requests do not mean many threads for each. */
static atomic_int helpers_running;

static void *populate_steps(void *argument)
{
	struct task *task = argument;
	uint64_t size = task->mapping->size;

	for (uint64_t at; !task->progress->cancelled && !task->failure &&
			  (at = atomic_fetch_add(&task->next, task->step)) < size;) {
		uint64_t length = MIN(task->step, size - at);

		if (madvise(task->mapping->pages + at, length, task->advice) < 0)
			task->failure = errno;
		task->progress->bytes_done += length;
		/* This keeps every processor busy, and others must still get their turns. */
		if (size > task->step)
			sched_yield();
	}
	return NULL;
}

static int spare_processors(void)
{
	cpu_set_t allowed;

	return sched_getaffinity(0, sizeof(allowed), &allowed) < 0
		       ? HELPERS_MAX
		       : MIN(CPU_COUNT(&allowed) - 1, HELPERS_MAX);
}

static void populate_together(struct task *task)
{
	int wanted = task->mapping->size < POPULATE_PARALLEL_MIN ? 0 : spare_processors();
	pthread_t helpers[HELPERS_MAX];
	int count = 0;

	for (; count < wanted; count++)
		if (helpers_running++ >= wanted ||
		    thread_start(&helpers[count], "populate", populate_steps, task) < 0) {
			helpers_running--;
			break;
		}
	populate_steps(task);
	for (; count; helpers_running--)
		pthread_join(helpers[--count], NULL);
}

int mapping_populate(const struct mapping *mapping, const struct memory *memory,
		     struct progress *progress, struct error *error)
{
	struct task task = {
		.mapping = mapping,
		.advice = memory->read_only ? MADV_POPULATE_READ : MADV_POPULATE_WRITE,
		.step = MAX(MAPPING_STEP, memory->page_size),
		.progress = progress,
	};

	populate_together(&task);
	if (progress->cancelled)
		return error_set(error, RBK_E_CANCELLED, NULL, "the registration was cancelled");
	/* Kernels before 5.14 lack this advice; pinning then brings the pages in. */
	if (!task.failure || task.failure == EINVAL)
		return 0;
	if (memory_is_huge(memory))
		return memory_refuse_huge(memory, mapping->size, error);
	return error_system(error, ENOMEM, "find pages for %s", size_format(mapping->size).text);
}
