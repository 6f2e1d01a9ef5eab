/*
 * The output of dump and get. A regular file is written under a temporary name and
 * renamed when complete; anything else is written in place. One sink may be open at a time.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct sink {
	int fd;
	bool standard;
	const char *name;
	char target[PATH_MAX]; /* with symbolic links followed */
};

#define SINK_INIT ((struct sink){ .fd = -1 })

/* `path` may be "-". Close the sink whatever the result. */
int sink_open(struct sink *sink, const char *path);
int sink_write(struct sink *sink, const void *bytes, size_t length);
int sink_commit(struct sink *sink);
/* Removes a temporary file that was not committed. So does a signal that ends the program. */
void sink_close(struct sink *sink);
