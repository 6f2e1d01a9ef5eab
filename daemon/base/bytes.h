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

#define FNV_START 0xcbf29ce484222325

/* Adds bytes to an FNV-1a hash. The state record has such hashes. */
static inline uint64_t fnv_add(uint64_t hash, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	return hash;
}
