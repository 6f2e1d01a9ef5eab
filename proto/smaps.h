/* Looking for the marks of proto/marks.h in /proc/PID/smaps. */
#pragma once

#include <stdint.h>

/* Room for the longest line: a path, with every byte escaped. */
#define SMAPS_BUFFER_SIZE (20 * 1024)

struct smaps {
	int fd;
	char buffer[SMAPS_BUFFER_SIZE];
};

/* Calls `found` for each part of the range that is unmapped or unmarked. Gives a negative errno. */
int smaps_find_unmarked(struct smaps *smaps, uint64_t start, uint64_t end,
			void (*found)(void *argument, uint64_t start, uint64_t end),
			void *argument);
