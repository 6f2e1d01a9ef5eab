/* A region's bytes: a range of a sealed memfd or of a dma-buf. These calls are for workers. */
#pragma once

#include "proto/error.h"

/* Each step holds the lock on the address space, which the other threads need too. */
#define MAPPING_STEP (2 * MIB)

#define NUMA_NODE_ANY (-1)
#define NUMA_NODES_MAX 1024

struct memory {
	uint64_t offset;
	uint64_t length;
	uint64_t page_size;
	int fd;
	int16_t numa_node;
	bool imported : 1;
	bool read_only : 1;
	bool frozen : 1;	     /* nobody can write to it */
	bool is_dmabuf : 1;	     /* which is never mapped */
	struct fixed_mapping *fixed; /* a list */
};

/* Whole pages of a memory, mapped in the daemon. */
struct mapping {
	char *pages;
	uint64_t size;
};

/* Ordinary pages, with no memfd yet. */
static inline struct memory memory_of_length(uint64_t length)
{
	return (struct memory){ 0, length, base_page_size(), .fd = -1, .numa_node = NUMA_NODE_ANY };
}

static inline bool memory_is_huge(const struct memory *memory)
{
	return memory->page_size > base_page_size();
}

/* The bytes in the pages that a range of the memory touches. */
uint64_t memory_span(const struct memory *memory, uint64_t offset, uint64_t length);

int memory_create(struct memory *memory, struct error *error);
/* Fixes a new memfd at the memory's size, for good. */
int memory_seal(const struct memory *memory, struct error *error);
int memory_refuse_huge(const struct memory *memory, uint64_t bytes, struct error *error);
/* For a region whose memfd did not come through a restart. */
int memory_refuse_lost(struct error *error);
/* Opens the file once more, as O_RDONLY or O_RDWR. It does not block. -1 with errno on failure. */
int memory_reopen(const struct memory *memory, int mode);
/* With `discard`, pages that the daemon made are freed even if a client still has the memfd. */
void memory_close(struct memory *memory, bool discard);

/*
 * Maps a range, with its first byte at `address` if that is not 0 and is free. Sets `*start` to
 * that byte. Unmap it even if this fails.
 */
int memory_map(const struct memory *memory, uint64_t offset, uint64_t length, uint64_t address,
	       struct mapping *mapping, void **start, struct error *error);
void mapping_unmap(struct mapping *mapping, uint64_t page_size);
