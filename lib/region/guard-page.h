/*
 * A pid can come to name another process, or the same after an exec. So a process that registers
 * its own memory on `local` maps a page at a random address, which neither of those has.
 */
#pragma once

#include <stdint.h>

struct guard_page {
	uint64_t secret;
	uint64_t scratch; /* for other processes to write to */
};

/* It lasts as long as the address space. Gives NULL if there can be none. */
const struct guard_page *guard_page_get(void);
