#pragma once

#include <string.h>

#include "proto/util.h"

/* Copies as much as fits, and returns how much. `from` may be NULL if `length` is 0. */
static inline size_t copy_bytes(void *to, size_t size, const void *from, size_t length)
{
	if (length)
		memcpy(to, from, MIN(size, length));
	return MIN(size, length);
}
