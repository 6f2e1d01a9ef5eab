/* A session's hold on registered memory. */
#pragma once

#include "lib/device.h"
#include "lib/mapping.h"

struct region {
	struct ibv_mr mr;
	struct object object; /* its id is the hold's */
	struct device *device;
	struct mapping *mapping;
	/* The region's own, which an alias does not change. */
	struct rbk_descriptor descriptor;
	uint64_t id;
	uint32_t handle;
	uint32_t lkey;
	bool kept;
	char name[];
};

static inline bool region_is_at_own_address(const struct region *region)
{
	return (uintptr_t)region->mr.addr == region->descriptor.address;
}
