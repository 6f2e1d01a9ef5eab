/* The input of load and put, which must fit a region. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct source {
	int fd;
	const char *name;
	uint64_t size;	 /* 0 if it is not known */
	uint64_t limit;	 /* the region's length */
	uint64_t offset; /* how much was handed out */
};

#define SOURCE_INIT ((struct source){ .fd = -1 })

/* `path` may be "-". It does not wait for a FIFO's writer. */
int source_open(struct source *source, const char *path);
void source_close(struct source *source);

/* Refuses input that is known to be longer than `limit`, and holds later reads to it. */
int source_set_limit(struct source *source, uint64_t limit);
/*
 * How far to reserve the region, now that `offset` bytes are to be in it. A stream gets more than
 * it needs, so as not to ask for each read.
 */
uint64_t source_reach(const struct source *source);
/* True if a read would not block. */
bool source_wait(const struct source *source, int timeout_ms);
/* Gives whatever is there as soon as there is some. `length` is 0 at the end. */
int source_read(struct source *source, void *buffer, size_t size, size_t *length);
