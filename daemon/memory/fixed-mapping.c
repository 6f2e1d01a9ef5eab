#include "daemon/memory/fixed-mapping.h"

#include <inttypes.h>
#include <pthread.h>

#include "daemon/base/hash.h"

struct fixed_mapping {
	uint64_t address;
	const struct memory *memory;
	struct mapping mapping;
	unsigned int users;
	UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct fixed_mapping *by_address;

static int map_at_address(struct fixed_mapping *fixed, struct error *error)
{
	const struct memory *memory = fixed->memory;
	void *start;

	if (memory_map(memory, 0, memory->length, fixed->address, &fixed->mapping, &start, error) <
	    0)
		return error_result(error);
	if ((uintptr_t)start != fixed->address)
		return error_limit(error, RBK_E_NO_MEMORY, "address", fixed->address, 0,
				   "the device needs the region mapped at %#" PRIx64
				   " in the daemon, where that is taken; try again",
				   fixed->address);
	HASH_ADD(hh, by_address, address, sizeof(fixed->address), fixed);
	return hash_added(fixed) ? 0 : error_no_memory(error);
}

static void destroy(struct fixed_mapping *fixed)
{
	mapping_unmap(&fixed->mapping, fixed->memory->page_size);
	free(fixed);
}

int fixed_mapping_get(const struct memory *memory, uint64_t address, struct error *error)
{
	struct fixed_mapping *fixed;
	int result = 0;

	pthread_mutex_lock(&lock);
	HASH_FIND(hh, by_address, &address, sizeof(address), fixed);
	if (fixed && fixed->memory == memory) {
		fixed->users++;
	} else if ((fixed = malloc(sizeof(*fixed)))) {
		*fixed = (struct fixed_mapping){ .address = address, .memory = memory, .users = 1 };
		result = map_at_address(fixed, error);
	} else {
		result = error_no_memory(error);
	}
	pthread_mutex_unlock(&lock);
	if (result < 0 && fixed)
		destroy(fixed);
	return result;
}

void fixed_mapping_put(uint64_t address)
{
	struct fixed_mapping *fixed;

	pthread_mutex_lock(&lock);
	HASH_FIND(hh, by_address, &address, sizeof(address), fixed);
	bool last = fixed && --fixed->users == 0;
	if (last)
		HASH_DEL(by_address, fixed);
	pthread_mutex_unlock(&lock);
	if (last)
		destroy(fixed);
}
