/* Gives each region an address that the daemon and all clients are likely to have free. */
#pragma once

#include <stdint.h>

/* A power of two in size, and aligned to that. */
struct address_block {
	uint64_t start;
	unsigned int order; /* 0 if the block is empty */
};

/* Fails with -ENOSPC or -ENOMEM. */
int address_allocate(uint64_t size, struct address_block *result);
/* Takes that very block, as a restored region needs. */
int address_claim(const struct address_block *wanted, struct address_block *result);
/* After -ENOMEM, `block` still has addresses and must be freed again. So may a `result`. */
int address_free(struct address_block *block);
/* Frees the allocator's own memory, once every block is free. */
void addresses_reset(void);
