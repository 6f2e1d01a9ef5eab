/* Arrays that grow. */
#pragma once

#include <stdbool.h>

#include "daemon/base/bytes.h"

/* Makes room for `needed` entries, of which `length` are in use. False if out of memory. */
#define array_reserve(array, length, room, needed)                                                 \
	array_grow(array, sizeof(**(array)), length, room, needed)

/* Unlike realloc(), it leaves the unused entries untouched, so they take no memory yet. */
static inline bool array_grow(void *array, size_t size, size_t length, size_t *room, size_t needed)
{
	typedef void *__attribute__((may_alias)) any_pointer;
	any_pointer *entries = array;

	if (needed <= *room)
		return true;

	void *larger = malloc(2 * needed * size);
	if (!larger)
		return false;
	copy_bytes(larger, needed * size, *entries, length * size);
	free(*entries);
	*entries = larger;
	*room = 2 * needed;
	return true;
}
