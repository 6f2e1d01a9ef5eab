/* What a request for a region asks its memory to be: new pages, or the client's own memfd. */
#pragma once

#include "daemon/memory/memory.h"

/* Far above any machine, and far enough below 2^64 that sums and rounding cannot wrap. */
#define REGION_LENGTH_MAX (1ULL << 56)

/* Fills in all but the fd. `fd` is the client's memfd, if the request imports one. */
int memory_from_request(struct memory *memory, const Rbk__CreateRegion *request, uint32_t access,
			int fd, struct error *error);
/* The same for a range of a memfd, which must be sealed, and allow `access`. */
int memory_from_memfd(struct memory *memory, int fd, uint64_t offset, uint64_t length,
		      uint32_t access, struct error *error);

/* Checks a range of something of `size` bytes, and turns a length of RBK_TO_END into a number. */
int range_check(uint64_t offset, uint64_t *length, uint64_t size, const char *what,
		struct error *error);
