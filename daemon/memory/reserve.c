#include "daemon/memory/reserve.h"

#include <sys/mman.h>

#include "daemon/base/loop.h"
#include "daemon/base/worker.h"
#include "daemon/config/policy.h"
#include "daemon/device/memlock.h"
#include "daemon/memory/populate.h"

/* Smaller regions have too few pages to gain, and larger ones would crowd out the rest. */
#define SMALLEST_ORDER 16
#define LARGEST_ORDER 22
#define CLASSES (LARGEST_ORDER - SMALLEST_ORDER + 1)
#define PIECES_PER_CLASS 16
#define HOST_FDS_PER_PIECE 64
/* Refilling waits for the burst to end, rather than compete with it. */
#define REFILL_DELAY_MS 100

struct piece {
	struct list link;
	struct memory memory;
	struct mapping mapping;
	struct job job;
	int result;
};

struct size_class {
	struct list pieces;
	unsigned int count;
	uint64_t last_asked; /* in the order of asking; 0 for never */
};

static struct size_class classes[CLASSES];
static struct work_queue work_queue = { .waiting = LIST_INIT_STATIC(work_queue.waiting) };
static struct event *timer;
static uint64_t asks;
static uint64_t bytes;
static unsigned int count;
static bool filling;
static bool stopped;

static uint64_t size_of(const struct size_class *class)
{
	return 1ULL << (SMALLEST_ORDER + (class - classes));
}

static struct size_class *class_for(uint64_t size)
{
	struct size_class *class = classes;

	while (class < classes + CLASSES && size_of(class) < size)
		class ++;
	return class < classes + CLASSES && size > size_of(classes) / 2 ? class : NULL;
}

/* The sizes that were asked for last get their share first, and none gets over half. */
static unsigned int share_of(const struct size_class *class)
{
	uint64_t budget = stopped ? 0 : host_policy.reserve;
	uint64_t fds = host_policy.limit[RESOURCE_FDS] / HOST_FDS_PER_PIECE;
	uint64_t room = budget;

	for (uint64_t before = UINT64_MAX;;) {
		const struct size_class *next = NULL;

		for (const struct size_class *other = classes; other < classes + CLASSES; other++)
			if (other->last_asked && other->last_asked < before &&
			    (!next || other->last_asked > next->last_asked))
				next = other;
		if (!next)
			return 0;

		uint64_t share =
			MIN(MIN(room, budget / 2) / size_of(next), MIN(fds, PIECES_PER_CLASS));
		if (next == class)
			return (unsigned int)share;
		room -= share * size_of(next);
		fds -= share;
		before = next->last_asked;
	}
}

static struct piece *remove_piece(struct size_class *class)
{
	struct piece *piece = container_of(class->pieces.next, struct piece, link);

	list_remove(&piece->link);
	class->count--;
	return piece;
}

static void forget(struct piece *piece)
{
	bytes -= piece->memory.length;
	count--;
	free(piece);
}

static void release_on_worker(struct job *job)
{
	struct piece *piece = container_of(job, struct piece, job);

	mapping_unmap(&piece->mapping, piece->memory.page_size);
	close_fd(&piece->memory.fd);
}

static void released(struct job *job)
{
	forget(container_of(job, struct piece, job));
	reserve_review();
}

static void fill_on_worker(struct job *job)
{
	struct piece *piece = container_of(job, struct piece, job);
	struct memory *memory = &piece->memory;
	struct progress progress = { 0 };
	struct error unused;
	void *start;

	piece->result = memory_create(memory, &unused);
	if (piece->result == 0)
		piece->result =
			memory_map(memory, 0, memory->length, 0, &piece->mapping, &start, &unused);
	/*
	 * The mapping will become the region's hole detector, so lock it now, while nobody waits.
	 * Under a limit, that would take the room of a region's.
	 */
	if (piece->result == 0 && memlock_limit() == UINT64_MAX)
		mlock2(piece->mapping.pages, piece->mapping.size, MLOCK_ONFAULT);
	if (piece->result == 0)
		piece->result = mapping_populate(&piece->mapping, memory, &progress, &unused);
	if (piece->result < 0)
		release_on_worker(job);
}

static void filled(struct job *job)
{
	struct piece *piece = container_of(job, struct piece, job);
	struct size_class *class = class_for(piece->memory.length);

	filling = false;
	/* Memory is short, so do not try again until it is asked for. */
	if (piece->result < 0) {
		forget(piece);
		return;
	}
	if (!class->count++)
		list_init(&class->pieces);
	list_append(&class->pieces, &piece->link);
	reserve_review();
}

static void fill(const struct size_class *class)
{
	struct piece *piece = calloc(1, sizeof(*piece));

	if (!piece)
		return;
	piece->memory = memory_of_length(size_of(class));
	bytes += size_of(class);
	count++;
	filling = true;
	job_submit(&piece->job, &work_queue, NULL, fill_on_worker, filled);
}

void reserve_review(void)
{
	for (struct size_class *class = classes; class < classes + CLASSES; class ++)
		while (class->count > share_of(class))
			job_submit(&remove_piece(class)->job, &work_queue, NULL, release_on_worker,
				   released);
	for (const struct size_class *class = classes;
	     class < classes + CLASSES && !filling && !timer; class ++)
		if (class->count < share_of(class) && bytes + size_of(class) <= host_policy.reserve)
			fill(class);
}

static void on_delay_over(int fd, short what, void *unused)
{
	loop_cancel(&timer);
	reserve_review();
}

bool reserve_take(struct memory *memory, struct mapping *mapping)
{
	struct size_class *class = class_for(memory->length);

	if (!class || stopped || !host_policy.reserve || memory->page_size != base_page_size() ||
	    memory->numa_node != NUMA_NODE_ANY)
		return false;
	class->last_asked = ++asks;
	if (!timer)
		timer = loop_timer(REFILL_DELAY_MS, on_delay_over, NULL);
	if (!class->count)
		return false;

	struct piece *piece = remove_piece(class);
	memory->fd = piece->memory.fd;
	*mapping = piece->mapping;
	forget(piece);
	return true;
}

void reserve_stop(void)
{
	stopped = true;
	loop_cancel(&timer);
	reserve_review();
}

uint64_t reserve_bytes(void)
{
	return bytes;
}

unsigned int reserve_count(void)
{
	return count;
}
