#include "daemon/memory/fixed-mapping.h"

#include <inttypes.h>

#include "proto/containers.h"

struct fixed_mapping {
	uint64_t address;
	struct mapping mapping;
	unsigned int users;
	struct fixed_mapping *next;
};

int fixed_mapping_get(struct memory *memory, uint64_t address, struct error *error)
{
	struct fixed_mapping *fixed;
	void *start;

	LL_SEARCH_SCALAR(memory->fixed, fixed, address, address);
	if (fixed) {
		fixed->users++;
		return 0;
	}
	fixed = malloc(sizeof(*fixed));
	if (!fixed)
		return error_no_memory(error);
	*fixed = (struct fixed_mapping){ .address = address, .users = 1 };
	LL_PREPEND(memory->fixed, fixed);

	int result = memory_map(memory, 0, memory->length, address, &fixed->mapping, &start, error);
	if (result == 0 && (uintptr_t)start != address)
		result = error_limit(error, RBK_E_NO_MEMORY, "address", address, 0,
				     "the device needs the region mapped at %#" PRIx64
				     " in the daemon, where that is taken; try again",
				     address);
	if (result < 0)
		fixed_mapping_put(memory, address);
	return result;
}

void fixed_mapping_put(struct memory *memory, uint64_t address)
{
	struct fixed_mapping *fixed;

	LL_SEARCH_SCALAR(memory->fixed, fixed, address, address);
	if (!fixed || --fixed->users)
		return;
	LL_DELETE(memory->fixed, fixed);
	mapping_unmap(&fixed->mapping, memory->page_size);
	free(fixed);
}
