#include "daemon/memory/reserve.h"

#include <string.h>
#include <sys/mman.h>

#include "daemon/base/loop.h"
#include "daemon/base/worker.h"
#include "daemon/config/policy.h"
#include "daemon/device/memlock.h"
#include "daemon/memory/populate.h"

/* Smaller regions have too few pages to gain, and larger ones would crowd out the rest. */
#define SMALLEST (64 * KIB)
#define SIZES 7
#define PIECES_PER_SIZE 16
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

static struct list ready = LIST_INIT_STATIC(ready);
static uint64_t recent[SIZES]; /* the sizes that have been asked for, the latest first */
static struct work_queue work_queue;
static struct event *timer;
static uint64_t bytes;
static unsigned int count;
static bool filling;
static bool stopped;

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

	filling = false;
	/* Memory is short, so do not try again until it is asked for. */
	if (piece->result < 0) {
		forget(piece);
		return;
	}
	list_append(&ready, &piece->link);
	reserve_review();
}

/* Releases or fills, towards `share` pieces of that size. */
static void adjust(uint64_t size, uint64_t share)
{
	uint64_t have = 0;

	list_for_each(struct piece, piece, &ready, link)
		if (piece->memory.length == size && ++have > share) {
			list_remove(&piece->link);
			job_submit(&piece->job, &work_queue, NULL, release_on_worker, released);
		}
	if (have >= share || filling || timer || bytes + size > host_policy.reserve)
		return;

	struct piece *piece = calloc(1, sizeof(*piece));
	if (!piece)
		return;
	piece->memory = memory_of_length(size);
	bytes += size;
	count++;
	filling = true;
	job_submit(&piece->job, &work_queue, NULL, fill_on_worker, filled);
}

/* The sizes that were asked for last get their share first, and none gets over half. */
void reserve_review(void)
{
	uint64_t budget = stopped ? 0 : host_policy.reserve;
	uint64_t fds = host_policy.limit[RESOURCE_FDS] / HOST_FDS_PER_PIECE;
	uint64_t room = budget;

	for (size_t i = 0; i < SIZES && recent[i]; i++) {
		uint64_t share = MIN(MIN(room, budget / 2) / recent[i], MIN(fds, PIECES_PER_SIZE));

		adjust(recent[i], share);
		room -= share * recent[i];
		fds -= share;
	}
}

static void on_delay_over(int fd, short what, void *unused)
{
	loop_cancel(&timer);
	reserve_review();
}

bool reserve_take(struct memory *memory, struct mapping *mapping)
{
	uint64_t size = power_of_two_from(memory->length);
	size_t at = 0;

	if (size < SMALLEST || size >= SMALLEST << SIZES || stopped || !host_policy.reserve ||
	    memory_is_huge(memory) || memory->numa_node != NUMA_NODE_ANY)
		return false;
	while (recent[at] && recent[at] != size)
		at++;
	memmove(recent + 1, recent, at * sizeof(*recent));
	recent[0] = size;
	if (!timer)
		timer = loop_timer(REFILL_DELAY_MS, on_delay_over, NULL);
	list_for_each(struct piece, piece, &ready, link)
		if (piece->memory.length == size) {
			memory->fd = piece->memory.fd;
			*mapping = piece->mapping;
			list_remove(&piece->link);
			forget(piece);
			return true;
		}
	return false;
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
