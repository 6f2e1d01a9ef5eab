#include "tests/faults/injector.h"

#include <pthread.h>
#include <string.h>

#include "proto/util.h"

#define BLOCKS_MAX 4096
#define RETRIES_WITHOUT_MEMORY 50

extern const char program_start[] __asm__("__executable_start");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Until it is set, the wrappers take no lock that would hide a race from ThreadSanitizer. */
static bool steered;
static struct order order;
static uint32_t calls;
static uint32_t retries;
static struct fault fault;

/* Oldest first. The addresses are inverted, or LeakSanitizer would take them for references. */
static struct {
	uintptr_t inverse;
	uint64_t site;
} blocks[BLOCKS_MAX];
static size_t block_count;

void injector_start(void)
{
	steered = true;
}

static uint64_t site_of(const void *caller)
{
	return (uintptr_t)caller - 1 - (uintptr_t)program_start;
}

static bool is_counted(enum call_kind kind)
{
	return !order.device_only || kind >= CALL_DEVICE || gettid() != getpid();
}

bool injector_strikes(const char *call, enum call_kind kind, int errnum, const void *caller)
{
	bool strikes = false;

	if (!steered)
		return false;
	pthread_mutex_lock(&lock);
	if (*fault.call) {
		strikes = order.memory_stays_out && kind == CALL_ALLOCATES;
	} else if (order.fail_at && is_counted(kind) && ++calls == order.fail_at) {
		fault = (struct fault){ "", errnum, kind == CALL_DESTROYS, site_of(caller) };
		copy_string(fault.call, sizeof(fault.call), call);
		strikes = true;
	}
	pthread_mutex_unlock(&lock);
	if (strikes)
		errno = errnum;
	return strikes;
}

struct fault injector_obey(const struct order *next)
{
	pthread_mutex_lock(&lock);
	struct fault met = fault;
	fault = (struct fault){ 0 };
	order = *next;
	calls = retries = 0;
	pthread_mutex_unlock(&lock);
	return met;
}

void injector_note_retry(void)
{
	if (!steered)
		return;
	pthread_mutex_lock(&lock);
	if (*fault.call && ++retries == RETRIES_WITHOUT_MEMORY)
		order.memory_stays_out = false;
	pthread_mutex_unlock(&lock);
}

/* These two are for the loop, which is also the one to take orders. */
bool injector_hurries(void)
{
	return order.hurry;
}

bool injector_congests(void)
{
	bool congested = order.congested;

	if (congested)
		order.congested = false;
	return congested;
}

void *block_add(void *block, const void *caller)
{
	if (!steered || !block)
		return block;
	pthread_mutex_lock(&lock);
	if (block_count == BLOCKS_MAX) {
		fputs("the daemon has more blocks than can be counted\n", stderr);
		abort();
	}
	blocks[block_count].inverse = ~(uintptr_t)block;
	blocks[block_count++].site = site_of(caller);
	pthread_mutex_unlock(&lock);
	return block;
}

void block_remove(const void *block)
{
	if (!steered || !block)
		return;
	pthread_mutex_lock(&lock);
	for (size_t i = block_count; i--;)
		if (blocks[i].inverse == ~(uintptr_t)block) {
			memmove(&blocks[i], &blocks[i + 1], (--block_count - i) * sizeof(*blocks));
			break;
		}
	pthread_mutex_unlock(&lock);
}

void blocks_report(struct report *report)
{
	pthread_mutex_lock(&lock);
	report->blocks = block_count;
	report->newest_block_site = block_count ? blocks[block_count - 1].site : 0;
	pthread_mutex_unlock(&lock);
}
